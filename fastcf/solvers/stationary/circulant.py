"""Circulant covariances, which the Fourier transform turns into one K x K system per frequency."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import finite_result, frozen, number, numeric, precision, transpose_advice
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._cg import round_trip
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.blocks import diagonal_planes
from fastcf.solvers.stationary.covariance import as_toeplitz, as_windows, check_symmetric, triangle_planes, wrap
from fastcf.spectral import Blocks, Shape, frequency_count, spectra_of


class FactoredCirculant(NamedTuple):
    """The factors of S + reg I, for a circulant covariance S."""

    channels: int
    shape: Shape
    factors: Data

    @classmethod
    def of(cls, triangle: Blocks, channels: int, shape: Shape, reg: float) -> FactoredCirculant:
        """The spectra of the triangle of planes are overwritten."""
        what, count = "the circulant covariance + reg I", frequency_count(shape)
        return cls(channels, shape, cholesky.factors_of(triangle, channels, reg, triangle, what, count))

    def solve(self, job: Job, b: Operand, x: Operand) -> None:
        round_trip(job, self.channels, self.shape, self.shape, self._substitute, b, x)

    def _substitute(self, job: Job, spectra: Operand) -> None:
        cholesky.substitute(job, self.factors, self.channels, spectra)


def apply(method: Callable, system: tuple, name: str, vectors: np.ndarray) -> np.ndarray:
    """Run one of a system's methods on contiguous (R, K, cells) vectors, which an error calls `name`."""
    out = np.empty_like(vectors)
    if not _apply(method, system, *(each.reshape(-1, vectors.shape[2]) for each in (vectors, out))):
        out[...] = np.inf
    return finite_result(out, **{name: vectors})


_apply = compiled(lambda job, method, system, x, out: method(system, job, x, out))


@compiled
def _wrap_all(job: Job, g: Operand, c: Operand) -> None:
    with job.shared(c, 0.2 * g.size) as planes:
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
    system = FactoredCirculant.of(spectra_of("c", triangle, (m, n), dtype), channels, (m, n), reg)
    if not reg:  # each pivot was judged at its own frequency, but rounding errors come from all of them
        pivots = system.factors[:, diagonal_planes(channels), 0].max(axis=(0, 2)).astype(np.float64) ** -2
        if (pivots < np.finfo(dtype).eps * np.abs(c.diagonal()).sum(axis=(0, 1), dtype=np.float64)).any():
            raise np.linalg.LinAlgError("the circulant covariance is not positive definite; raise reg")
    return apply(FactoredCirculant.solve, system, "b", frozen(b, dtype).reshape(-1, channels, m * n)).reshape(b.shape)
