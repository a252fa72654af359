"""What follows the landmark filters: the shape model, the regressions and the examples kept for them."""

import copy
import functools
import json

import numpy as np
import pytest
import scenes
from PIL import Image, ImageDraw
from support import assert_close, run_python

import fastcf
from fastcf import LandmarkLocalizer
from fastcf.models.landmarks import _views
from fastcf.models.landmarks._regression import local_products, local_regressions
from fastcf.models.landmarks._shape import ShapeModel, filled, poses, reference_shape
from fastcf.models.landmarks._stages import _cells_around, _frames

OUTLINE = np.array([-1 - 0.5j, -0.2 - 0.6j, 0.9 - 0.3j, 1 + 0.4j, 0.1 + 0.2j, -0.8 + 0.6j])


@functools.cache
def leaves(count, seed):
    """Bent outlines among clutter. Half the points lie along the edges, where only the shape can place them."""
    rng = np.random.default_rng(seed)
    images = []
    shapes = []
    for _ in range(count):
        corners = OUTLINE + rng.normal(0, 0.03, 12).view(complex)
        corners = corners * rng.uniform(36, 46) * np.exp(1j * rng.normal(0, 0.2)) + 80 + 60j
        image = Image.fromarray(scenes.draw(rng, []))
        ImageDraw.Draw(image).polygon([(z.real, z.imag) for z in corners], (220, 230, 200), (20, 40, 20), 2)
        images.append(np.array(image))
        shapes.append(np.concatenate([corners, (corners + np.roll(corners, 1)) / 2]))
    points = np.array(shapes).view(float).reshape(count, -1, 2)
    boxes = np.hstack([points.min(axis=1) - 8, points.max(axis=1) + 8]) + rng.normal(0, 3, (count, 4))
    return images, points, boxes


IMAGES, POINTS, BOXES = leaves(24, 0)


@functools.cache
def trained():
    return LandmarkLocalizer(size=48).fit(IMAGES, POINTS, BOXES)


def error(model, shift=0):
    images, points, boxes = leaves(20, 1)
    found = [model.predict(image, box + shift).points for image, box in zip(images, boxes, strict=True)]
    return np.linalg.norm(found - points, axis=2).mean()


def test_the_shape_beats_the_filters_alone_also_with_loose_boxes():
    alone = LandmarkLocalizer(refine=False).fit(IMAGES, POINTS, BOXES)
    assert alone.refinement_ is alone.examples_ is None
    for shift in (0, np.array([-2, -10, 14, 2])):
        assert error(trained(), shift) < 0.7 * error(alone, shift)
    assert len(trained().refinement_["weights"]) == np.argmin(trained().report_["errors"])


def test_regressions_that_do_not_pay_are_dropped(rng):
    """Two marks that move on their own have no shape, and their filters are nearly exact."""
    points = rng.integers(15, 65, (16, 2, 2))
    images = np.zeros((16, 80, 80), np.float32)
    for image, ((x0, y0), (x1, y1)) in zip(images, points, strict=True):
        image[y0 - 2 : y0 + 3, x0 - 2 : x0 + 3] += 0.5
        image[y1 - 2 : y1 + 3, x1 - 2 : x1 + 3] -= 0.5
    model = LandmarkLocalizer(size=64).fit(images, points)
    assert model.refinement_ is None and model.report_ is not None


@pytest.mark.parametrize("method", ["paper", "mosse", "asef"])
def test_the_published_methods_stand_alone(method):
    assert LandmarkLocalizer(method, size=32).fit(IMAGES, POINTS, BOXES).report_ is None


def test_missing_and_masked_points_cost_little(rng):
    hidden = np.broadcast_to(rng.random((24, 12, 1)) < 0.1, POINTS.shape)
    model = LandmarkLocalizer(size=48).fit(IMAGES, list(np.ma.array(POINTS + 99 * hidden, mask=hidden)), BOXES)
    assert model.counts_.tolist() == (~hidden[:, :, 0]).sum(axis=0).tolist()
    assert len(model.sums_) == 1
    assert error(model) < 1.4 * error(trained())


def test_partial_fits_through_a_file_equal_one_fit(tmp_path):
    first = LandmarkLocalizer(size=48, span=trained().span_).partial_fit(IMAGES[:3], POINTS[:3], BOXES[:3])
    fastcf.save(first, tmp_path / "model")
    model = fastcf.load(tmp_path / "model").partial_fit(IMAGES[3:], POINTS[3:], BOXES[3:])
    scenes.assert_same(*(each.predict(IMAGES[0], BOXES[0]) for each in (model, trained())), 0.01)
    refinement = model.refinement_
    assert model.partial_fit(IMAGES[:1], POINTS[:1], BOXES[:1]).refinement_ is refinement
    assert model.examples_["offered"] == 25


def test_points_outside_the_crop_are_never_dropped_in_silence():
    model = copy.copy(trained())
    far = POINTS.copy()
    far[:, 2, 0] += 60
    with pytest.raises(ValueError, match=r"point 2 of object 0.*span="):
        model.partial_fit(IMAGES, far, BOXES)
    assert model.counts_.tolist() == [24] * 12
    with pytest.warns(UserWarning, match="1 of the points"):
        model.partial_fit(IMAGES[:1], far[:1], BOXES[:1])


def test_one_far_point_among_many_is_in_the_crop():
    points = np.tile(POINTS[:3], (1, 6, 1))
    points[:, 0, 0] = BOXES[:3, 2] + 50
    assert (LandmarkLocalizer(size=16).fit(IMAGES[:3], points, BOXES[:3]).counts_ == 3).all()


