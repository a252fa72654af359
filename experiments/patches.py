"""Kiani's Figure 6 and Table 1: pedestrian patches, against a linear SVM on the same channels."""

from functools import partial

import numpy as np

import fastcf
from benchmarks import footprint, peers
from benchmarks.timing import medians, threads
from fastcf import metrics, plot

from . import patch_data
from .figures import panels

COUNTS = (250, 500, 1000, 2000, 4000, 8000, 16000, 24000)
TRAINERS = {"MCCF": lambda *samples: fastcf.PatchClassifier().fit(*samples), "SVM": peers.train_patch_svm}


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
    patches, labels = patch_data.patches(data, COUNTS[-1], parts=[0, 1, 2])
    test, truth = patch_data.patches(data, 6000, parts=[3])
    rocs, results = {}, {name: [] for name in TRAINERS}
    for count in COUNTS:
        for name in TRAINERS:
            scores, seconds, memory = measure(name, (patches[:count], labels[:count]), test)
            rocs[name] = metrics.roc_curve(scores, truth)[:2]
            results[name].append((metrics.detection_rate(scores, truth), seconds, max(memory, 0.1)))
            print(f"{name}, {count}: rate {results[name][-1][0]:.3f}, {seconds:.3f} s, {memory:.0f} MB", flush=True)
    with panels("patches", 2, 2) as axes:
        plot.curves(rocs, xlabel="false positive rate", ylabel="detection rate", ax=axes[0]).set(
            xlim=(0, 0.4), ylim=(0.6, 1)
        )
        for column, label in enumerate(["detection rate at 10% false positives", "training seconds", "memory (MB)"]):
            curves = {name: (COUNTS, np.array(rows)[:, column]) for name, rows in results.items()}
            plot.curves(
                curves, xlabel="training patches", ylabel=label, logx=True, logy=column > 0, ax=axes[column + 1]
            )
