"""Circulant covariances, which the Fourier transform turns into one K x K system per frequency."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    Job,
    Operand,
    check_values,
    compiled,
    finite_result,
    frozen,
    number,
    numeric,
    precision,
    transpose_advice,
)
from fastcf.solvers._cg import mapped, round_trip
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers.stationary.covariance import as_toeplitz, as_windows, check_symmetric, triangle_planes, wrap
from fastcf.spectral import (
    BLOCK,
    LIMITS,
    Shape,
    Spectra,
    fft,
    fft_of,
    frequency_count,
    new_spectra,
    transform_time,
    whole,
)


def circulant_factors(lags: np.ndarray, shape: Shape, channels: int, reg: float) -> Spectra:
    """Of S + reg I, from the triangle of planes of a circulant S, or from the g that S is to be nearest to."""
    factors = new_spectra(shape, triangle_size(channels), lags.dtype)
    ratios = np.empty((len(factors), BLOCK), lags.dtype)
    if not _factor(lags, shape, channels, reg, factors, ratios):
        check_values("c", lags, LIMITS[lags.dtype.type])
    cholesky.check_pivots(ratios.ravel()[: frequency_count(shape)], channels, "the circulant covariance + reg I")
    return factors


@compiled
def _factor(
    job: Job, lags: Operand, shape: Shape, channels: int, reg: Operand, factors: Operand, ratios: Operand
) -> None:
    job.expect(factors.shape[1] * transform_time(shape) + 0.01 * factors.size * channels)
    if len(lags.shape) == 3:
        fft(job, whole(lags), shape, factors)
    else:
        fft_of(job, partial(wrap, job, lags, True), job.operand(triangle_planes(channels)), shape, shape, factors)
    cholesky.factor(job, factors, reg, np.ones(channels), factors, ratios)


def solve_factored(job: Job, factors: Operand, shape: Shape, channels: int, b: Operand, x: Operand) -> None:
    """For (R * K, m * n) vectors."""
    job.expect(len(b) * (2 * transform_time(shape) + 0.1 * factors.size / channels))
    round_trip(job, shape, shape, partial(cholesky.substitute, job, factors, channels), b, x)


solve_with_factors = compiled(solve_factored)


@compiled
def _wrap_all(job: Job, g: Operand, c: Operand) -> None:
    job.expect(0.2 * g.size)
    with job.shared(c) as planes:
        wrap(job, g, True, job.operand(np.arange(len(c), dtype=np.intp))[planes], c[planes])


def toeplitz_to_circulant(g: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    """Return the circulant covariance nearest to the Toeplitz covariance of one window size.

    Parameters
    ----------
    g : array, (K, K, 2M-1, 2N-1)
        From `StationaryStats.covariance`.
    shape : (m, n)
        The window, at most (M, N).

    Returns
    -------
    c : array, (K, K, m, n)
        Lag (dy, dx) is added at (dy mod m, dx mod n) with weight (1 - abs(dy)/m) (1 - abs(dx)/n).
    """
    g, shape = as_toeplitz(g, shape)
    c = np.empty((len(g) ** 2, *shape), precision(g))
    _wrap_all(frozen(g, c.dtype), c)
    return finite_result(c, g=g).reshape(len(g), len(g), *shape)


def solve_circulant(c: ArrayLike, b: ArrayLike, reg: float = 0.01) -> np.ndarray:
    """Solve ``(S + reg I) x = b``, where ``S[(p, u), (q, v)] = c[p, q, (v - u) mod (m, n)]``.

    Parameters
    ----------
    c : array, (K, K, m, n)
    b : array, (K, m, n) or (R, K, m, n)
        All R share one factorisation.
    reg : float

    Returns
    -------
    array shaped like `b`
    """
    c = numeric("c", c, {4: "(K, K, m, n)"})
    if c.shape[0] != c.shape[1]:
        raise ValueError(f"c must have shape (K, K, m, n), got {c.shape}")
    channels, m, n = c.shape[1:]
    b = as_windows("b", b, channels)
    if b.shape[-2:] != (m, n):
        advice = transpose_advice("b", b.shape, c.shape[1:])
        raise ValueError(f"b must end in the shape {c.shape[1:]} to match c, got {b.shape}{advice}")
    reg = number("reg", reg)
    dtype = precision(c, b)
    # With row and column 0 repeated at the far end, reversing a plane negates its lags.
    periodic = np.pad(frozen(c, dtype), ((0, 0), (0, 0), (0, 1), (0, 1)), "wrap")
    check_symmetric("c", periodic, c[:, :, 0, 0].diagonal())
    triangle = frozen(c.reshape(-1, m, n)[triangle_planes(channels)], dtype)
    factors = circulant_factors(triangle, (m, n), channels, reg)
    return mapped(solve_with_factors, (factors, (m, n), channels), "b", frozen(b, dtype).reshape(-1, m * n)).reshape(
        b.shape
    )
