"""The transform that solvers and correlation share, against NumPy's."""

import numpy as np
import pytest
from support import TOLERANCE, assert_channels_close, assert_close

import fastcf
from fastcf._runtime.jobs import compiled
from fastcf.spectral import fft, from_half_fft2, inverse_fft, new_spectra, to_half_fft2, whole

# Codelets, two to eight of them, primes, FFTW's own plans, padded rows, and thin planes in both orientations.
SHAPES = [(1, 1), (1, 6), (7, 1), (2, 5), (16, 9), (36, 18), (80, 27), (65, 40), (37, 17), (22, 21), (134, 67), (2, 2)]
SHAPES += [(72, 48), (128, 128), (1, 40), (41, 1), (3, 33), (34, 2), (13, 256), (512, 6), (5, 1000), (1, 2048), (9, 4)]


@compiled
def forward(job, planes, shape, spectra):
    fft(job, whole(planes, 1e30), shape, spectra)


@compiled
def backward(job, spectra, shape, planes):
    inverse_fft(job, spectra, shape, whole(planes))


def spectra_of(planes, shape, dtype=None):
    spectra = new_spectra(shape, len(planes), dtype or planes.dtype)
    assert forward(planes, shape, spectra)
    return spectra


def restored(spectra, shape, like):
    planes = np.empty(like.shape, spectra.dtype)
    assert backward(spectra, shape, planes)
    return planes


def assert_equals_numpy(planes, shape, dtype):
    expected = np.fft.fft2(planes.astype(float), shape)[:, : shape[0] // 2 + 1]
    spectra = spectra_of(planes, shape, dtype)
    assert_close(to_half_fft2(spectra, shape), expected, TOLERANCE[dtype])
    assert_close(from_half_fft2(expected, shape), spectra, TOLERANCE[dtype])
    assert_close(restored(spectra, shape, planes), planes, TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_equals_numpy(simd, rng, shape, dtype):
    for count, size in [(1, shape), (7, (max(shape[0] - 2, 1), max(shape[1] // 2 - 1, 1)))]:
        assert_equals_numpy(rng.normal(size=(count, *size)).astype(dtype), shape, dtype)


@pytest.mark.parametrize("seed", range(4))
def test_any_size_type_and_layout(simd, seed):
    rng = np.random.default_rng(seed)
    for given, dtype in [("u1", np.float32), ("u2", np.float32), ("u1", np.float64), ("f4", np.float64)] * 5:
        shape = tuple(rng.integers(1, 70, 2).tolist())
        planes = (200 * rng.random((rng.integers(1, 40), *rng.integers(1, np.add(shape, 1))))).astype(given) + 1
        assert_equals_numpy(
            planes[tuple(slice(None, None, step) for step in rng.choice([1, 1, -1, 2], 3))], shape, dtype
        )


@pytest.mark.parametrize("value", [np.nan, -np.inf, 2e30])
def test_a_bad_value_is_refused_wherever_it_lies_but_not_beside_the_planes(simd, value):
    spectra = new_spectra((6, 20), 2, np.float32)
    for place in np.ndindex(2, 3, 21):
        larger = np.ones((2, 3, 21), np.float32)
        larger[place] = value
        assert forward(larger[:, :, 1:20], (6, 20), spectra) == (place[2] in (0, 20))


@pytest.mark.parametrize("shape", SHAPES)
def test_planes_never_touch_each_other(simd, rng, shape):
    planes = rng.normal(size=(5, *shape)).astype(np.float32) * np.float32([1e15, 1e-15, 0, 1, 1e15])[:, None, None]
    assert_channels_close(restored(spectra_of(planes, shape), shape, planes), planes, 1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_chunks(rng, set_threads, threads):
    set_threads(threads)
    assert_equals_numpy(rng.normal(size=(1201, 36, 50)), (36, 50), np.float64)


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
