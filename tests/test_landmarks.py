import copy
import pickle

import numpy as np
import pytest
import scenes
from scenes import corners, draw, flag_box, flags
from support import assert_close

from fastcf import LandmarkLocalizer
from fastcf.models.landmarks import METHODS

IMAGES, BOXES = flags(20)
POINTS = corners(BOXES)


def small(method="mccf"):
    """Filters alone. test_landmark_shape.py has what follows them."""
    return LandmarkLocalizer(method, size=32, span=1.5, refine=False)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_follows_the_object_and_not_the_box(rng, method):
    localizer = LandmarkLocalizer(method, size=64).fit(IMAGES, POINTS, BOXES + rng.normal(0, 1, BOXES.shape))
    images, boxes = flags(5, seed=1)
    found = [localizer.predict(image, np.add(box, (3, -3, 3, -3))) for image, box in zip(images, boxes, strict=True)]
    errors = np.array([each.points for each in found]) - corners(boxes)
    assert np.median(np.linalg.norm(errors, axis=2)) < 1
    assert np.abs(np.median(errors, axis=(0, 1))).max() < 0.4
    assert found[0].scores.mean() > localizer.predict(draw(rng, []), boxes[0]).scores.mean()


def test_without_boxes_the_image_is_the_box():
    localizer = LandmarkLocalizer(size=96, refine=False).fit(IMAGES, POINTS)
    boxed = LandmarkLocalizer(size=96, refine=False).fit(IMAGES, POINTS, [(0, 0, 160, 120)] * 20)
    np.testing.assert_array_equal(localizer.filters_, boxed.filters_)
    images, boxes = flags(5, seed=1)
    assert np.median(np.abs([localizer.predict(image).points for image in images] - corners(boxes))) < 2


@pytest.mark.parametrize("method", METHODS)
def test_partial_fits_equal_one_fit(method):
    points = POINTS.copy()
    pieces = small(method)
    points[:3, 0] = points[11, 2] = np.nan
    for part in (slice(3), slice(3, 4), slice(4, None)):
        pieces = pickle.loads(pickle.dumps(pieces)).partial_fit(IMAGES[part], points[part], BOXES[part])
    assert pieces.counts_.tolist() == [17, 20, 19]
    assert_close(pieces.filters_, small(method).fit(IMAGES, points, BOXES).filters_, 1e-4)


@pytest.mark.parametrize("method", ["mccf", "asef"])
def test_a_missing_point_is_trained_without_those_samples(method):
    points = POINTS.copy()
    points[[2, 17], 1] = np.nan
    points[18, 2, 0] = np.nan
    filters = small(method).fit(IMAGES, points, BOXES).filters_
    for point in range(3):
        shown = np.isfinite(points[:, point]).all(axis=1)
        alone = small(method).fit(np.array(IMAGES)[shown], points[shown][:, [point]], BOXES[shown])
        assert_close(filters[point], alone.filters_[0], 1e-4)


def test_several_objects_an_image(rng):
    boxes = np.array([flag_box(10, 10, 50), flag_box(90, 40, 60)])
    image = draw(rng, boxes)
    together = small().fit([IMAGES[0], image], iter(corners(boxes).tolist()), [[], boxes])
    np.testing.assert_array_equal(together.filters_, small().fit([image, image], corners(boxes), boxes).filters_)


def test_the_crop_widens_to_reach_points_outside_the_box():
    localizer = LandmarkLocalizer(size=64).fit(IMAGES, POINTS, BOXES + np.array([8, 12, -8, -12]))
    assert localizer.counts_.tolist() == [20] * 3
    assert localizer.span_ > 2


def test_predictions_follow_later_training_and_a_failed_call_changes_nothing():
    localizer = small().fit(IMAGES[:2], POINTS[:2], BOXES[:2])
    localizer.predict(IMAGES[9], BOXES[9])
    with pytest.raises(ValueError, match="points"):
        localizer.partial_fit(IMAGES, POINTS[:, :2], BOXES)
    localizer.partial_fit(IMAGES[2:], POINTS[2:], BOXES[2:])
    scenes.assert_same(
        *(each.predict(IMAGES[9], BOXES[9]) for each in (localizer, small().fit(IMAGES, POINTS, BOXES))), 1e-2
    )


@pytest.mark.parametrize(
    ("points", "boxes", "words"),
    [
        (POINTS[0], BOXES, "shape"),
        (POINTS[1:], BOXES, "a row for each object"),
        (POINTS * np.inf, BOXES, "infinity"),
        (POINTS * [[1], [np.nan], [1]], BOXES, "point 1 never"),
        (POINTS + 500, BOXES, "near their boxes"),
        (POINTS, BOXES + 500, r"outside images\[0\]"),
        (POINTS, BOXES / 160, "boxes must be in pixels"),
        (POINTS / 160, None, "points must be in pixels"),
    ],
)
def test_bad_training_data_is_explained(points, boxes, words):
    with pytest.raises(ValueError, match=words):
        LandmarkLocalizer().fit(IMAGES, points, boxes)


@pytest.mark.parametrize(
    "setting",
    [
        {"method": "x"},
        {"size": 8},
        {"span": 1e300},
        {"sigma": 0.01},
        {"reg": -1},
        {"point_names": "tip"},
        {"refine": "no"},
        {"seed": -1},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        LandmarkLocalizer(**setting).fit(IMAGES, POINTS, BOXES)


@pytest.mark.parametrize(
    ("box", "words"),
    [
        (BOXES[:2, 0], "got 2"),
        ((200, 0, 300, 9), "outside"),
        ((0, 0, 1e308, 9), "sides"),
        (BOXES[0] / 160, "in pixels"),
    ],
)
def test_bad_boxes_are_explained(box, words):
    with pytest.raises(ValueError, match=words):
        scenes.localizer().predict(IMAGES[0], box)


def test_a_model_that_cannot_predict_says_so():
    with pytest.raises(ValueError, match="call fit"):
        small().predict(IMAGES[0])
    changed = copy.copy(scenes.localizer())
    changed.method = "mosse"
    with pytest.raises(ValueError, match="channels"):
        changed.predict(IMAGES[0])
