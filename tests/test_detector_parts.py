"""The detector's solves, kernels and calibration, against oracles."""

import naive_detector as naive
import numpy as np
import pytest
from scenes import flags
from support import assert_close

import fastcf
from fastcf.models.detector import _calibration, _descriptor, _heads, _layout, _methods, _poses, _projection, _regions
from fastcf.models.detector._lessons import Lessons
from fastcf.models.detector._matrix import Matrix
from fastcf.models.detector._scanning import Scanner
from fastcf.models.detector._template import Template

IMAGE = flags(1)[0][0]


def test_the_mined_template_is_the_discriminant(rng):
    g = fastcf.StationaryStats((4, 3)).update(rng.normal(size=(2, 40, 50)).cumsum(axis=2) / 5).covariance()
    positives, negatives = rng.normal([[[[[1]]]], [[[[0.3]]]]], size=(2, 30, 2, 4, 3)).astype(np.float32)
    background = _methods.Background(g.astype(np.float32), 0.5, np.zeros(2))
    weights = _methods.METHODS_BY_NAME["mined"].learn(background, positives, negatives).ravel()
    solve = _methods.SOLVE
    expected = naive.discriminant(g, 0.5, positives, negatives, solve.background_fraction, solve.hard_fraction)
    assert weights @ expected / np.linalg.norm(weights) / np.linalg.norm(expected) > 0.995
    assert weights @ naive.dense_covariance(g, 4, 3) @ weights == pytest.approx(1, abs=0.02)


def test_held_out_heads_equal_regressions_that_never_saw_the_fold(rng, simd):
    count = 240
    vectors = rng.normal(size=(count, 5)).astype(np.float32)
    classes = rng.integers(-1, 2, count)
    near = classes >= 0
    folds = rng.integers(3, size=count)
    offsets = rng.normal(size=(count, 5)) * near[:, None]
    lessons = Lessons(np.ones((count, 4)), np.zeros(count), folds, classes, rng.random(count) * near, offsets, near)
    (head,) = _heads.HeadFitter(vectors, lessons, 2, 30, rng).heads([1])
    assert not np.isin(head.centres, vectors[folds == 1]).any()
    targets = lessons.targets(2)
    for rows, columns, reg in [
        (folds != 1, slice(2), _heads.HEADS.score_reg),
        ((folds != 1) & near, slice(2, None), _heads.HEADS.offset_reg),
    ]:
        expected = naive.kernel_regression(vectors[rows], head.centres, targets[rows, columns], reg, vectors)
        assert_close(head.predict(vectors)[:, columns], expected, 1e-2)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(0, 3, 2), (1, 1, 1), (7, 33, 17), (13, 5, 32), (6, 9, 71)])
def test_matrix_products(rng, simd, rows, depth, columns):
    x = rng.normal(size=(rows, depth + 2)).astype(np.float32)[:, 1:-1]
    values = rng.normal(size=(depth, columns)).astype(np.float32)
    np.testing.assert_allclose(Matrix(values).times(x), x.astype(float) @ values, atol=1e-4)


@pytest.mark.parametrize("colours", [1, 3])
def test_descriptors(simd, colours):
    pixels = IMAGE[..., :colours]
    cells, cell = _descriptor.DESCRIPTOR.cells, _descriptor.DESCRIPTOR.cell_size
    boxes = np.array([[20.0, 30, 70, 60], [-9, 50, 40, 130]])
    channels = _descriptor.describe(pixels, boxes, np.array([0, 25.0]), cells / (cells + 2))
    for crop, each in zip(fastcf.crop(pixels, boxes, ((cells + 2) * cell,) * 2, [0, 25]), channels, strict=True):
        assert_close(each[:31] ** 2, fastcf.fhog(crop, cell), 1e-2)
        assert_close(each[31:], naive.cell_summaries(crop, cell), 1e-3)


