import subprocess
import sys

import naive
import numpy as np
import pytest
import skimage.data
from support import (
    DTYPES,
    SHAPES,
    TOLERANCE,
    assert_close,
    assert_layout_is_irrelevant,
    assert_threads_equal_serial,
    spoiled,
)

import fastcf

both_modes = pytest.mark.parametrize("mode", ["valid", "circular"])


def peak(response):
    """(x, y) of the maximum."""
    return np.unravel_index(response.argmax(), response.shape)[::-1]


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_equals_the_sum(simd, rng, mode, dtype, shape):
    channels, m, n = shape
    for margin, bank in [((0, 0), ()), ((0, 5), (1,)), ((12, 0), (2,)), ((6, 37), ()), ((7, 18), (5,))]:
        x = rng.normal(size=(channels, m + margin[0], n + margin[1])).astype(dtype)
        h = rng.normal(size=(*bank, *shape)).astype(dtype)
        assert_close(fastcf.correlate(x, h, mode), naive.correlate(x, h, mode), TOLERANCE[dtype])


def test_every_width(simd, rng):
    h = rng.normal(size=(2, 2, 3)).astype(np.float32)
    for width in range(3, 100):
        x = rng.normal(size=(2, 2 + width % 7, width)).astype(np.float32)
        assert_close(fastcf.correlate(x, h), naive.correlate(x, h), 1e-4)


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_filter(simd, rng, mode, dtype):
    x, h = rng.normal(size=(2, 71, 90)).astype(dtype), rng.normal(size=(2, 2, 30, 37)).astype(dtype)
    assert_close(fastcf.correlate(x, h, mode), naive.correlate(x, h, mode), TOLERANCE[dtype])


@both_modes
@pytest.mark.parametrize("seed", range(5))
def test_the_adjoint_is_correlation_with_the_response(simd, mode, seed):
    rng = np.random.default_rng(seed)
    h = rng.normal(size=rng.integers(1, 9, 3))
    x = rng.normal(size=(len(h), *rng.integers(9, 30, 2)))
    response = fastcf.correlate(x, h, mode)
    weights = rng.normal(size=response.shape)
    adjoint = np.array([fastcf.correlate(channel[None], weights[None], mode) for channel in x])
    assert np.vdot(response, weights) == pytest.approx(np.vdot(h, adjoint[:, : h.shape[1], : h.shape[2]]))


@both_modes
@pytest.mark.parametrize(("first", "second", "result"), DTYPES)
def test_precision_is_kept(rng, mode, first, second, result):
    x, h = rng.normal(0, 4, (3, 9, 12)).astype(first), rng.normal(size=(3, 4, 5)).astype(second)
    response = fastcf.correlate(x, h, mode)
    assert response.dtype == result
    assert_close(response, naive.correlate(x, h, mode), TOLERANCE[result])


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layout_is_irrelevant(simd, rng, tmp_path, mode, dtype):
    arrays = [rng.normal(size=shape).astype(dtype) for shape in [(3, 9, 21), (2, 3, 4, 5)]]
    assert_layout_is_irrelevant(lambda x, h: fastcf.correlate(x, h, mode), arrays, tmp_path, TOLERANCE[dtype])


@both_modes
def test_threads_equal_serial(rng, mode):
    h, scenes = rng.random((2, 8, 6, 5), np.float32), rng.random((4, 8, 50, 61), np.float32)
    assert_threads_equal_serial(lambda x: fastcf.correlate(x, h, mode), scenes)


def test_correlating_never_imports_numba():
    script = """
import sys, numpy, fastcf
x = fastcf.fhog(numpy.eye(60))
for mode in ("valid", "circular"):
    fastcf.correlate(x, x[:, :2, :3], mode)
print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@both_modes
@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("x", np.ones(7), ValueError),
        ("x", np.ones((2, 6, 7), complex), TypeError),
        ("x", spoiled(np.ones((2, 6, 7))), ValueError),
        ("h", np.ones((3, 3, 4)), ValueError),
        ("h", np.ones((2, 7, 4)), ValueError),
        ("h", np.ones((2, 3, 8)), ValueError),
        ("h", np.ones((2, 0, 4)), ValueError),
        ("h", spoiled(np.ones((2, 3, 4)), np.inf), ValueError),
        ("mode", "wrap", ValueError),
    ],
)
def test_bad_arguments_are_named(mode, name, value, error):
    with pytest.raises(error, match=rf"\b{name}\b"):
        fastcf.correlate(**{"x": np.ones((2, 6, 7)), "h": np.ones((2, 3, 4)), "mode": mode, name: value})


@pytest.mark.parametrize("center", [(0, 0), (4, 3), (8, 1)])
@pytest.mark.parametrize("bank", [(), (2,)])
def test_unwrapping_gives_the_filter_of_a_peak_at_the_origin(rng, center, bank):
    x, at_origin = rng.normal(size=(3, 2, 6, 9)), rng.normal(size=(3, *bank, 6, 9))
    moved = np.roll(at_origin, center, axis=(-1, -2))
    assert_close(fastcf.unwrap_filter(naive.mccf(x, moved, 0.1), center), naive.mccf(x, at_origin, 0.1))


def test_unwrapping_needs_a_whole_pixel():
    with pytest.raises((TypeError, ValueError), match="center"):
        fastcf.unwrap_filter(np.ones((2, 6, 9)), (4.5, 3))


def test_a_filter_trained_on_a_patch_finds_it_in_the_scene():
    scene = fastcf.dense_hog(skimage.data.astronaut()[:256, 100:400])
    (left, top), shape, center = (85, 70), (96, 80), (40, 48)
    patch = scene[:, top : top + shape[0], left : left + shape[1]]
    windowed = (patch - patch.mean(axis=(1, 2), keepdims=True)) * fastcf.cosine_window(shape)
    h = fastcf.solve_mccf(windowed[None], fastcf.gaussian_response(shape, center), reg=0.1)
    assert peak(fastcf.correlate(windowed, h, "circular")) == center
    assert peak(fastcf.correlate(scene, fastcf.unwrap_filter(h, center))) == (left, top)
    assert peak(fastcf.correlate(scene, h)) != (left, top)
