"""The defaults on real data. These run only if FASTCF_DATA names it."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fastcf import Detector, LandmarkLocalizer, metrics, read_annotations

detection_data = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "detection_data.py"))

# AP at IoU 0.5 and 0.75, and F1 as a fraction of the best: the lowest of the six runs behind docs/detectors.md.
# Another BLAS rounds differently, which moves the result as much as another seed does.
LOWEST = {
    "blood-cells": (0.870, 0.550, 0.983),
    "bolts-washers": (0.897, 0.639, 0.976),
    "logos": (0.595, 0.304, 0.792),
    "pears": (0.733, 0.182, 0.988),
    "pedestrians": (0.773, 0.134, 0.977),
    "plates": (0.972, 0.874, 0.991),
    "raccoons": (0.718, 0.118, 0.901),
    "road-signs": (0.832, 0.638, 0.951),
    "penn-fudan": (0.864, 0.320, 0.992),
    "inria": (0.818, 0.255, 0.866),
    "cars": (0.998, 0.971, 0.981),
    "faces": (1.000, 0.913, 0.926),
}


@pytest.mark.filterwarnings("ignore:held-out")
@pytest.mark.parametrize("name", LOWEST)
def test_detection(data, name):
    train, test, background = detection_data.load(name)
    result = detection_data.detector_accuracy(detection_data.fit(Detector(), train, background), test)
    assert np.greater_equal(result, np.subtract(LOWEST[name], 0.03)).all(), result


@pytest.mark.parametrize(
    ("train", "test", "eyes", "method", "target"),
    [
        ("faces68/train.json", "faces68/test.json", (36, 45), "mccf", 0.91),
        ("lfw/train.csv", "lfw/test.csv", (0, 1), "mccf", 0.91),
        ("lfw/train.csv", "lfw/test.csv", (0, 1), "paper", 0.81),
    ],
)
def test_landmarks(data, train, test, eyes, method, target):
    train = read_annotations(data / train)
    test = read_annotations(data / test)
    localizer = LandmarkLocalizer(method).fit(train.images, train.points, train.boxes)
    points = np.array([localizer.predict(*face).points for face in zip(test.images, test.boxes, strict=True)])
    eye_distance = np.linalg.norm(test.points[:, eyes[0]] - test.points[:, eyes[1]], axis=1)
    assert (metrics.landmark_errors(points, test.points, eye_distance) <= 0.1).mean() >= target