def test_mirrored_descriptors_are_those_of_the_mirrored_image():
    box, mirrored_box = np.array([[[20.0, 30, 70, 60]], [[90, 30, 140, 60]]])
    plain = _descriptor.describe(IMAGE, box, np.zeros(1), 1.2)
    expected = _descriptor.describe(IMAGE[:, ::-1], mirrored_box, np.zeros(1), 1.2)
    assert np.abs(_descriptor.mirrored(plain) - expected).mean() < 0.01 * np.abs(expected).mean()


def test_principal_axes(rng):
    rows = (rng.normal(size=(400, 30)) * 0.6 ** np.arange(30)).astype(np.float32)
    axes, variances = _projection.principal_axes(rows, 8, rng)
    _, values, expected = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(variances[:-5:-1], values[:4] ** 2 / 400, 1e-2)
    np.testing.assert_allclose(np.abs(expected[:4] @ axes[:, :-5:-1]), np.eye(4), atol=0.02)


def test_templates_of_different_shapes_find_together_what_they_find_alone(rng):
    templates = [
        Template(rng.normal(size=(31, rows, columns)).astype(np.float32), (rows, columns), 0, 0, 20, 40, 20, 20)
        for rows, columns in [(7, 4), (4, 9), (7, 4)]
    ]
    pyramid = fastcf.Pyramid(IMAGE)
    mean = np.full(31, 0.1, np.float32)

    def inner(found):
        inside = (found.boxes > 10).all(axis=1) & (found.boxes[:, 2:] < (150, 110)).all(axis=1)
        return np.column_stack([found.boxes, found.scores])[inside]

    together = Scanner(templates, mean).scan(pyramid, 0)
    for index, template in enumerate(templates):
        assert_close(
            inner(together[together.templates == index]), inner(Scanner([template], mean).scan(pyramid, 0)), 1e-3
        )


def test_scores_estimate_precision_and_the_threshold_has_the_best_f1(rng):
    scores = rng.uniform(0, 10, 6000)
    classes = np.arange(6000) % 2
    chances = 1 / (1 + np.exp(1.2 * (5 + 2 * classes - scores)))
    hits = rng.random(6000) < chances
    outcomes = _calibration.Outcomes(classes, scores, hits, np.ones(6000))
    objects = 1.1 * np.bincount(classes[hits])
    calibration = _calibration.calibrate(outcomes, objects)
    assert calibration.slope == pytest.approx(1.2, abs=0.1)
    assert np.abs(calibration.to_unit(scores, classes) - chances).max() < 0.15
    for index, threshold in enumerate(calibration.thresholds):
        case = (scores[classes == index], hits[classes == index], objects[index])
        assert naive.f1(*case, threshold) > 0.99 * max(naive.f1(*case, each) for each in np.linspace(0, 10, 200))


def test_offsets_lead_to_their_targets(rng):
    boxes, targets = _poses.boxes_around(rng.uniform(0, 99, (40, 2)), rng.uniform(5, 50, (40, 2))).reshape(2, 20, 4)
    angles = rng.uniform(-179, 179, 20)
    reached, turns = _poses.moved(boxes, angles, _poses.offsets_to(targets, boxes, angles))
    np.testing.assert_allclose(np.column_stack([reached, turns]), np.column_stack([targets, 0 * angles]), atol=1e-9)


def test_a_sample_spends_its_budget(rng):
    priorities, costs = rng.random((2, 300)) ** 4 + 1e-3
    chances = _regions._chances(priorities, costs, costs.sum() / 2)
    assert chances.max() == 1 and chances.min() > 0
    assert chances @ costs == pytest.approx(costs.sum() / 2)


@pytest.mark.parametrize(("centres", "views"), [([0], 1), ([-1, 1], 2), ([-1, 0, 1], 3)])
def test_aspects_get_the_templates_that_they_need(rng, centres, views):
    assert len(_layout.split_by_aspect(rng.normal(np.repeat(centres, 20), 0.1))) == views
