"""The transform that solvers and correlation share, against NumPy's."""

import numpy as np
import pytest
from support import TOLERANCE, assert_channels_close, assert_close

import fastcf
from fastcf._runtime import borrow_transform, from_half_fft2, inverse_fft, spectra_of, to_half_fft2, transform

# Codelets, two to five of them, primes, FFTW's own plans, and thin planes in both orientations.
SHAPES = [(1, 1), (1, 6), (7, 1), (2, 5), (16, 9), (36, 18), (80, 27), (65, 40), (37, 17), (22, 21), (134, 67)]
SHAPES += [(72, 48), (128, 128), (1, 40), (41, 1), (3, 33), (34, 2)]
FLOAT32 = np.dtype(np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_equals_numpy(simd, rng, shape, dtype):
    for count, size in [(1, shape), (7, (max(shape[0] - 2, 1), max(shape[1] - 3, 1)))]:
        planes = rng.normal(size=(count, *size)).astype(dtype)
        expected = np.fft.fft2(planes.astype(float), shape)
        spectra = spectra_of(planes, shape)
        assert_close(to_half_fft2(spectra, shape), expected[:, : shape[0] // 2 + 1], TOLERANCE[dtype])
        assert_close(from_half_fft2(expected[:, : shape[0] // 2 + 1], shape), spectra, TOLERANCE[dtype])
        for shift in [(0, 0), (shape[0] // 2, shape[1] // 3)]:
            rolled = np.roll(np.fft.ifft2(expected).real, shift, axis=(1, 2))[:, : size[0], : size[1]]
            restored = inverse_fft(spectra, shape, np.empty_like(planes), shift)
            np.testing.assert_allclose(restored, rolled, atol=TOLERANCE[dtype])


@pytest.mark.parametrize("shape", SHAPES)
def test_planes_never_touch_each_other(simd, rng, shape):
    planes = rng.normal(size=(5, *shape)).astype(np.float32) * np.float32([1e15, 1e-15, 0, 1, 1e15])[:, None, None]
    assert_channels_close(inverse_fft(spectra_of(planes, shape), shape, np.empty_like(planes)), planes, 1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_chunks(rng, set_threads, threads):
    set_threads(threads)
    planes = rng.normal(size=(1201, 36, 50))
    spectra = spectra_of(planes, (36, 50))
    assert_close(to_half_fft2(spectra, (36, 50)), np.fft.fft2(planes)[:, :19])
    assert_close(inverse_fft(spectra, (36, 50), np.empty_like(planes)), planes)


def test_transforms_are_reused_but_never_shared():
    with borrow_transform(1, (5, 3), FLOAT32, 3) as first, borrow_transform(1, (5, 3), FLOAT32, 3) as second:
        assert first is not second
    with borrow_transform(1, (5, 3), FLOAT32, 3) as third:
        assert third is first


@pytest.mark.parametrize(("columns", "count"), [(8, 300), (30_000, 40)], ids=["many", "large"])
def test_the_cache_is_bounded(columns, count):
    for rows in range(1, count):
        with borrow_transform(1, (rows, columns), FLOAT32, columns):
            pass
    idle = [each for pool in transform._idle.values() for each in pool]
    assert 0 < len(idle) <= len(transform._idle) * 2 <= 2 * transform._MAX_IDLE_COUNT
    assert sum(each.nbytes for each in idle) <= transform._MAX_IDLE_BYTES


def test_measured_plans_keep_the_data_and_give_wisdom(rng):
    x, y = rng.normal(size=(3, 2, 44, 52)), rng.normal(size=(44, 52))
    expected = fastcf.solve_mccf(x, y)
    before = fastcf.export_wisdom()
    fastcf.set_fft_planning(0.01)
    try:
        assert_close(fastcf.solve_mccf(x, y), expected)
        wisdom = fastcf.export_wisdom()
        assert len(wisdom) > len(before)
        fastcf.import_wisdom(wisdom)
        assert_close(fastcf.solve_mccf(x, y), expected)
    finally:
        fastcf.set_fft_planning(0)


def test_bad_planning_and_wisdom_are_refused():
    with pytest.raises(ValueError, match="seconds"):
        fastcf.set_fft_planning(-1)
    for text in ("", "a\fb\fc"):
        with pytest.raises(ValueError, match="wisdom"):
            fastcf.import_wisdom(text)
