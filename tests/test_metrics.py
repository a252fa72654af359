from types import SimpleNamespace

import naive_images
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fastcf import geometry, metrics

BOX = [0, 0, 10, 20]
FAR = [50, 50, 60, 70]


def as_coco(entries):
    """Index one (boxes, extra fields of each box) entry an image."""
    annotations = []
    for image, (boxes, fields) in enumerate(entries):
        for (x0, y0, x1, y1), extra in zip(boxes, fields, strict=True):
            place = {"image_id": image, "bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
            annotations.append({"id": len(annotations) + 1, "category_id": 1, **place, **extra})
    coco = COCO()
    images = [{"id": image} for image in range(len(entries))]
    coco.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    coco.createIndex()
    return coco


def coco_average_precision(detections, boxes, ignore, iou):
    truth = [
        ([*real, *crowds], [{"iscrowd": 0}] * len(real) + [{"iscrowd": 1}] * len(crowds))
        for real, crowds in zip(boxes, ignore, strict=True)
    ]
    found = [(each, [{"score": score} for score in scores]) for each, scores in detections]
    evaluation = COCOeval(as_coco(truth), as_coco(found), "bbox")
    evaluation.params.iouThrs = np.array([iou])
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][0, :, 0, 0, -1].mean()


def random_boxes(rng, most):
    """Boxes on a coarse grid, so that overlaps tie and fall exactly on thresholds."""
    corners = rng.integers(0, 4, (rng.integers(most + 1), 2))
    return np.hstack([corners, corners + rng.integers(2, 5, corners.shape)]).astype(float)


@pytest.mark.parametrize("iou", [0.3, 0.5, 0.75, 1.0])
@pytest.mark.parametrize("seed", range(10))
def test_average_precision_equals_pycocotools(seed, iou):
    rng = np.random.default_rng(seed)
    boxes, ignore, found = ([random_boxes(rng, most) for _ in range(12)] for most in (6, 2, 15))
    detections = [(each, rng.random(len(each)).round(1)) for each in found]
    expected = coco_average_precision(detections, boxes, ignore, iou)
    assert metrics.average_precision(detections, boxes, ignore, iou) == pytest.approx(expected, abs=1e-12)


def test_a_second_detection_of_one_object_is_false():
    found = SimpleNamespace(boxes=[BOX, FAR, BOX], scores=[0.8, 0.7, 0.9])
    curve = metrics.precision_recall([found], [[BOX, FAR]])
    assert_allclose(curve.precision, [1, 1 / 2, 2 / 3])
    assert_allclose(curve.recall, [0.5, 0.5, 1])
    assert_allclose(curve.thresholds, [0.9, 0.8, 0.7])


def test_detections_inside_an_ignored_region_are_left_out():
    detections = [([FAR, FAR, BOX], [0.9, 0.8, 0.7])]
    assert metrics.average_precision(detections, [BOX]) == pytest.approx(1 / 3)
    assert metrics.average_precision(detections, [BOX], ignore=[[0, 0, 100, 100]]) == 1


def test_no_detections_score_zero():
    assert metrics.average_precision([([], []), ([], [])], [[BOX], None]) == 0


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"boxes": [[BOX], [BOX]]}, ValueError, "boxes must have one entry an image"),
        ({"ignore": []}, ValueError, "ignore must have one entry an image"),
        ({"boxes": [[]]}, ValueError, "at least one box"),
        ({"boxes": [[BOX, [5, 5, 1, 9]]]}, ValueError, r"boxes\[0\]: box 1"),
        ({"detections": [([BOX], [1, 2])]}, ValueError, r"detections\[0\].*one score a box"),
        ({"detections": [([BOX], [np.nan])]}, ValueError, "finite scores"),
        ({"detections": [np.array([BOX, FAR])]}, TypeError, "pair"),
        ({"iou": 50}, ValueError, "iou"),
    ],
)
def test_average_precision_refuses(change, error, message):
    with pytest.raises(error, match=message):
        metrics.average_precision(**{"detections": [([BOX], [1])], "boxes": [[BOX]], **change})


def test_overlaps():
    others = np.array([BOX, [5, 0, 15, 20], [10, 0, 20, 20], [-10, -10, 30, 40], FAR], dtype=float)
    assert_allclose(metrics.box_iou(BOX, others), [[1, 1 / 3, 0, 0.1, 0]])
    assert_allclose(geometry.covered(others[:1], others), [[1, 0.5, 0, 1, 0]])
    assert metrics.box_iou([], others).shape == (0, 5)


@pytest.mark.parametrize(("value", "count"), [(None, 0), ([], 0), (np.empty((0, 4)), 0), (BOX, 1), ([BOX], 1)])
def test_as_boxes_accepts(value, count):
    boxes = geometry.as_boxes(value, "faces")
    assert (boxes.shape, boxes.dtype) == ((count, 4), np.float64)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([BOX, [0, 0, np.inf, 1]], r"box 1, \(0.0, 0.0, inf, 1.0\), is not finite"),
        ([3, 0, 3, 1], "empty or inverted"),
        ([0, 2, 3, 1], "empty or inverted"),
        ([[1, 2, 3]], r"shape \(1, 3\)"),
        ([BOX, [1, 2]], r"\(n, 4\)"),
    ],
)
def test_as_boxes_refuses(value, message):
    with pytest.raises(ValueError, match=f"faces.*{message}"):
        geometry.as_boxes(value, "faces")


