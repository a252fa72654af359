"""A reg or a penalty for each channel, no reg at all, fixed budgets, and extreme data."""

import itertools
import warnings

import naive
import numpy as np
import pytest
from support import TOLERANCE, assert_close, random_covariance

import fastcf
from fastcf import ConstrainedFilter, RunningFilter, SpectralStats, solve_asef, solve_mccf

SOLVERS = {
    "solve_mccf": solve_mccf,
    "a batch": lambda x, y, reg: solve_mccf(np.stack([np.abs(x), x]), y, reg)[1],
    "SpectralStats": lambda x, y, reg: SpectralStats().update(x, y).solve(reg),
    "its responses": lambda x, y, reg: SpectralStats().update(x, y).correlate(x, reg),
    "solve_asef": solve_asef,
    "RunningFilter": lambda x, y, reg: RunningFilter(reg).update(x[0], y).filter(),
}


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("reg", [[0.1, 30, 2], [0, 1, 5], np.reshape([1e-6, 1, 1e6], (3, 1, 1))])
def test_reg_may_differ_by_channel(rng, count, dtype, reg):
    x, y = rng.normal(size=(count, 3, 5, 6)).astype(dtype), rng.normal(size=(count, 2, 5, 6)).astype(dtype)
    expected = naive.mccf(x, y, reg)
    assert_close(solve_mccf(x, y, reg), expected, TOLERANCE[dtype])
    assert_close(SpectralStats().update(x, y).solve(reg), expected, TOLERANCE[dtype])
    options = {"support": rng.random((5, 6)) < 0.7, "penalty": rng.uniform(0, 4, (3, 5, 6))}
    assert_close(solve_mccf(x, y, reg, **options), naive.mccf(x, y, reg, **options), 10 * TOLERANCE[dtype])


def test_asef_takes_a_reg_for_each_channel(rng):
    x, y, reg = rng.normal(size=(4, 3, 5, 6)), rng.normal(size=(5, 6)), [0.1, 30, 2]
    assert_close(solve_asef(x, y, reg), np.mean([naive.mccf(each[None], y, reg) for each in x], axis=0))


@pytest.mark.parametrize("count", [2, 6])
def test_repeated_channels_and_samples_share_by_their_reg(rng, count):
    x, y = rng.normal(size=(1, 1, 5, 6)).repeat(count, 0).repeat(3, 1), rng.normal(size=(5, 6))
    h = solve_mccf(x, y, [1e-11, 2e-11, 4e-11])
    assert_close(h, np.reshape([4, 2, 1], (3, 1, 1)) / 7 * naive.mccf(x[:, :1], y, 0), 1e-7)


@pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1, 16, 12), (4, 1, 64, 48), (1, 3, 16, 12), (2, 3, 9, 7), (5, 2, 16, 12)])
@pytest.mark.parametrize("axes", [(2, 3), 3], ids=["planes", "rows"])
def test_centred_samples_without_reg_are_singular(rng, solve, dtype, shape, axes):
    x = rng.normal(30 if axes == (2, 3) else 0, 1, shape).astype(dtype)
    x -= x.mean(axis=axes, keepdims=True)
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        solve(x, rng.random(shape[2:]).astype(dtype), 0)


@pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
def test_a_mean_that_was_subtracted_in_float32_is_zero_in_float64_too(rng, solve):
    x = rng.random((3, 1, 16, 12), np.float32)
    x -= x.mean(axis=(2, 3), keepdims=True)
    for samples in (x, x.astype(float)):
        with pytest.raises(np.linalg.LinAlgError, match="have a mean of 0; raise reg"):
            solve(samples, rng.random((16, 12)), 0)


def test_one_centred_channel_without_any_weight_is_singular(rng):
    x, y = rng.normal(size=(4, 2, 6, 5)), rng.normal(size=(6, 5))
    x -= x.mean(axis=(2, 3), keepdims=True)
    penalty = np.stack([np.ones((6, 5)), np.zeros((6, 5))])
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        solve_mccf(x, y, 0, penalty=penalty)
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        ConstrainedFilter(penalty[0], 0, penalty).update(x[0], y, steps=50)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_more_steps_than_a_singular_system_needs_do_no_harm(seed, dtype):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(1, 3, 6, 5)).astype(dtype), rng.normal(size=(6, 5)).astype(dtype)
    support = np.arange(6)[:, None] > np.zeros(5)
    least = naive.mccf(x, y, 1e-9, support=support)
    for h in (
        solve_mccf(x, y, 0, support=support, rtol=0, maxiter=150),
        solve_mccf(x, y, 0, support=support),
        ConstrainedFilter(support, 0).update(x[0], y, 200).filter(),
    ):
        assert_close(naive.correlate(x[0], h, "circular"), y, 1e-4)
        assert np.linalg.norm(h) < 2 * np.linalg.norm(least)


def test_a_warning_names_the_caller(rng):
    x, y = rng.normal(size=(3, 1, 2, 6, 5)), rng.normal(size=(6, 5))
    with pytest.warns(fastcf.ConvergenceWarning) as caught:
        solve_mccf(x, y, support=y > 0, maxiter=1)
    assert [each.filename for each in caught] == [__file__] * 3


def test_a_channel_that_is_a_rounded_sum_of_others_is_singular(rng):
    x = rng.normal(size=(9, 3, 8, 6)).astype(np.float32)
    x[:, 2] = x[:, 0] + x[:, 1]
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        solve_mccf(x, x[:, 0], 0)


@pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
@pytest.mark.parametrize("gain", [1e-9, 1, 1e9])
def test_a_faint_frequency_is_not_singular(rng, solve, gain):
    x, y = gain * (1 + 1e-6 * rng.normal(size=(3, 1, 8, 6))), rng.normal(size=(8, 6))
    assert_close(solve(x, y, 0), solve(x, y, 1e-25 * gain**2), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("name", ["support", "penalty"])
def test_constraints_that_leave_centred_samples_singular(rng, dtype, count, name):
    x, y = rng.normal(3, 1, (count, 1, 16, 12)).astype(dtype), rng.random((16, 12)).astype(dtype)
    x -= x.mean(axis=(2, 3), keepdims=True)
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        solve_mccf(x, y, 0, **{name: np.full((16, 12), name == "support")})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(6))
def test_a_circulant_covariance_of_centred_planes_is_singular(dtype, seed):
    x = np.random.default_rng(seed).normal(size=(9, 8, 6))
    c = np.fft.ifft2(np.mean(np.abs(np.fft.fft2(x - x.mean(axis=(1, 2), keepdims=True))) ** 2, axis=0)).real
    with pytest.raises(np.linalg.LinAlgError, match="raise reg"):
        fastcf.solve_circulant(c[None, None].astype(dtype), x[:1].astype(dtype), 0)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_poor_start_costs_no_accuracy(seed, dtype):
    rng = np.random.default_rng(seed)
    x, y = (20 * rng.random((1, 4, 7, 6))).astype(dtype), rng.random((7, 6)).astype(dtype)
    support = np.pad(np.ones((5, 4), bool), 1)
    expected = naive.mccf(x, y, 0.01, support=support)
    h = solve_mccf(x, y, support=support, x0=rng.normal(size=(4, 7, 6)))
    assert np.linalg.norm(h - expected) < (1e-3 if dtype is np.float32 else 1e-8) * np.linalg.norm(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fixed_budget_is_spent_in_silence_and_reported(rng, dtype):
    x, y = rng.normal(size=(1, 3, 9, 8)).astype(dtype), rng.normal(size=(9, 8)).astype(dtype)
    support, reports = np.pad(np.ones((5, 4), bool), 2), []
    h = SpectralStats().update(x, y).solve(1.0, support=support, rtol=0, maxiter=4, report=reports.append)
    (result,) = reports
    assert result.x is h and (result.iterations, result.converged) == (4, False)

    def moment(target):
        return support * np.array([naive.correlate(plane[None], target[None], "circular") for plane in x[0]])

    residual = moment(y - naive.correlate(x[0], h, "circular")) - h
    assert_close(result.residuals[-1], np.linalg.norm(residual) / np.linalg.norm(moment(y)), 1e-4)
    assert fastcf.solve_toeplitz(random_covariance(rng, 3, 9, 8), x[0], rtol=0, maxiter=3).iterations == 3


@pytest.mark.parametrize(("dtype", "exponents"), [(np.float32, (-40, -25, 0, 17, 29)), (float, (-310, -160, 0, 99))])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_extreme_data_gives_finite_values_or_our_own_error(rng, dtype, exponents, count):
    support, g = np.pad(np.ones((3, 4), bool), 1), random_covariance(rng, 3, 5, 6)
    calls = SOLVERS | {
        "support": lambda x, y, reg: solve_mccf(x, y, reg, support=support, x0=x[0]),
        "penalty": lambda x, y, reg: solve_mccf(x, y, [reg, 0, 1e8 * reg], penalty=1e11 * support),
        "ADMM": lambda x, y, reg: ConstrainedFilter(support, reg).update(x[0], y, 12).correlate(x),
        "Toeplitz": lambda x, y, reg: fastcf.solve_toeplitz((g * np.abs(y).max()).astype(dtype), x, reg).x,
        "PCG": lambda x, y, reg: fastcf.solve_toeplitz((g * np.abs(y).max()).astype(dtype), x, reg, "pcg").x,
    }
    finite = 0
    for name, a, b, reg in itertools.product(calls, exponents, exponents, (0, 1e-300, 0.01, 1e300)):
        x, y = (rng.random((count, 3, 5, 6)) * 10.0**a).astype(dtype), (rng.random((5, 6)) * 10.0**b).astype(dtype)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", fastcf.ConvergenceWarning)
            try:
                assert np.isfinite(calls[name](x, y, reg)).all(), (name, a, b, reg)
                finite += 1
            except (ValueError, np.linalg.LinAlgError) as error:
                assert "rescale" in str(error) or "raise reg" in str(error), (name, a, b, reg, error)
    assert finite > len(calls) * len(exponents) ** 2


@pytest.mark.parametrize(
    "call",
    [
        lambda ones: fastcf.correlate(ones(31, 20000, 20000), ones(31, 3, 3)),
        lambda ones: fastcf.find_peaks(ones(31, 20000, 20000)),
        lambda ones: fastcf.Spectra(ones(31, 20000, 20000)),
        lambda ones: solve_mccf(ones(10**7, 1, 31, 9, 9), ones(9, 9)),
        lambda ones: fastcf.correlate(ones(10**8, 9, 9), ones(10**8, 2, 2), paired=True),
        lambda ones: fastcf.solve_toeplitz(ones(1, 1, 9, 9), ones(10**9, 1, 5, 5)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_the_size_limit_comes_before_any_copy(call, dtype):
    with pytest.raises(ValueError, match="GiB"):
        call(lambda *shape: np.broadcast_to(dtype(1), shape))
