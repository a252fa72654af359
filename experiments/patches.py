"""Kiani's Figure 6 and Table 1: pedestrian patches, against a linear SVM on the same channels."""

from functools import partial
from typing import NamedTuple

import fastcf
from benchmarks import footprint, peers
from benchmarks.timing import medians, threads
from fastcf import metrics, plot

from . import patch_data
from .figures import panels

COUNTS = (250, 500, 1000, 2000, 4000, 8000, 16000, 24000)
TRAINERS = {"MCCF": lambda *samples: fastcf.PatchClassifier().fit(*samples), "SVM": peers.train_patch_svm}


class Result(NamedTuple):
    rate: float
    seconds: float
    megabytes: float


LABELS = {"rate": "detection rate at 10% false positives", "seconds": "training seconds", "megabytes": "memory (MB)"}


def training_job(name, patches, labels):
    TRAINERS[name](patches[:12], labels[:12])  # imports and compiled code are not working memory
    return partial(TRAINERS[name], patches, labels)


def measure(name, training, test):
    """Test scores, seconds and megabytes. Both include computing the channels."""
    models = []
    with threads(1):
        seconds = medians([lambda: models.append(TRAINERS[name](*training))])[0]
    scores = models[-1].decision_function(test if name == "MCCF" else peers.patch_features(test))
    return scores, seconds, footprint.working_memory(partial(training_job, name, *training))


def run(data):
    patches, labels = patch_data.patches(data, COUNTS[-1], quarters=[0, 1, 2])
    test, truth = patch_data.patches(data, 6000, quarters=[3])
    rocs = {}
    results = {name: [] for name in TRAINERS}
    for count in COUNTS:
        for name in TRAINERS:
            scores, seconds, memory = measure(name, (patches[:count], labels[:count]), test)
            rocs[name] = metrics.roc_curve(scores, truth)[:2]
            rate = metrics.detection_rate(scores, truth)
            results[name].append(Result(rate, seconds, max(memory, 0.1)))
            print(f"{name}, {count}: rate {rate:.3f}, {seconds:.3f} s, {memory:.0f} MB", flush=True)
    with panels("patches", 2, 2) as (roc_axes, *other_axes):
        plot.curves(rocs, xlabel="false positive rate", ylabel="detection rate", ax=roc_axes)
        roc_axes.set(xlim=(0, 0.4), ylim=(0.6, 1))
        for axes, (field, label) in zip(other_axes, LABELS.items(), strict=True):
            curves = {name: (COUNTS, [getattr(row, field) for row in rows]) for name, rows in results.items()}
            plot.curves(curves, xlabel="training patches", ylabel=label, logx=True, logy=field != "rate", ax=axes)
