"""Circulant covariances, which the Fourier transform turns into one K x K system per frequency."""

from contextlib import AbstractContextManager
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import finite_result, frozen, number, numeric, precision
from fastcf.solvers._covariance import as_toeplitz, as_windows, check_symmetric, triangle_planes, wrapped
from fastcf.solvers._kernels.algebra import factor, substitute
from fastcf.solvers._kernels.spectra import frequency_count, round_trips, transformed
from fastcf.solvers.cg import Apply, on_each_row


class FactoredCirculant:
    """The factors of S + reg I, from the triangle of planes of a circulant covariance."""

    def __init__(self, triangle: np.ndarray, channels: int, reg: float) -> None:
        self._channels, self._shape = channels, (triangle.shape[1], triangle.shape[2])
        self._factors = transformed(triangle, self._shape)
        factor(self._factors, frequency_count(self._shape), channels, reg, "the circulant covariance + reg I")

    def solver(self, windows: int) -> AbstractContextManager[Apply]:
        """Gives a function that solves for this many windows of the factors' dtype, flat or not."""
        planes = (windows * self._channels, *self._shape)
        return round_trips(
            planes, self._shape, self._factors.dtype.type, partial(substitute, self._factors, self._channels)
        )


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
    c = wrapped(frozen(g, precision(g)), np.arange(len(g) ** 2), shape, tapered=True)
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
    c, b = numeric("c", c, {4: "(K, K, m, n)"}), as_windows("b", b)
    reg = number("reg", reg)
    if c.shape[0] != c.shape[1]:
        raise ValueError(f"c must have shape (K, K, m, n), got {c.shape}")
    if b.shape[-3:] != c.shape[1:]:
        raise ValueError(f"b must end in the shape {c.shape[1:]} to match c, got {b.shape}")
    dtype, (channels, m, n) = precision(c, b), c.shape[1:]
    # With row and column 0 repeated at the far end, reversing a plane negates its lags.
    check_symmetric("c", np.pad(c.astype(dtype, copy=False), ((0, 0), (0, 0), (0, 1), (0, 1)), "wrap"))
    triangle = c.reshape(-1, m, n)[triangle_planes(channels)].astype(dtype, copy=False)
    sides = b.reshape(-1, c[0].size).astype(dtype, copy=False)
    with FactoredCirculant(triangle, channels, reg).solver(len(sides)) as solve:
        return finite_result(on_each_row(solve, sides), b=b).reshape(b.shape)
