"""The defaults on real data. These run only if FASTCF_DATA names it."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fastcf import Detector, LandmarkLocalizer, metrics, read_annotations

detection_data = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "detection_data.py"))

# AP at IoU 0.5 and 0.75, and F1 as a fraction of the best, as docs/detectors.md reports them
REPORTED = {
    "blood-cells": (0.883, 0.579, 0.991),
    "bolts-washers": (0.904, 0.643, 0.985),
    "logos": (0.625, 0.335, 0.792),
    "pears": (0.749, 0.222, 0.996),
    "pedestrians": (0.780, 0.157, 0.995),
    "plates": (0.982, 0.902, 0.991),
    "raccoons": (0.815, 0.157, 0.942),
    "road-signs": (0.836, 0.638, 0.969),
    "penn-fudan": (0.895, 0.355, 0.995),
    "inria": (0.817, 0.267, 0.877),
    "cars": (0.998, 0.971, 0.993),
    "faces": (1.000, 0.940, 0.943),
}


@pytest.mark.filterwarnings("ignore:held-out")
@pytest.mark.parametrize("name", REPORTED)
def test_detection(data, name):
    train, test, background = detection_data.load(name)
    result = detection_data.detector_accuracy(detection_data.fit(Detector(), train, background), test)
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
