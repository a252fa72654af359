"""Many independent problems in one call: filters, pairs and peaks."""

import pickle

import naive
import naive_images
import numpy as np
import pytest
from support import TOLERANCE, assert_close, assert_layout_is_irrelevant, spoiled

import fastcf
from fastcf import Spectra, correlate, find_peaks, match_template, solve_mccf


@pytest.mark.parametrize("shape", [(1, 1, 1, 4, 5), (7, 1, 1, 6, 4), (6, 1, 5, 3, 4), (5, 2, 4, 5, 3), (4, 6, 2, 1, 8)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", ["", "N", "BN", "B1", "1N", "BNR", "11R"])
def test_filters_equal_the_oracle(rng, shape, dtype, targets):
    sizes = {"B": shape[0], "N": shape[1], "R": 2, "1": 1}
    x, y = (rng.normal(size=size).astype(dtype) for size in (shape, (*map(sizes.get, targets), *shape[3:])))
    weights, reg = rng.uniform(0.5, 2, shape[1]), rng.uniform(0.5, 2, shape[2])
    each_y = np.broadcast_to(y, shape[:2] + (y.shape[2:] if "R" in targets else shape[3:]))
    expected = [naive.mccf(*problem, reg, weights) for problem in zip(x, each_y, strict=True)]
    for wrap in (np.asarray, Spectra):
        filters = solve_mccf(wrap(x), wrap(y), reg, weights=weights)
        assert filters.dtype == dtype
        assert_close(filters, expected, TOLERANCE[dtype])


@pytest.mark.parametrize("shape", [(503, 1, 1, 16, 12), (101, 2, 3, 8, 8), (67, 3, 2, 8, 8), (3, 300, 2, 16, 16)])
@pytest.mark.parametrize("threads", [1, 2])
def test_long_batches_equal_a_loop(rng, set_threads, shape, threads):
    set_threads(threads)
    x, y = rng.normal(size=shape), rng.normal(size=shape[:2] + shape[3:])
    assert_close(solve_mccf(x, y), [solve_mccf(*each) for each in zip(x, y, strict=True)])


def test_one_sample_a_problem_may_have_its_target_without_that_axis(rng):
    x, y = rng.normal(size=(4, 1, 2, 5, 6)), rng.normal(size=(4, 5, 6))
    np.testing.assert_array_equal(solve_mccf(x, y), solve_mccf(x, y[:, None]))


def test_a_problem_that_needs_care_gets_it(rng):
    x, y = rng.normal(size=(40, 4, 3, 4, 5)), rng.normal(size=(4, 5))
    x[17] = 1e4 * x[17, :, :1]
    filters = solve_mccf(x, y, 1e-6)
    for each, samples in zip(filters, x, strict=True):
        assert_close(each, solve_mccf(samples, y, 1e-6))
    assert_close(filters[17, 0], filters[17, 2])


def test_weights_constraints_and_starts_by_problem(rng):
    x, y, weights = rng.normal(size=(3, 4, 2, 4, 5)), rng.normal(size=(4, 4, 5)), rng.random((3, 4))
    weights[1, 2] = 0
    reports = []
    for options in ({}, {"support": rng.random((4, 5)) < 0.7}):
        expected = [naive.mccf(samples, y, 0.1, each, **options) for samples, each in zip(x, weights, strict=True)]
        assert_close(solve_mccf(x, y, 0.1, weights=weights, x0=expected, report=reports.append, **options), expected)
    assert [each.iterations for each in reports] == [0, 0, 0]


@pytest.mark.parametrize("mode", ["valid", "same", "full", "circular"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("x", "h"),
    [
        ((1, 2, 5, 7), (1, 2, 2, 3)),
        ((131, 9, 12), (131, 4, 5)),
        ((9, 3, 7, 6), (9, 3, 7, 6)),
        ((5, 2, 9, 1), (5, 2, 4, 1)),
        ((4, 2, 1, 30), (4, 3, 2, 1, 8)),
        ((2, 1, 150, 130), (2, 1, 2, 3)),
    ],
)
def test_pairs_equal_the_oracle(rng, set_threads, mode, dtype, x, h):
    set_threads(2)
    x, h = rng.normal(size=x).astype(dtype), rng.normal(size=h).astype(dtype)
    planes = (x, h) if x.ndim > 3 else (x[:, None], h[:, None])
    responses = correlate(x, h, mode, paired=True)
    assert responses.dtype == dtype
    assert_close(responses, [naive.correlate(*pair, mode) for pair in zip(*planes, strict=True)], TOLERANCE[dtype])


@pytest.mark.parametrize("colours", [(), (3,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 37])
def test_paired_templates_equal_the_oracle(rng, set_threads, colours, dtype, count):
    set_threads(2)
    images = rng.integers(200, size=(count, 12, 15, *colours)).astype(dtype)
    if images.dtype.kind == "f":
        images *= 10 ** rng.uniform(-9, 6, (count, 1, 1, *[1] * len(colours)))
    templates = images[::-1, 2:7, 3:9].copy()
    templates[1:2] = 3
    expected = [naive.match_template(*pair) for pair in zip(images, templates, strict=True)]
    tolerance = 1e-8 if dtype in (np.int16, np.float64) else 1e-4
    assert_close(match_template(images, templates, paired=True), expected, tolerance)


@pytest.mark.parametrize("levels", [1, 3, 10**6], ids=["flat", "ties", "distinct"])
@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("max_peaks", [None, 0, 1, 2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_peaks_of_a_stack_equal_the_oracle(simd, rng, levels, circular, max_peaks, dtype):
    stack = rng.integers(levels, size=(2, 3, 7, 21)).astype(dtype)
    stack[0, 1] -= levels
    rows = [naive_images.find_peaks(plane, levels // 2, circular)[:max_peaks] for plane in stack.reshape(6, 7, 21)]
    peaks = pickle.loads(pickle.dumps(find_peaks(stack, levels // 2, max_peaks, circular)))
    points, values = peaks
    np.testing.assert_allclose(np.column_stack([points, values]), np.concatenate(rows)[:, :3], rtol=0, atol=1e-8)
    np.testing.assert_array_equal(peaks.planes, np.repeat(np.arange(6), list(map(len, rows))))


@pytest.mark.parametrize("max_peaks", [1, 3])
def test_threads_share_a_long_stack(rng, set_threads, max_peaks):
    stack = rng.normal(size=(3001, 32, 32)).astype(np.float32)
    set_threads(2)
    peaks = find_peaks(stack, max_peaks=max_peaks)
    np.testing.assert_array_equal(peaks.planes, np.arange(3001).repeat(max_peaks))
    np.testing.assert_array_equal(peaks.points[-max_peaks:], find_peaks(stack[-1], max_peaks=max_peaks).points)


def test_the_gaussian_fit_is_exact_for_a_gaussian_and_falls_back_below_zero(rng):
    centres = rng.uniform(0, 11, (20, 2))
    stack = fastcf.gaussian_response((12, 13), centres, sigma=0.7, dtype=np.float64)
    assert_close(find_peaks(stack, max_peaks=1, circular=True, fit="gaussian").points, centres)
    assert np.abs(find_peaks(stack, max_peaks=1, circular=True).points - centres).max() > 0.05
    np.testing.assert_array_equal(find_peaks(stack - 2, fit="gaussian").points, find_peaks(stack - 2).points)


@pytest.mark.parametrize("max_peaks", [None, 1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_minus_infinity_masks_pixels(simd, max_peaks, dtype):
    stack = np.full((2, 5, 40), -np.inf, dtype)
    stack[1, 1:4, 20:22] = [[0, 1], [1, 3], [0, 2]]
    peaks = find_peaks(stack, max_peaks=max_peaks)
    assert_close(peaks.points, [[21, 2 + 1 / 6]])
    assert peaks.planes.tolist() == [1]


def test_layouts(rng, tmp_path):
    x, h = rng.normal(size=(5, 2, 6, 7)), rng.normal(size=(5, 2, 3, 4))
    assert_layout_is_irrelevant(lambda x, h: correlate(x, h, paired=True), (x, h), tmp_path)
    assert_layout_is_irrelevant(solve_mccf, (rng.normal(size=(5, 2, 3, 6, 7)), x), tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: solve_mccf(spoiled(x), x[0, 0, 0]), "x must be finite"),
        (lambda x: solve_mccf(x, spoiled(x[:, :, 0])), "y must be finite"),
        (lambda x: solve_mccf(x, x[:, 0, 0]), r"pass y\[:, None\]"),
        (lambda x: solve_mccf(x, x[0, 0, 0].T), "y must have the size"),
        (lambda x: solve_mccf(x, x[0, 0, 0], weights=np.ones(9)), "weights must have"),
        (lambda x: correlate(x[:, 0], x[:4, 0], paired=True), "one entry for each of the 9"),
        (lambda x: correlate(x[:, 0], spoiled(x[:, 0]), paired=True), "h must be finite"),
        (lambda x: correlate(x[:, 0], x[:, 0, :1], paired=True), "3 channels"),
        (lambda x: match_template(x[:, 0, 0], x[:4, 0, 0], paired=True), "one entry for each of the 9"),
        (lambda x: find_peaks(spoiled(x), max_peaks=1), "must be finite"),
        (lambda x: find_peaks(spoiled(x, np.inf), max_peaks=2), "must be finite"),
        (lambda x: find_peaks(x, fit="cubic"), "fit must be one of"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((9, 2, 3, 4, 5)))
