"""Cholesky factors of one Hermitian matrix at each frequency, and solves with them.

Each system reports its smallest ratio of pivot to diagonal entry, which is about the fraction of digits that it
keeps: near 0 it is singular, below 0 indefinite, and NaN means that it held a value that is not finite.
"""

import numpy as np

from fastcf._runtime import BLOCK, Spectra, aligned, run_ranges
from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.blocks import (
    ENTRY,
    block_start,
    get,
    plus_conjugate_product,
    plus_product,
    put,
    row_start,
    scaled,
    scaled_difference,
)
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, Vec, load, splat, store, width


def check_pivots(min_pivot_ratio: np.ndarray, channels: int, what: str) -> None:
    """Raise unless every pivot stands clear of rounding error."""
    valid = min_pivot_ratio > channels * np.finfo(min_pivot_ratio.dtype).eps
    if not valid.all():
        raise np.linalg.LinAlgError(
            f"{what} is not positive definite in {min_pivot_ratio.dtype} ({np.count_nonzero(~valid)} of {valid.size} "
            f"systems, the first at index {valid.argmin()}); raise reg"
        )


def factor(matrices: Spectra, channels: int, reg: float) -> np.ndarray:
    """Factor ``matrices + reg I`` in place, and return the smallest pivot ratio of each lane."""
    ratios = np.empty(len(matrices) * BLOCK, matrices.dtype)
    nanoseconds = 0.01 * matrices.size * channels
    run_ranges(lambda *span: _factor_blocks(matrices, channels, reg, ratios, *span), len(matrices), nanoseconds)
    return ratios


def substitute(factors: Spectra, channels: int, rhs: Spectra) -> None:
    """Overwrite each group of K planes of `rhs` with its solution."""
    run_ranges(lambda *span: _substitute_blocks(factors, channels, rhs, *span), len(rhs), 0.06 * rhs.size * channels)


def solve_sums(sums: Spectra, channels: int, reg: float, out: Spectra) -> np.ndarray:
    """Solve what `accumulate` gathered, ``(A + reg I) out = conj(cross terms)``. Returns as `factor` does."""
    ratios = np.empty(len(sums) * BLOCK)
    if channels == 1:
        _divide_sums(sums, reg, out, ratios)
        return ratios

    def run(start: int, stop: int) -> None:
        work = aligned((sums.shape[1] * ENTRY,), np.float64)
        _solve_sums(sums, channels, reg, work, out, ratios, start, stop)

    run_ranges(run, len(sums), sums.size * (0.3 + 0.01 * channels))
    return ratios


@inlined
def factor_lanes(a: Array, at: int, channels: int, reg: float) -> Vec:
    """Overwrite a triangle with the factor L of a + reg I, keeping 1 / L[j, j] on the diagonal."""
    zero = splat(a, 0)
    one = splat(a, 1)
    min_ratio = one
    nan_flag = zero  # `smaller` drops NaN, so it is carried separately
    for j in range(channels):
        row_j = at + row_start(j)
        squares = zero
        for k in range(0, j * ENTRY, ENTRY):
            z = get(a, row_j + k)
            squares = squares + (z[0] * z[0] + z[1] * z[1])
        diagonal = load(a, row_j + j * ENTRY) + splat(a, reg)
        pivot = diagonal - squares
        min_ratio = vector.smaller(min_ratio, pivot / vector.magnitude(diagonal))
        scale = one / vector.sqrt(pivot)
        nan_flag = nan_flag + (pivot + scale) * zero
        store(a, row_j + j * ENTRY, scale)
        for i in range(j + 1, channels, 2):  # two rows share each load of row j
            upper = at + row_start(i)
            lower = at + row_start(min(i + 1, channels - 1))
            first = second = (zero, zero)
            for k in range(0, j * ENTRY, ENTRY):
                z = get(a, row_j + k)
                first = plus_conjugate_product(first, get(a, upper + k), z)
                second = plus_conjugate_product(second, get(a, lower + k), z)
            first = scaled_difference(get(a, upper + j * ENTRY), first, scale)
            second = scaled_difference(get(a, lower + j * ENTRY), second, scale)
            put(a, upper + j * ENTRY, first)
            put(a, lower + j * ENTRY, second)
    return min_ratio + nan_flag


@inlined
def substitute_lanes(factors: Array, at: int, channels: int, rhs: Array, x: int) -> None:
    """Overwrite the K entries of `rhs` from `x` on with the solution of L L' x = rhs."""
    zero = splat(rhs, 0)
    for i in range(channels):
        row = at + row_start(i)
        known = (zero, zero)
        for k in range(0, i * ENTRY, ENTRY):
            known = plus_product(known, get(factors, row + k), get(rhs, x + k))
        put(rhs, x + i * ENTRY, scaled_difference(get(rhs, x + i * ENTRY), known, load(factors, row + i * ENTRY)))
    for i in range(channels - 1, -1, -1):
        row = at + row_start(i)
        solved = scaled(get(rhs, x + i * ENTRY), load(factors, row + i * ENTRY))
        put(rhs, x + i * ENTRY, solved)
        negated = scaled(solved, splat(rhs, -1))
        for k in range(0, i * ENTRY, ENTRY):
            put(rhs, x + k, plus_conjugate_product(get(rhs, x + k), negated, get(factors, row + k)))


@kernel
def _factor_blocks(a: Array, channels: int, reg: float, ratios: Array, start: int, stop: int) -> None:
    for block in range(start, stop):
        for lane in range(0, BLOCK, width(a)):
            store(ratios, block * BLOCK + lane, factor_lanes(a, block_start(a, block) + lane, channels, reg))


@kernel
def _substitute_blocks(factors: Array, channels: int, rhs: Array, start: int, stop: int) -> None:
    for block in range(start, stop):
        for lane in range(0, BLOCK, width(rhs)):
            for x in range(block_start(rhs, block), block_start(rhs, block + 1), channels * ENTRY):
                substitute_lanes(factors, block_start(factors, block) + lane, channels, rhs, x + lane)


@kernel
def _divide_sums(sums: Array, reg: float, out: Array, ratios: Array) -> None:
    """A system of one equation needs no factor."""
    for block in range(len(sums)):
        for lane in range(0, BLOCK, width(sums)):
            at = block_start(sums, block) + lane
            pivot = load(sums, at) + splat(sums, reg)
            scale = splat(sums, 1) / pivot
            store(ratios, block * BLOCK + lane, vector.magnitude(pivot) * scale)
            for r in range(out.shape[1]):
                real, imag = get(sums, at + (r + 1) * ENTRY)
                put(out, block_start(out, block) + r * ENTRY + lane, scaled((real, imag * splat(sums, -1)), scale))


@kernel
def _solve_sums(
    sums: Array, channels: int, reg: float, work: Array, out: Array, ratios: Array, start: int, stop: int
) -> None:
    # One block at a time is copied to `work` and solved there, so that it stays in cache.
    cross = row_start(channels)
    targets = (len(work) - cross) // (channels * ENTRY)
    for block in range(start, stop):
        for lane in range(0, BLOCK, width(work)):
            for at in range(lane, len(work), ENTRY):
                real, imag = get(sums, block_start(sums, block) + at)
                put(work, at, (real, imag if at < cross else imag * splat(work, -1)))
            store(ratios, block * BLOCK + lane, factor_lanes(work, lane, channels, reg))
            for r in range(targets):
                substitute_lanes(work, lane, channels, work, cross + r * channels * ENTRY + lane)
            for at in range(lane, len(work) - cross, ENTRY):
                put(out, block_start(out, block) + at, get(work, cross + at))
