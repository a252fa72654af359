"""Many small Hermitian systems at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    BLOCK,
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
    run_ranges,
)
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.cholesky import check_pivots
from fastcf.solvers._kernels.systems import factor_systems, solve_systems, substitute_systems

_LEAST_FLOAT32_PIVOT = 2e-3  # a pivot ratio below this has lost about three of float32's seven digits


def solve_hermitian(a: ArrayLike, b: ArrayLike, reg: float = 0.0) -> np.ndarray:
    """Solve ``(a[d] + reg I) x[d] = b[d]`` for every d, by Cholesky factorisation.

    Parameters
    ----------
    a : array, (D, K, K)
        Positive definite matrices, complex or real. Only the lower triangle is read.
    b : array, (D, K) or (D, K, R)
        Right-hand sides; all R share one factorisation.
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
    """Factor ``a[d] + reg I`` for every d, to solve with later.

    Parameters
    ----------
    a : array, (D, K, K)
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
        self._a = a.copy()
        self._reg = reg
        self._factors, ratios = _factor(a, reg, precision(a))
        if self._factors.dtype == np.float32 and not ratios.min() > _LEAST_FLOAT32_PIVOT:
            self._factors, ratios = _factor(a, reg, np.float64)
        _check_definite(a, ratios)

    def solve(self, b: ArrayLike) -> np.ndarray:
        """Return the solutions for right-hand sides `b`, (D, K) or (D, K, R), in an array of that shape."""
        b = _as_rhs(b, self._a.shape)
        real = precision(self._a, b)
        factors = self._factors if real is np.float32 else self._float64_factors
        rhs = _as_reals(b, factors.dtype.type)
        x = np.empty_like(rhs)

        def run(start: int, stop: int) -> None:
            substitute_systems(factors, rhs, _new_block(b.shape[1], factors.dtype.type), x, start, stop)

        run_ranges(run, len(factors), 0.3 * b.size * b.shape[1])
        with np.errstate(over="ignore"):
            return _as_result(x.astype(real, copy=False), self._a, b)

    @cached_property
    def _float64_factors(self) -> np.ndarray:
        return self._factors if self._factors.dtype == np.float64 else _factor(self._a, self._reg, np.float64)[0]

    def __repr__(self) -> str:
        systems, channels, _ = self._a.shape
        return f"HermitianFactors({systems} systems of {channels}x{channels}, {self._a.dtype}, reg={self._reg:g})"


def _as_matrices(a: ArrayLike) -> np.ndarray:
    a = numeric("a", a, {3: "(D, K, K)"}, complex_ok=True)
    if a.shape[1] != a.shape[2]:
        advice = "; if the systems are along the last axis, pass a.transpose(2, 0, 1)" if len(a) == a.shape[1] else ""
        raise ValueError(f"a must hold square matrices, (D, K, K), got {a.shape}{advice}")
    return a


def _as_rhs(b: ArrayLike, a_shape: tuple[int, ...]) -> np.ndarray:
    b = numeric("b", b, {2: "(D, K)", 3: "(D, K, R)"}, complex_ok=True)
    if b.shape[:2] != a_shape[:2]:
        advice = "; if its axes are in another order, pass b.T" if b.T.shape[:2] == a_shape[:2] else ""
        raise ValueError(f"b must start with the shape {a_shape[:2]} to match a, got {b.shape}{advice}")
    return b


def _as_reals(array: np.ndarray, real: type) -> np.ndarray:
    """(D, K, 2 * columns): each entry's real and imaginary part."""
    return frozen(array, np.result_type(real, np.complex64)).reshape(*array.shape[:2], -1).view(real)


def _as_result(x: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = finite_result(x, b=b).view(np.result_type(x, np.complex64)).reshape(b.shape)
    return x if "c" in (a.dtype.kind, b.dtype.kind) else x.real.copy()


def _new_block(planes: int, real: type) -> np.ndarray:
    return aligned((1, planes, 2, BLOCK), real)


def _check_definite(a: np.ndarray, ratios: np.ndarray) -> None:
    check_finite("a", np.tril(a[np.isnan(ratios)]))
    check_pivots(ratios, a.shape[1], "a + reg I")


def _factor_time(a: np.ndarray) -> float:
    return a.size * (0.3 + 0.012 * a.shape[1])


def _factor(a: np.ndarray, reg: float, real: type) -> tuple[np.ndarray, np.ndarray]:
    """The factors, and each system's smallest pivot ratio."""
    blocks = ceil_div(len(a), BLOCK)
    planes = triangle_size(a.shape[1])
    check_memory("the factors", 16 * BLOCK * blocks * planes)
    factors = aligned((blocks, planes, 2, BLOCK), real)
    ratios: np.ndarray = np.empty(blocks * BLOCK, real)
    matrices = _as_reals(a, real)
    run_ranges(lambda *span: factor_systems(matrices, reg, factors, ratios, *span), blocks, _factor_time(a))
    return factors, ratios[: len(a)]


def _solve(a: np.ndarray, b: np.ndarray, reg: float, real: type) -> tuple[np.ndarray, np.ndarray]:
    """The solutions as `_as_reals` lays them out, and each system's smallest pivot ratio."""
    blocks = ceil_div(len(a), BLOCK)
    matrices = _as_reals(a, real)
    rhs = _as_reals(b, real)
    x = np.empty_like(rhs)
    ratios: np.ndarray = np.empty(blocks * BLOCK, real)

    def run(start: int, stop: int) -> None:
        factors = _new_block(triangle_size(a.shape[1]), real)
        solve_systems(matrices, rhs, reg, factors, _new_block(b.shape[1], real), x, ratios, start, stop)

    run_ranges(run, blocks, _factor_time(a) + 0.1 * b.size * b.shape[1])
    return x, ratios[: len(a)]
