"""The defaults on real data. These run only if FASTCF_DATA names it."""

import numpy as np
import pytest

from fastcf import Detector, LandmarkLocalizer, metrics, read_annotations


@pytest.mark.parametrize(
    ("train", "background", "test", "target"),
    [
        ("pennfudan/train.json", None, "pennfudan/test.json", 0.82),
        ("inria/people.json", "inria/background", "pennfudan/all.json", 0.79),
        ("uiuc_cars/train.json", None, "uiuc_cars/test.json", 0.99),
        ("voc_faces/training.xml", None, "voc_faces/testing.xml", 0.98),
    ],
)
def test_detection(data, train, background, test, target):
    train, test = read_annotations(data / train), read_annotations(data / test)
    if background is not None:
        background = sorted((data / background).iterdir())
    detector = Detector().fit(train.images, train.boxes, background, train.ignore)
    found = [detector.detect(image, threshold=0) for image in test.images]
    precision, recall, scores = metrics.precision_recall(found, test.boxes, test.ignore)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    assert metrics.average_precision(found, test.boxes, test.ignore) >= target
    assert f1[scores >= 0.5][-1] >= 0.95 * f1.max()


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
