"""Many small Hermitian systems at once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import LANES, aligned, check_finite, finite_result, frozen, number, numeric, precision, run_ranges
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.algebra import check_health, factor_blocks, substitute_blocks, triangle_size
from fastcf.solvers._kernels.spectra import ENTRY
from fastcf.solvers._kernels.vector import inlined, kernel

_SHAKY = 2e-3  # a pivot this far below its diagonal entry has lost about three of float32's seven digits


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
    a = numeric("a", a, {3: "(D, K, K)"}, complex_ok=True)
    b = numeric("b", b, {2: "(D, K)", 3: "(D, K, R)"}, complex_ok=True)
    reg = number("reg", reg)
    if a.shape[1] != a.shape[2]:
        raise ValueError(f"a must hold square matrices, (D, K, K), got {a.shape}")
    if b.shape[:2] != a.shape[:2]:
        raise ValueError(f"b must start with the shape {a.shape[:2]} to match a, got {b.shape}")
    real, columns = precision(a, b), b.reshape(*a.shape[:2], -1)
    x, health = _solve(a, columns, reg, real)
    if not health.min() > _SHAKY:
        if real is np.float32:
            shaky, health = ~(health > _SHAKY), health.astype(np.float64)
            with np.errstate(over="ignore"):
                x[shaky], health[shaky] = _solve(a[shaky], columns[shaky], reg, np.float64)
        check_finite("a", np.tril(a[np.isnan(health)]))
        check_health(health, a.shape[1], "a + reg I")
    x = finite_result(x, b=b).reshape(b.shape)
    return x if "c" in (a.dtype.kind, b.dtype.kind) else x.real.copy()


def _solve(a: np.ndarray, b: np.ndarray, reg: float, real: type[np.floating]) -> tuple[np.ndarray, np.ndarray]:
    systems, channels, sides = b.shape
    complex_type, blocks = np.result_type(real, np.complex64), -(-systems // LANES)
    a_parts, b_parts = (frozen(array, complex_type).view(real) for array in (a, b))
    x, health = np.empty(b.shape, complex_type), np.empty(blocks * LANES, real)

    def run(start: int, stop: int) -> None:
        matrix = aligned((1, triangle_size(channels), 2, LANES), real)
        vectors = aligned((1, sides * channels, 2, LANES), real)
        _solve_blocks(a_parts, b_parts, reg, matrix, vectors, x.view(real), health, start, stop)

    run_ranges(run, blocks, systems * channels**2 * (0.3 + 0.012 * channels + 0.1 * sides))
    return x, health[:systems]


@inlined
def _gather(source: Any, first: int, spacing: int, last_lane: int, block: Any, at: int) -> None:
    """Fill one plane of a block with a complex entry of 16 systems. Spare lanes repeat the last system."""
    lanes = v.width(block)
    for lane in range(0, LANES, lanes):
        low = v.load_pairs(source, first, spacing, lane, last_lane)
        high = v.load_pairs(source, first, spacing, lane + lanes // 2, last_lane)
        v.store(block, at + lane, v.evens(low, high))
        v.store(block, at + LANES + lane, v.odds(low, high))


@kernel
def _solve_blocks(
    a: Any, b: Any, reg: float, matrix: Any, vectors: Any, x: Any, health: Any, start: int, stop: int
) -> None:
    # One block at a time is transposed into lanes, solved and transposed back, so that it stays in cache.
    systems, channels, sides = b.shape[0], b.shape[1], b.shape[2] // 2
    a_size, b_size = 2 * channels * channels, 2 * channels * sides
    for block in range(start, stop):
        first, at = block * LANES, 0
        last_lane = min(LANES, systems - first) - 1
        for i in range(channels):
            for j in range(i + 1):
                _gather(a, first * a_size + 2 * (i * channels + j), a_size, last_lane, matrix, at)
                at += ENTRY
            for r in range(sides):
                _gather(b, first * b_size + 2 * (i * sides + r), b_size, last_lane, vectors, (r * channels + i) * ENTRY)
        factor_blocks(matrix, channels, reg, health[first:], np.intp(0), np.intp(1))
        substitute_blocks(matrix, channels, vectors, np.intp(0), np.intp(1))
        for lane in range(last_lane + 1):
            for r in range(sides):
                for i in range(channels):
                    x[first + lane, i, 2 * r] = vectors[0, r * channels + i, 0, lane]
                    x[first + lane, i, 2 * r + 1] = vectors[0, r * channels + i, 1, lane]