def test_a_file_that_only_predicts(tmp_path):
    emptied = copy.copy(trained())
    emptied.sums_ = []
    fastcf.save(emptied, tmp_path / "emptied")
    fastcf.save(trained(), tmp_path / "lean", predict_only=True)
    assert trained().sums_ and trained().examples_
    for name in ("emptied", "lean"):
        lean = fastcf.load(tmp_path / name)
        assert not lean.sums_ and lean.examples_ is None
        scenes.assert_same(lean.predict(IMAGES[0], BOXES[0]), trained().predict(IMAGES[0], BOXES[0]))
        with pytest.raises(ValueError, match="without its sums"):
            lean.partial_fit(IMAGES, POINTS, BOXES)
    code = "import sys, fastcf, numpy; fastcf.load(sys.argv[1]).predict(numpy.eye(50)); print('numba' in sys.modules)"
    assert run_python(code, tmp_path / "lean") == "False"
    with pytest.raises(ValueError, match="for models"):
        fastcf.save(fastcf.SpectralStats(), tmp_path / "stats", predict_only=True)


def test_damaged_arrays_are_refused(tmp_path):
    fastcf.save(trained(), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as archive:
        arrays = dict(archive)
    learned = json.loads(arrays["header"].tobytes())["state"]["learned"]
    entries = [*learned["refinement_"].values(), *learned["examples_"].values()]
    for key in [entry["array"] for entry in entries if isinstance(entry, dict)]:
        np.savez(tmp_path / "bad.npz", **arrays | {key: arrays[key][..., 1:]})
        with pytest.raises(ValueError, match="damaged"):
            fastcf.load(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    "box", [(0, 50, 160, 52), (159.5, 119.5, 400, 400), (-5000, -5000, 5000, 5000), (9, 9, 11, 11)]
)
def test_odd_boxes_give_finite_points(box):
    found = trained().predict(IMAGES[0], box)
    assert np.isfinite(found.points).all() and np.isfinite(found.scores).all()


def test_blank_images_and_coinciding_points_train():
    blank = LandmarkLocalizer(size=16).fit(np.zeros_like(IMAGES[:4]), POINTS[:4], BOXES[:4])
    assert np.isfinite(blank.predict(IMAGES[0], BOXES[0]).points).all()
    assert LandmarkLocalizer(size=16).fit(IMAGES, POINTS[:, [0, 0]], BOXES).refinement_ is None


def test_the_reservoir_is_bounded_and_uniform():
    reservoir = _views.Reservoir(None, side=256, seed=0)
    for ordinal in range(4000):
        if (place := reservoir.reserve()) is not None:
            reservoir.put(place, ordinal)
    assert len(set(reservoir.examples)) == _views.VIEW.kept_pixels // 256**2
    assert np.histogram(reservoir.examples, 4, (0, 4000))[0].min() > 70


def test_the_likeliest_shape_is_the_gaussian_conditional_mean(rng):
    model = ShapeModel(rng.normal(size=10), rng.normal(size=(10, 3)))
    points = rng.normal(size=(1, 10))
    precisions = rng.uniform(0.1, 9, (1, 5))
    covariance = model.modes @ model.modes.T
    gain = covariance @ np.linalg.inv(covariance + np.diag(1 / precisions[0].repeat(2)))
    assert_close(
        model.likeliest(points.view(complex), precisions).view(float)[0], model.mean + gain @ (points[0] - model.mean)
    )


def test_missing_points_are_filled_and_wrong_peaks_mended(rng):
    factors, centres = rng.normal(0, 0.1, (2, 200, 2)).view(complex)
    shapes = centres + (0.4 + factors) * OUTLINE
    holed = shapes.copy()
    holed[:5, 1] = np.nan
    assert np.abs(filled(holed) - shapes).max() < 0.03
    peaks = shapes[:9] + np.eye(1, 6) * 0.8
    assert np.abs(ShapeModel.of(shapes).robust_fit(peaks, np.full(6, 0.01)) - shapes[:9]).max() < 0.01
    reference = reference_shape(shapes)
    centres, factors = poses(shapes, reference)
    assert_close(centres + factors * reference, shapes)


def test_local_regressions_are_weighted_least_squares(rng):
    x = rng.normal(size=(30, 3, 5)).astype(np.float32)
    y = rng.normal(size=(30, 6))
    weights = rng.random(30)
    found = local_regressions(local_products(x, y, np.tile(weights[:, None], 3)) / weights.sum(), 0.2)
    roots = np.sqrt(weights / weights.sum())[:, None]
    for point in range(3):
        a = np.vstack([roots * x[:, point], 0.2**0.5 * np.eye(5)])
        b = np.vstack([roots * y[:, 2 * point : 2 * point + 2], np.zeros((5, 2))])
        assert_close(found[point], np.linalg.lstsq(a, b, rcond=None)[0], 1e-4)


def test_frames_and_patches_lie_where_they_should(rng):
    y, x = np.mgrid[:60, :70].astype(np.float32)
    centre = 33.3 + 28.6j
    step = 0.8 * np.exp(0.5j)
    frames = _frames([x, y], np.full(2, centre), np.full(2, step), np.array([-9, -4]), np.array([12, 7]))
    assert_close(frames[0] + 1j * frames[1], centre + step * (np.arange(-9, 13) + 1j * np.arange(-4, 8)[:, None]), 1e-4)

    histograms = rng.random((1, 8, 20, 30))
    offsets = (-6, -2, 2, 6)
    expected = [histograms[0, :, max(3 + down, 0), 17 + across] for down in offsets for across in offsets]
    np.testing.assert_array_equal(_cells_around(histograms, np.array([[17 + 3j]]), 4)[0, 0], np.ravel(expected))
