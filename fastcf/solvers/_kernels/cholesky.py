"""Cholesky factors of one Hermitian matrix at each frequency, and solves with them.

Each system reports its smallest ratio of pivot to diagonal entry, which is about the fraction of digits that it
keeps: near 0 it is singular, below 0 indefinite, and NaN means that it held a value that is not finite.
"""

import numpy as np

from fastcf._runtime.jobs import GO_ON, REFUSE, Data, Job, Operand, compiled
from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.blocks import (
    ENTRY,
    block_start,
    get,
    get_as,
    plus_conjugate_product,
    plus_product,
    put,
    row_start,
    scaled,
    scaled_difference,
    triangle_size,
)
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, Vec, load, splat, store, width
from fastcf.spectral import BLOCK, Blocks


def check_pivots(min_pivot_ratio: np.ndarray, channels: int, what: str) -> None:
    """Raise unless every pivot stands clear of rounding error."""
    valid = min_pivot_ratio > channels * np.finfo(min_pivot_ratio.dtype).eps
    if not valid.all():
        raise np.linalg.LinAlgError(
            f"{what} is not positive definite in {min_pivot_ratio.dtype} ({np.count_nonzero(~valid)} of {valid.size} "
            f"systems, the first at index {valid.argmin()}); raise reg"
        )


def solve(job: Job, a: Operand, reg: Data, weights: Data, b: Operand, sign: float, out: Operand, ratios: Data) -> None:
    """Solve ``(a + diag(reg / weights)) out = b`` for each group of K planes, in the precision of `a`.

    With a `sign` of -1, `b` is conjugated. If it has no planes, `out` gets the factors. `ratios` is (blocks, BLOCK).
    """
    channels = len(weights)
    with job.shared(a, len(a) * channels * (6 + channels * (0.2 * channels + 1) + 1.2 * b.shape[1])) as blocks:
        operands = (a[blocks], reg, weights, b[blocks], sign, out[blocks], ratios[blocks])
        if channels == 1 and b.shape[1]:
            job.call(_divide, *operands)
        else:
            job.call(_solve_blocks, *operands, job.scratch(((triangle_size(channels) + b.shape[1]) * ENTRY,), a.dtype))


def factors_of(a: Blocks, channels: int, reg: float, out: Blocks, what: str, count: int | None = None) -> Blocks:
    """Fill `out`, which may be `a`, with the factors of ``a + reg I``. An error is about the first `count` systems."""
    ratios = np.empty((len(a), BLOCK), a.dtype)
    _factor(a, channels, reg, out, ratios)
    check_pivots(ratios.ravel()[:count], channels, what)
    return out


@compiled
def _factor(job: Job, a: Operand, channels: int, reg: Operand, out: Operand, ratios: Operand) -> None:
    solve(job, a, reg, np.ones(channels), a[:, :0], 1.0, out, ratios)


def substitute(job: Job, factors: Operand, channels: int, rhs: Operand) -> None:
    """Overwrite each group of K planes of `rhs` with its solution."""
    with job.shared(factors, 0.06 * rhs.size * channels) as blocks:
        job.call(_substitute_blocks, factors[blocks], channels, rhs[blocks])


@inlined
def factor_lanes(a: Array, at: int, reg: float, weights: Array) -> Vec:
    """Overwrite a triangle with the factor L of a + diag(reg / weights), keeping 1 / L[j, j] on the diagonal."""
    channels = len(weights)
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
        diagonal = load(a, row_j + j * ENTRY) + splat(a, reg / weights[j])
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
def require_pivots(ratios: Array, least: float) -> int:
    """Refuse unless every ratio is above `least`."""
    are_above = True
    for block in range(len(ratios)):
        for lane in range(BLOCK):
            are_above &= ratios[block, lane] > least
    return GO_ON if are_above else REFUSE


@kernel
def _substitute_blocks(factors: Array, channels: int, rhs: Array) -> None:
    for block in range(len(factors)):
        for lane in range(0, BLOCK, width(rhs)):
            for first in range(0, rhs.shape[1], channels):
                x = block_start(rhs, block) + first * ENTRY + lane
                substitute_lanes(factors, block_start(factors, block) + lane, channels, rhs, x)


@kernel
def _divide(a: Array, reg: float, weights: Array, b: Array, sign: float, out: Array, ratios: Array) -> None:
    """A system of one equation needs no factor."""
    for block in range(len(ratios)):
        for lane in range(0, BLOCK, width(a)):
            pivot = load(a, block_start(a, block) + lane) + splat(a, reg / weights[0])
            scale = splat(a, 1) / pivot
            store(ratios, block * BLOCK + lane, vector.magnitude(pivot) * scale)
            for at in range(lane, b.shape[1] * ENTRY, ENTRY):
                real, imag = get_as(b, block_start(b, block) + at, a)
                put(out, block_start(out, block) + at, scaled((real, imag * splat(a, sign)), scale))


@kernel
def _solve_blocks(
    a: Array, reg: float, weights: Array, b: Array, sign: float, out: Array, ratios: Array, work: Array
) -> None:
    # One block at a time is copied to `work` and solved there, so that it stays in cache.
    channels = len(weights)
    rhs = row_start(channels)
    results = len(work) - out.shape[1] * ENTRY
    for block in range(len(ratios)):
        for lane in range(0, BLOCK, width(work)):
            for at in range(lane, rhs, ENTRY):
                put(work, at, get(a, block_start(a, block) + at))
            for at in range(lane, len(work) - rhs, ENTRY):
                real, imag = get_as(b, block_start(b, block) + at, work)
                put(work, rhs + at, (real, imag * splat(work, sign)))
            store(ratios, block * BLOCK + lane, factor_lanes(work, lane, reg, weights))
            for x in range(rhs + lane, len(work), channels * ENTRY):
                substitute_lanes(work, lane, channels, work, x)
            for at in range(lane, len(work) - results, ENTRY):
                put(out, block_start(out, block) + at, get(work, results + at))
