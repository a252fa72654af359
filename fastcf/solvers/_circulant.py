"""Circulant covariances, which the Fourier transform turns into one K x K system per frequency."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    finite_result,
    frequency_count,
    frozen,
    number,
    numeric,
    precision,
    spectra_of,
    transpose_advice,
)
from fastcf.solvers._cg import LinearMap
from fastcf.solvers._covariance import as_toeplitz, as_windows, check_symmetric, triangle_planes, wrapped
from fastcf.solvers._kernels.cholesky import check_pivots, factor, substitute
from fastcf.solvers._round_trip import round_trip


class FactoredCirculant:
    """The factors of S + reg I, from the triangle of planes of a circulant covariance."""

    def __init__(self, triangle: np.ndarray, channels: int, reg: float) -> None:
        self._channels = channels
        self._shape = (triangle.shape[1], triangle.shape[2])
        self._factors = spectra_of(triangle, self._shape)
        ratios = factor(self._factors, channels, reg)
        check_pivots(ratios[: frequency_count(self._shape)], channels, "the circulant covariance + reg I")

    def solver(self, windows: int) -> AbstractContextManager[LinearMap]:
        """Gives a function that solves for this many windows of the factors' dtype, flat or not."""
        planes = (windows * self._channels, *self._shape)
        operate = partial(substitute, self._factors, self._channels)
        return round_trip(planes, self._shape, self._factors.dtype.type, operate)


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
    c = wrapped(frozen(g, precision(g)), np.arange(len(g) ** 2, dtype=np.intp), shape, tapered=True)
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
    with FactoredCirculant(triangle, channels, reg).solver(b.size // c[0].size) as solve:
        return finite_result(solve(frozen(b, dtype)), b=b)
