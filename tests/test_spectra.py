"""`Spectra`, and every call that takes them."""

import pickle

import naive
import numpy as np
import pytest
from support import SHAPES, TOLERANCE, assert_close, spoiled

import fastcf
from fastcf import Spectra


@pytest.mark.parametrize("shape", [*SHAPES, (8, 6), (2, 3, 16, 9), (2, 3, 2, 5, 6), (300, 1, 9), (40, 1, 33)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rfft2_is_numpys(simd, rng, shape, dtype):
    x = rng.normal(size=shape).astype(dtype)
    spectra = pickle.loads(pickle.dumps(Spectra(x)))
    assert (spectra.shape, spectra.dtype, spectra.rfft2().dtype) == (shape, dtype, np.result_type(dtype, np.complex64))
    assert_close(spectra.rfft2(), np.fft.rfft2(x), TOLERANCE[dtype])


@pytest.mark.parametrize("key", [1, -1, np.s_[::-2], np.s_[:, 1], [2, 0], None, np.s_[1, 1]])
def test_indexing_picks_planes(rng, key):
    x = rng.normal(size=(4, 3, 5, 6))
    assert_close(Spectra(x)[key].rfft2(), np.fft.rfft2(x)[*np.index_exp[key], :, :])
    assert [each.shape for each in Spectra(x)] == [(3, 5, 6)] * 4


@pytest.mark.parametrize("count", [1, 2, 5, 40])
@pytest.mark.parametrize("targets", [(), (0,), (0, 2)])
def test_they_stand_in_for_samples_and_targets(rng, count, targets):
    x, y = rng.normal(size=(count, 3, 5, 6)), rng.normal(size=(*(n or count for n in targets), 5, 6))
    weights = rng.random(count) * (np.arange(count) != 1)
    support = rng.random((5, 6)) < 0.6
    for samples, wanted in [(Spectra(x), y), (x, Spectra(y)), (Spectra(x[::-1])[::-1], Spectra(y))]:
        for options in ({}, {"weights": weights}, {"support": support}):
            assert_close(fastcf.solve_mccf(samples, wanted, **options), fastcf.solve_mccf(x, y, **options))
        assert_close(fastcf.solve_asef(samples, wanted), fastcf.solve_asef(x, y))
        stats, plain = (
            fastcf.SpectralStats().update(*each).decay(0.5).update(*each) for each in [(samples, wanted), (x, y)]
        )
        assert_close(stats.correlate(samples), plain.correlate(x))


def test_float32_spectra_serve_a_float64_problem(rng):
    x, y = rng.normal(size=(5, 3, 5, 6)).astype(np.float32), rng.normal(size=(5, 5, 6))
    h = fastcf.solve_mccf(Spectra(x), y)
    assert h.dtype == np.float64
    assert_close(h, naive.mccf(x, y, 0.01), 1e-4)


@pytest.mark.parametrize("shape", [(2, 5, 6), (3, 7, 1), (1, 40, 33)])
def test_they_are_correlated_circularly(rng, shape):
    x, h = rng.normal(size=(4, *shape)), rng.normal(size=(4, *shape))
    expected = np.array([naive.correlate(each, h, "circular") for each in x])
    assert_close(fastcf.correlate(Spectra(x), Spectra(h), "circular"), expected)
    assert_close(fastcf.correlate(x[0], Spectra(h)[1], "circular"), expected[0, 1])
    assert_close(fastcf.correlate(Spectra(x), Spectra(h), "circular", paired=True), np.einsum("iiyx->iyx", expected))
    small = h[:, :, :3, :2]
    assert_close(
        fastcf.FilterBank(small).correlate(Spectra(x[0]), "circular"), naive.correlate(x[0], small, "circular")
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: Spectra(spoiled(x)), ValueError, "x must be finite"),
        (lambda x: Spectra(1j * x), TypeError, "real numbers"),
        (lambda x: Spectra(x[0, 0]), ValueError, r"pass x\[None\]"),
        (lambda x: Spectra(x)[0, 0], IndexError, "before the last two"),
        (lambda x: Spectra(x)[..., 0], IndexError, "before the last two"),
        (lambda x: fastcf.solve_mccf(Spectra(x), x[0]), ValueError, r"pass x\[None\]"),
        (lambda x: fastcf.correlate(Spectra(x), x), ValueError, "only mode='circular'"),
        (lambda x: fastcf.correlate(x, Spectra(x[:, 1:]), "circular"), ValueError, "at the size of x"),
        (lambda x: fastcf.find_peaks(Spectra(x)), TypeError, "pass the planes"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 4, 6)))


def test_a_part_pickles_alone(rng):
    x = rng.normal(size=(50, 8, 6))
    saved = pickle.dumps(Spectra(x)[7])
    assert len(saved) < 2000
    assert_close(pickle.loads(saved).rfft2(), np.fft.rfft2(x[7]))
