import naive_images
import numpy as np
import pytest
from support import assert_close, assert_layout_is_irrelevant, assert_threads_equal_serial

from fastcf import nms
from fastcf.geometry import suppress

BOX = [0, 0, 10, 20]


def scattered(rng, count=300):
    corners = rng.uniform(0, 150, (count, 2))
    return np.hstack([corners, corners + rng.uniform(5, 45, (count, 2))])


def on_a_grid(rng):
    """Overlaps tie, and fall exactly on thresholds."""
    corners = rng.integers(0, 9, (300, 2))
    return np.hstack([corners, corners + rng.integers(1, 5, (300, 2))])


def of_all_sizes(rng):
    centres = rng.normal(size=(300, 2)) * 10 ** rng.uniform(0, 6, (300, 1))
    sides = 10 ** rng.uniform(-2, 7, (300, 2))
    return np.hstack([centres - sides, centres + sides])


def concentric(rng):
    sides = rng.integers(1, 30, (300, 2))
    return np.hstack([-sides, sides])


@pytest.mark.parametrize("make_boxes", [scattered, on_a_grid, of_all_sizes, concentric])
@pytest.mark.parametrize("iou", [0, 0.25, 0.5, 1])
@pytest.mark.parametrize("classes", [None, [-1, 7, 2**40], ["cat", "dog"]])
def test_nms_is_plain_greedy_suppression(rng, make_boxes, iou, classes):
    boxes = make_boxes(rng)
    scores = rng.normal(size=len(boxes)).round(1)
    labels = None if classes is None else rng.choice(classes, len(boxes))
    assert nms(boxes, scores, iou, labels).tolist() == naive_images.nms(boxes, scores, iou, labels)


def test_nms_of_no_boxes_and_of_one():
    assert (nms([], []).shape, nms([], [], labels=[]).dtype) == ((0,), np.intp)
    assert nms(BOX, -3).tolist() == [0]


def test_nms_keeps_every_object_of_a_crowd():
    corners = 20.0 * np.indices((250, 400)).reshape(2, -1).T
    boxes = np.hstack([corners, corners + 10])
    kept = nms(np.vstack([boxes, boxes + 1]), np.repeat([0.4, 0.6], len(boxes)))
    np.testing.assert_array_equal(kept, np.arange(len(boxes)) + len(boxes))


def test_nms_layout_and_threads_are_irrelevant(rng, tmp_path):
    scores = rng.random(300)
    assert_layout_is_irrelevant(nms, [scattered(rng), scores], tmp_path)
    assert_threads_equal_serial(lambda boxes: nms(boxes, scores), [scattered(rng) for _ in range(4)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [BOX, [5, 5, 2, 9]]}, "box 1.*x0 < x1"),
        ({"boxes": [BOX, [0, 0, 1e200, 1e200]]}, "box 1.*within"),
        ({"boxes": np.ones((4, 2))}, r"\(n, 4\)"),
        ({"boxes": np.ma.masked_array([BOX, BOX], mask=True)}, "mask"),
        ({"scores": [1]}, "one score a box"),
        ({"scores": [1, np.nan]}, "finite"),
        ({"scores": np.ma.masked_array([1, 2], mask=True)}, "mask"),
        ({"iou": 50}, "iou"),
        ({"labels": [1]}, "one label a box"),
        ({"labels": ["cat", None]}, "all integers or all strings"),
        ({"labels": np.ma.masked_array([1, 2], mask=True)}, "mask"),
    ],
)
def test_nms_refuses(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nms(**{"boxes": [BOX, BOX], "scores": [1, 2], **change})


@pytest.mark.parametrize("most", [3, 300])
def test_suppression_with_voting(rng, most):
    scores = np.sort(rng.uniform(0, 5, 300))[::-1].copy()
    evidence = scores + rng.normal(size=300)
    arguments = scattered(rng), scores, evidence, 1.0, 0.4, 0.75, 0.5, 1.5
    out = np.empty((most, 5))
    count = suppress(*arguments, np.zeros(300, np.uint8), out)
    assert_close(out[:count], naive_images.suppress(*arguments)[:most])
