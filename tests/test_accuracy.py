"""The defaults on real data. These run only if FASTCF_DATA names it."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fastcf import Detector, LandmarkLocalizer, metrics, read_annotations

detection_data = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "detection_data.py"))

# AP at IoU 0.5 and 0.75, and F1 as a fraction of the best, as docs/detectors.md reports them: means over seeds
REPORTED = {
    "blood-cells": (0.878, 0.577, 0.990),
    "bolts-washers": (0.902, 0.650, 0.985),
    "logos": (0.609, 0.325, 0.839),
    "pears": (0.745, 0.201, 0.995),
    "pedestrians": (0.788, 0.176, 0.987),
    "plates": (0.980, 0.889, 0.995),
    "raccoons": (0.762, 0.158, 0.932),
    "road-signs": (0.841, 0.678, 0.969),
    "penn-fudan": (0.879, 0.347, 0.997),
    "inria": (0.830, 0.272, 0.901),
    "cars": (0.998, 0.977, 0.985),
    "faces": (1.000, 0.957, 0.944),
}


@pytest.mark.filterwarnings("ignore:held-out")
@pytest.mark.parametrize("name", REPORTED)
def test_detection(data, name):
    train, test, background = detection_data.load(name)
    detectors = (detection_data.fit(Detector(seed=seed), train, background) for seed in range(3))
    result = np.mean([detection_data.detector_accuracy(detector, test) for detector in detectors], axis=0)
    assert np.greater_equal(result, np.subtract(REPORTED[name], 0.03)).all(), result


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
