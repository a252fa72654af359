"""Many small Hermitian systems at once."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    aligned,
    cached_property,
    ceil_div,
    check_finite,
    check_memory,
    finite_result,
    frozen,
    number,
    numeric,
    precision,
)
from fastcf._runtime.jobs import Data, Job, compiled
from fastcf.solvers._kernels.blocks import ENTRY, triangle_size
from fastcf.solvers._kernels.cholesky import check_pivots
from fastcf.solvers._kernels.systems import factor_systems, substitute_systems
from fastcf.spectral import BLOCK

_CACHED_BYTES = 16 << 10  # of factors that are used at once
_LEAST_FLOAT32_PIVOT = 2e-3  # a pivot ratio below this has lost about three of float32's seven digits
_MATRICES = dict.fromkeys(range(2, 65), "(..., K, K)")  # NumPy allows 64 axes


def solve_hermitian(a: ArrayLike, b: ArrayLike, reg: float = 0.0) -> np.ndarray:
    """Solve ``(a[d] + reg I) x[d] = b[d]`` for every index d of the leading axes, by Cholesky factorisation.

    Parameters
    ----------
    a : array, (..., K, K)
        Positive definite matrices, complex or real, or a single one. Only the lower triangle is read.
    b : array, (..., K) or (..., K, R)
        Right-hand sides, with the leading axes of `a`; all R share one factorisation.
    reg : float
        Added to each diagonal.

    Returns
    -------
    array shaped like `b`
        Single precision if both inputs are, though nearly singular systems are then solved in double.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a system is not positive definite.
    """
    a = _as_matrices(a)
    b = _as_rhs(b, a.shape)
    reg = number("reg", reg)
    real = precision(a, b)
    x, ratios = _solve(a, b, reg, real)
    if not ratios.min() > _LEAST_FLOAT32_PIVOT:
        if real is np.float32:
            inexact = ~(ratios > _LEAST_FLOAT32_PIVOT)
            ratios = ratios.astype(np.float64)
            with np.errstate(over="ignore"):
                x[inexact], ratios[inexact] = _solve(a[inexact], b[inexact], reg, np.float64)
        _check_definite(a, ratios)
    return _as_result(x, a, b)


def factor_hermitian(a: ArrayLike, reg: float = 0.0) -> HermitianFactors:
    """Factor ``a[d] + reg I`` for every index d of the leading axes, to solve with later.

    Parameters
    ----------
    a : array, (..., K, K)
        As for `solve_hermitian`. It is copied.
    reg : float

    Returns
    -------
    HermitianFactors
        Its ``solve(b)`` gives what ``solve_hermitian(a, b, reg)`` does.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a system is not positive definite.
    """
    return HermitianFactors(_as_matrices(a), number("reg", reg))


class HermitianFactors:
    """The Cholesky factors that `factor_hermitian` returns."""

    def __init__(self, a: np.ndarray, reg: float) -> None:
        self._factors, ratios = _factor(a, reg, precision(a))
        if self._factors.dtype == np.float32 and not ratios.min() > _LEAST_FLOAT32_PIVOT:
            self._factors, ratios = _factor(a, reg, np.float64)
        _check_definite(a, ratios)
        self._a = a.copy()  # only now, since factoring checks the size
        self._reg = reg

    def solve(self, b: ArrayLike) -> np.ndarray:
        """Return the solutions for right-hand sides `b`, (..., K) or (..., K, R), in an array of that shape."""
        b = _as_rhs(b, self._a.shape)
        real = precision(self._a, b)
        factors = self._factors if real is np.float32 else self._float64_factors
        rhs = _as_reals(b, self._a.shape, factors.dtype.type)
        x = np.empty_like(rhs)
        _factor_and_solve(rhs.shape[:2], None, factors, (rhs, x))
        with np.errstate(over="ignore"):
            return _as_result(x.astype(real, copy=False), self._a, b)

    @cached_property
    def _float64_factors(self) -> np.ndarray:
        return self._factors if self._factors.dtype == np.float64 else _factor(self._a, self._reg, np.float64)[0]

    def __repr__(self) -> str:
        systems, channels = math.prod(self._a.shape[:-2]), self._a.shape[-1]
        return f"HermitianFactors({systems} systems of {channels}x{channels}, {self._a.dtype}, reg={self._reg:g})"


def _as_matrices(a: ArrayLike) -> np.ndarray:
    a = numeric("a", a, _MATRICES, complex_ok=True)
    if a.shape[-2] != a.shape[-1]:
        advice = f"; if K comes first, pass a.transpose{(*range(2, a.ndim), 0, 1)}" if len(a) == a.shape[1] else ""
        raise ValueError(f"a must hold square matrices, (..., K, K), got {a.shape}{advice}")
    return a


def _as_rhs(b: ArrayLike, a_shape: tuple[int, ...]) -> np.ndarray:
    start = a_shape[:-1]
    b = numeric("b", b, {len(start): "(..., K)", len(a_shape): "(..., K, R), led by the axes of a"}, complex_ok=True)
    if b.shape[: len(start)] != start:
        advice = "; if its axes are in another order, pass b.T" if b.T.shape[: len(start)] == start else ""
        raise ValueError(f"b must start with the shape {start} to match a, got {b.shape}{advice}")
    return b


def _as_reals(array: np.ndarray, a_shape: tuple[int, ...], real: type) -> np.ndarray:
    """(systems, K, 2 * columns): each entry's real and imaginary part."""
    return (
        frozen(array, np.result_type(real, np.complex64)).reshape(math.prod(a_shape[:-2]), a_shape[-1], -1).view(real)
    )