def test_landmark_errors_and_rate_leave_out_missing_truth():
    truth = [[[3, 4], [0, 0], [np.nan, np.nan]], [[3, 4], [0, 30], [40, 0]]]
    arguments = np.zeros((2, 3, 2)), truth, [10, 50]
    assert_allclose(metrics.landmark_errors(*arguments), [[0.5, 0, np.nan], [0.1, 0.6, 0.8]])
    assert metrics.landmark_rate(*arguments) == 0.4
    assert_allclose(metrics.landmark_rate(*arguments, threshold=[0, 0.5, np.inf]), [0.2, 0.6, 1])
    assert metrics.landmark_rate(*arguments[:2], scale=50) == 0.6


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("predicted", np.zeros((2, 4, 2))),
        ("predicted", np.full((2, 3, 2), np.nan)),
        ("truth", np.zeros((3, 2))),
        ("truth", np.full((2, 3, 2), np.nan)),
        ("truth", np.full((2, 3, 2), np.inf)),
        ("scale", [1, 0]),
        ("scale", [1, 2, 3]),
        ("threshold", np.nan),
    ],
)
def test_landmark_rate_refuses(name, value):
    arguments = {"predicted": np.zeros((2, 3, 2)), "truth": np.ones((2, 3, 2)), "scale": 1, name: value}
    with pytest.raises(ValueError, match=f"^{name}"):
        metrics.landmark_rate(**arguments)


@pytest.mark.parametrize("labels", [[1, 0, 1, 0, 1], [1, -1, 1, -1, 1], [True, False, True, False, True]])
def test_roc_curve_takes_tied_scores_together(labels):
    scores = [2, 2, 3, 0, 1]
    curve = metrics.roc_curve(scores, labels)
    assert_array_equal(curve.thresholds, [np.inf, 3, 2, 1, 0])
    assert_allclose(curve.false_positive_rate, [0, 0, 0.5, 0.5, 1])
    assert_allclose(curve.true_positive_rate, [0, 1 / 3, 2 / 3, 1, 1])
    assert metrics.detection_rate(scores, labels) == 1 / 3
    assert metrics.detection_rate(scores, labels, false_positive_rate=0.5) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 1]), "both classes"),
        (([1, 2], [1, 2]), "both classes"),
        (([1, 2, 3], [0, 1]), "shape"),
        (([1, np.nan], [0, 1]), "finite"),
        (([1, 2], [0, 1], 10), "false_positive_rate"),
    ],
)
def test_detection_rate_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.detection_rate(*arguments)


def test_box_iou_equals_the_oracle(rng):
    corners = rng.uniform(0, 30, (40, 2))
    boxes = np.asfortranarray(np.hstack([corners, corners + rng.uniform(1, 30, (40, 2))]))
    expected = [[naive_images.iou(a, b) for b in boxes[::3]] for a in boxes]
    assert_allclose(metrics.box_iou(boxes, boxes[::3]), expected, rtol=1e-12)


def test_matching_a_crowd_needs_no_table_of_pairs(rng):
    corners = 20.0 * np.indices((250, 400)).reshape(2, -1).T
    truth = np.hstack([corners, corners + 10])  # a table of their pairs would take 80 GB
    found = np.vstack([truth + 1, truth + 10])
    detections = [(found, rng.random(len(found)))]
    assert metrics.average_precision(detections, [truth], ignore=[truth + 10]) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda masked: metrics.box_iou(masked([BOX]), BOX),
        lambda masked: metrics.average_precision([([BOX], masked([1]))], [[BOX]]),
        lambda masked: metrics.average_precision([([BOX], [1])], [[masked(BOX)]]),
        lambda masked: metrics.landmark_errors([[[0, 0]]], masked([[[0, 1]]]), 1),
        lambda masked: metrics.landmark_rate([[[0, 0]]], [[[0, 1]]], 1, masked([1])),
        lambda masked: metrics.roc_curve(masked([1, 2]), [0, 1]),
        lambda masked: metrics.roc_curve([1, 2], masked([0, 1])),
    ],
)
def test_masked_arrays_are_refused(call):
    with pytest.raises(TypeError, match="mask"):
        call(lambda values: np.ma.masked_array(values, mask=True))


def test_verdicts_name_the_claimed_box_and_excuse_ignored_ones():
    ignored = [100, 0, 110, 20]
    found = np.array([FAR, BOX, BOX, ignored], float)
    verdicts = geometry.judge_boxes(found, np.array([BOX, FAR], float), np.array([ignored], float), 1)
    assert verdicts.is_hit.tolist() == [True, True, False, False]
    assert verdicts.is_false.tolist() == [False, False, True, False]
    assert verdicts.claimed.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("boxes", "scores", "expected"),
    [
        ([BOX, FAR], [0.75, 0.25], (1, 0.5)),
        ([BOX, FAR], [0.5, 0.5], (2 / 3, 0.25)),
        ([FAR, BOX], [-1, -2], (2 / 3, -2)),
        ([FAR], [0.9], (0, None)),
        ([], [], (0, None)),
    ],
)
def test_best_f1(boxes, scores, expected):
    assert metrics.best_f1(metrics.precision_recall([(boxes, scores)], [[BOX]])) == pytest.approx(expected)


def test_count_errors_do_not_cancel():
    assert metrics.count_error(np.uint8([3, 10]), np.uint8([5, 8])) == 2


@pytest.mark.parametrize(("predicted", "truth"), [([1], [1, 2]), ([], []), ([np.nan], [1])])
def test_count_error_refuses_bad_counts(predicted, truth):
    with pytest.raises(ValueError, match="predicted and truth must"):
        metrics.count_error(predicted, truth)
