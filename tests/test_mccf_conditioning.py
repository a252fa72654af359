"""Correlation filters where the normal equations are nearly singular, or the channels' scales are far apart."""

import pickle

import naive
import numpy as np
import pytest
import skimage.data
from support import assert_channels_close, assert_close, image_channels

import fastcf


def by_function(x, y, reg):
    return fastcf.solve_mccf(x, y, reg)


def by_statistics(x, y, reg):
    return fastcf.SpectralStats().update(x, y).solve(reg)


def by_stored_sums(x, y, reg):
    return pickle.loads(pickle.dumps(fastcf.SpectralStats().update(x, y))).solve(reg)


def by_subtraction(x, y, reg):
    other = fastcf.SpectralStats().update(x[..., ::-1], y)
    return (fastcf.SpectralStats().update(x, y) + other - other).solve(reg)


every_route = pytest.mark.parametrize("solve", [by_function, by_statistics, by_stored_sums, by_subtraction])
PEAK = fastcf.gaussian_response((60, 70), (0, 0), dtype=np.float64)


@every_route
def test_one_rgb_patch(solve):
    x = skimage.data.astronaut()[None, :60, :70].transpose(0, 3, 1, 2)
    assert_close(solve(x, PEAK, 1e-4), naive.mccf_by_frequency(x, PEAK, 1e-4), 1e-7)


@every_route
@pytest.mark.parametrize("count", [1, 3])
def test_many_strong_channels(rng, solve, count):
    x, y = 300 * np.maximum(rng.normal(size=(count, 70, 5, 6)), 0), rng.normal(size=(count, 5, 6))
    assert_close(solve(x, y, 1e-5), naive.mccf_by_frequency(x, y, 1e-5))


@every_route
def test_grey_stored_as_rgb(solve):
    grey = skimage.data.camera()[:300, :70].reshape(5, 1, 60, 70)
    # Three equal channels share the work, which makes reg three times as weak.
    expected = naive.mccf_by_frequency(grey, PEAK, 1e-4 / 3).repeat(3, axis=0) / 3
    assert_close(solve(grey.repeat(3, axis=1), PEAK, 1e-4), expected, 1e-7)


@every_route
@pytest.mark.parametrize("copies", [2, 9])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-8)])
def test_one_sample_repeated_with_other_targets(rng, solve, copies, dtype, tolerance):
    x, y = rng.uniform(0, 1e4, (1, 6, 8, 9)).astype(dtype), rng.normal(size=(copies, 8, 9)).astype(dtype)
    expected = naive.mccf_by_frequency(x, y.mean(axis=0, dtype=float), 1e-3 / copies)
    assert_close(solve(x.repeat(copies, axis=0), y, 1e-3), expected, tolerance)


@every_route
@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-7)])
def test_channels_of_unlike_scales(rng, solve, count, dtype, tolerance):
    x = (rng.normal(size=(count, 4, 4, 5)) * np.reshape([1e3, 1e-3, 1, 1e-3], (4, 1, 1))).astype(dtype)
    y = rng.normal(size=(count, 4, 5)).astype(dtype)
    assert_channels_close(solve(x, y, 1e-6), naive.mccf(x, y, 1e-6), tolerance)


def test_taking_out_other_samples_is_noticed(rng):
    y = rng.normal(size=(5, 6))
    a, b = (fastcf.SpectralStats().update(rng.normal(size=(count, 3, 5, 6)), y) for count in (5, 4))
    with pytest.raises(np.linalg.LinAlgError, match="subtract only"):
        (a - b).solve()


def windows_of_real_channels(rng, count):
    corners = zip(rng.integers(5, size=count), *rng.integers(20, size=(2, count)), strict=True)
    return np.array([image_channels()[index][:, top : top + 8, left : left + 9] for index, top, left in corners])


@pytest.mark.parametrize("reg", [1e-3, 10])
@pytest.mark.parametrize("kind", ["noise", "fhog", "dependent later", "chained", "tiny", "huge"])
def test_float32_products_are_used_only_where_they_are_safe(rng, kind, reg):
    x = rng.normal(size=(600, 31, 8, 9)).astype(np.float32)
    y = rng.normal(size=(600, 8, 9)).astype(np.float32)
    if kind == "fhog":
        x = windows_of_real_channels(rng, 600)
    elif kind == "dependent later":
        x[200:] = x[200:] + 3000 * x[200:, :1]
    elif kind == "chained":  # ill conditioned, though no pivot is small
        x[:, :12] = np.einsum("kq,nqij->nkij", np.eye(12) - 0.8 * np.tri(12, k=-1), x[:, :12])
    elif kind != "noise":
        scale = 1e-24 if kind == "tiny" else 1e20
        x *= scale
        reg *= scale**2
    h = fastcf.solve_mccf(x, y, reg)
    assert_close(h, by_statistics(x, y, reg), 2e-4)  # their products are always float64
    assert_close(h, naive.mccf_by_frequency(x, y, reg), 1e-2)  # both round their transforms to float32


def test_few_samples_stay_solvable_without_reg(rng):
    x, y = rng.normal(size=(2, 5, 6, 7)), rng.normal(size=(2, 6, 7))
    stats = fastcf.SpectralStats().update(x, y)
    pickle.dumps(stats + stats)
    assert_close(stats.solve(0), naive.mccf_by_frequency(x, y, 0))
    assert_close(fastcf.solve_mccf(x, y, 0, weights=[1, 0]), naive.mccf_by_frequency(x[:1], y[:1], 0))