def _as_result(x: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = finite_result(x, b=b).view(np.result_type(x, np.complex64)).reshape(b.shape)
    return x if "c" in (a.dtype.kind, b.dtype.kind) else x.real.copy()


def _check_definite(a: np.ndarray, ratios: np.ndarray) -> None:
    check_finite("a", np.tril(a[np.isnan(ratios)]))
    check_pivots(ratios.ravel(), a.shape[-1], "a + reg I")


def _factor(a: np.ndarray, reg: float, real: type) -> tuple[np.ndarray, np.ndarray]:
    """The factors, and each system's smallest pivot ratio."""
    count, channels = math.prod(a.shape[:-2]), a.shape[-1]
    shape = (ceil_div(count, BLOCK), triangle_size(channels), 2, BLOCK)
    check_memory("the factors", 8 * math.prod(shape))
    factors, ratios = aligned(shape, real), aligned((shape[0] * BLOCK,), real)
    _factor_and_solve((count, channels), (_as_reals(a, a.shape, real), reg, ratios), factors, None)
    return factors, ratios[:count].reshape(a.shape[:-2])


def _solve(a: np.ndarray, b: np.ndarray, reg: float, real: type) -> tuple[np.ndarray, np.ndarray]:
    """The solutions, (..., K, 2 * columns), and each system's smallest pivot ratio."""
    rhs = _as_reals(b, a.shape, real)
    x = np.empty_like(rhs)
    ratios: np.ndarray = np.empty(len(x) + BLOCK, real)
    _factor_and_solve(x.shape[:2], (_as_reals(a, a.shape, real), reg, ratios), None, (rhs, x))
    return x.reshape(*a.shape[:-1], -1), ratios[: len(x)].reshape(a.shape[:-2])


@compiled
def _factor_and_solve(job: Job, shape: tuple[int, ...], to_factor: Data, kept: Data, to_solve: Data) -> None:
    """Either step may be None. Factors that are not `kept` never leave the cache."""
    count, channels = shape
    dtype = (to_factor or to_solve)[0].dtype
    step = ceil_div(_CACHED_BYTES, triangle_size(channels) * ENTRY * dtype.itemsize)
    with job.shared(ceil_div(count, BLOCK), 0.3 * count * channels**2, step) as blocks:
        systems = blocks.times(BLOCK)
        factors = kept[blocks] if kept else job.scratch((step, triangle_size(channels), 2, BLOCK), dtype)
        if to_factor:
            a, reg, ratios = to_factor
            job.call(factor_systems, a[systems], reg, np.ones(channels), factors, ratios[systems])
        if to_solve:
            b, x = to_solve
            job.call(substitute_systems, factors, b[systems], job.scratch((1, channels, 2, BLOCK), dtype), x[systems])
