"""The default localiser beside dlib's, on the evaluation data in FASTCF_DATA. Arguments, if any, choose the sets."""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastcf
from fastcf.metrics import box_iou, landmark_rate

from . import peers
from .table import duration
from .timing import threads


class Split(NamedTuple):
    train: str
    test: str
    eyes: tuple[int, int]  # the points whose distance is the unit of error
    oversampling: int  # dlib's


SPLITS = {
    "faces68": Split("faces68/train.json", "faces68/test.json", (36, 45), 20),
    "lfw": Split("lfw/train.csv", "lfw/test.csv", (0, 1), 5),
}
MISSING = 0.05  # the fraction of training points that one row hides
DETECTOR_IMAGES = 300  # plenty for one class of frontal faces


def decoded(path):
    dataset = fastcf.read_annotations(Path(os.environ["FASTCF_DATA"], path))
    return [fastcf.read_image(image) for image in dataset.images], dataset.points, np.concatenate(dataset.boxes)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def megabytes(save):
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model")
        save(path)
        return f"{os.path.getsize(path) / 1e6:.1f}"


def detected_boxes(training, test):
    """For each labelled face, the detection that overlaps it most, or None if none reaches an IoU of 0.3."""
    images, _, boxes = training
    detector = fastcf.Detector().fit(images[:DETECTOR_IMAGES], boxes[:DETECTOR_IMAGES])
    images, _, boxes = test
    for image, box in zip(images, boxes, strict=True):
        found = detector.detect(image).boxes
        overlaps = box_iou(found, box[None])[:, 0]
        yield found[overlaps.argmax()] if overlaps.max(initial=0) >= 0.3 else None


def rates(predict, test, boxes, eyes):
    """The fractions of points within 0.05 and 0.1. All the points of a face with no box are wrong."""
    images, truth, _ = test
    points = [
        np.full_like(truth[0], -1e6) if box is None else predict(image, box)
        for image, box in zip(images, boxes, strict=True)
    ]
    unit = np.linalg.norm(truth[:, eyes[0]] - truth[:, eyes[1]], axis=1)
    return [f"{rate:.3f}" for rate in landmark_rate(points, truth, unit, [0.05, 0.1])]


def ours(training, **settings):
    model, seconds = timed(partial(fastcf.LandmarkLocalizer(**settings).fit, *training))
    sizes = [megabytes(partial(fastcf.save, model, predict_only=only)) for only in (True, False)]
    return lambda image, box: model.predict(image, box).points, seconds, sizes


def dlib(training, oversampling):
    model, seconds = timed(partial(peers.train_dlib_landmarks, *training, threads=1, oversampling=oversampling))
    return partial(peers.dlib_landmarks, model), seconds, [megabytes(model.save), ""]


def contenders(training, split):
    images, points, boxes = training
    hidden = np.random.default_rng(0).random((*points.shape[:2], 1)) < MISSING
    fastcf.LandmarkLocalizer().fit(images[:64], points[:64], boxes[:64])  # loads the kernels
    yield "default", ours(training)
    yield f"default, {MISSING:.0%} of points missing", ours((images, np.where(hidden, np.nan, points), boxes))
    yield "`refine=False`", ours(training, refine=False)
    yield "dlib", dlib(training, split.oversampling)


def report(name, split):
    training = decoded(split.train)
    test = decoded(split.test)
    images, _, boxes = test
    detected = list(detected_boxes(training, test))
    print(f"\n{name}: the detector finds {sum(box is not None for box in detected)} of {len(boxes)} faces\n")
    print("| Model | Within 0.05 | Within 0.1 | After the detector | `fit` | `predict` | MB to predict | MB in all |")
    print("|---" * 8 + "|")
    for label, (predict, seconds, sizes) in contenders(training, split):
        given = rates(predict, test, boxes, split.eyes)
        _, end_to_end = rates(predict, test, detected, split.eyes)
        latency = np.median([timed(partial(predict, *face))[1] for face in zip(images, boxes, strict=True)])
        print(
            "|", " | ".join([label, *given, end_to_end, duration(seconds), duration(latency), *sizes]), "|", flush=True
        )


if __name__ == "__main__":
    with threads(1):
        for name in sys.argv[1:] or SPLITS:
            report(name, SPLITS[name])
