"""A whole data set's figures, from results whose mistakes are known."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fastcf import Dataset, Detections, metrics
from fastcf.models.detector._calibration import Outcomes
from fastcf.models.detector._held_out import Evaluation as HeldOut

A, B, C, STRAY = np.array([[0.0, 0, 10, 40], [20, 0, 30, 40], [40, 0, 50, 40], [70, 50, 90, 60]])
POINTS = np.array([[[2.0, 5], [8, 5]], [[22, 5], [28, 5]], [[42, 5], [np.nan, np.nan]]])
DATASET = Dataset(
    [Path("0.png"), Path("1.png")],
    [np.array([A, B]), np.array([C])],
    [np.empty((0, 4))] * 2,
    [["cat", "dog"], ["cat"]],
    POINTS,
    ["nose", "tail"],
)
FOUND = [
    Detections(np.array([B, A, B]), np.array([0.6, 0.9, 0.7]), np.array(["dog", "cat", "cat"])),
    Detections(np.array([C]), np.array([0.3]), np.array(["cat"])),
]


def test_a_detectors_figures_for_each_class():
    report, curves, images = metrics.evaluate_detector(iter(FOUND), DATASET, classes=["cat", "dog", "bird"])
    cat, dog, bird = report["classes"].values()
    assert cat["ap50"] == curves["cat"].average_precision == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert [cat[key] for key in ("precision", "recall", "count_error", "best_f1")] == pytest.approx([0.5, 0.5, 1, 0.8])
    assert (dog["ap75"], bird["ap50"], report["ap50"]) == (1, None, pytest.approx((cat["ap50"] + 1) / 2))
    assert [[sorted(each.hits), list(each.false), list(each.missed)] for each in images] == [
        [[0, 1], [2], []],
        [[], [], [0]],
    ]


def test_an_image_without_results_is_left_out():
    report = metrics.evaluate_detector([FOUND[0], None], DATASET).report
    assert (report["photos"], report["boxes"], report["recall"]) == (1, 2, 1)


def test_landmarks_by_name_in_the_annotated_boxes():
    guessed = np.nan_to_num(POINTS)[:, ::-1] + np.reshape([0, 0, 0, 3, 1, 1], (3, 2, 1)) * [1, 0]
    found = [SimpleNamespace(points=guessed[:2]), SimpleNamespace(points=guessed[2:])]
    report = metrics.evaluate_localizer(found, DATASET, point_names=["Tail", "nose"]).report
    assert (report["landmark_rate"], report["scale"]) == (0.8, "box side")
    assert report["rate_by_point"] == {"Tail": 1, "nose": pytest.approx(2 / 3)}


def test_landmarks_in_a_detectors_boxes():
    found = SimpleNamespace(boxes=np.array([STRAY, B]), scores=np.array([0.6, 0.8]), points=POINTS[:2])
    report = metrics.evaluate_localizer([found, None], DATASET, between=("nose", "tail")).report
    assert [report[key] for key in ("landmark_rate", "median_error", "missed_boxes", "false_boxes")] == [0.5, 0, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.evaluate_detector(FOUND[:1], DATASET), "each of the 2 images, got 1"),
        (lambda: metrics.evaluate_detector(FOUND, DATASET, classes=["bird"]), "no box of the classes"),
        (lambda: metrics.evaluate_detector(FOUND, DATASET, iou=0), "iou"),
        (lambda: metrics.evaluate_localizer([None, None], DATASET, iou=0), "iou"),
        (lambda: metrics.evaluate_localizer([SimpleNamespace(points=POINTS)] * 2, DATASET), "needs the points nose"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_detectors_report_has_the_same_average_precision():
    """Its held-out detections are private, so they are given to its evaluation here."""
    held_out = object.__new__(HeldOut)
    held_out._outcomes = Outcomes(
        np.zeros(3, int), np.array([0.9, 0.7, 0.3]), np.array([True, False, True]), np.full(3, 0.1)
    )
    held_out._objects = np.array([0.2])
    expected = metrics.evaluate_detector(FOUND, DATASET).report["classes"]["cat"]["average_precision"]
    assert held_out._average_precision(0) == pytest.approx(expected, abs=1e-12)


def test_a_model_without_class_names_needs_one_chosen():
    unnamed = Detections(np.array([B]), np.array([0.9]), np.array(["object"]))
    model = SimpleNamespace(classes_=["object"], detect=lambda image, threshold: unnamed)
    with pytest.raises(ValueError, match="choose one with classes=: cat, dog"):
        metrics.evaluate_detector(model, DATASET)
    assert metrics.evaluate_detector(model, DATASET, classes=["Dog"]).report["classes"]["dog"]["recall"] == 1
