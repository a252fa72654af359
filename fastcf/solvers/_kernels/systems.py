"""Factors and solves for (D, K, K) arrays of systems, which are moved into lanes one block at a time.

Complex arrays come viewed as reals.
"""

from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.blocks import ENTRY, block_start, put
from fastcf.solvers._kernels.cholesky import factor_lanes, substitute_lanes
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, store, width
from fastcf.spectral import BLOCK


@inlined
def _gather(systems: Array, first: int, row: int, column: int, block: Array, at: int) -> None:
    """Fill one plane of a block with one complex entry of 16 systems. Spare lanes repeat the last system."""
    spacing = systems.shape[1] * systems.shape[2]
    entry = first * spacing + row * systems.shape[2] + 2 * column
    last_lane = min(BLOCK, len(systems) - first) - 1
    for lane in range(0, BLOCK, width(block)):
        low = vector.load_pairs(systems, entry, spacing, lane, last_lane)
        high = vector.load_pairs(systems, entry, spacing, lane + width(block) // 2, last_lane)
        put(block, at + lane, (vector.evens(low, high), vector.odds(low, high)))


@inlined
def _factor_block(a: Array, block: int, reg: float, weights: Array, factors: Array, at: int, ratios: Array) -> None:
    entry = at
    for i in range(a.shape[1]):
        for j in range(i + 1):
            _gather(a, block * BLOCK, i, j, factors, entry)
            entry += ENTRY
    for lane in range(0, BLOCK, width(factors)):
        store(ratios, block * BLOCK + lane, factor_lanes(factors, at + lane, reg, weights))


@inlined
def _solve_block(factors: Array, at: int, b: Array, block: int, work: Array, x: Array) -> None:
    channels = b.shape[1]
    first = block * BLOCK
    for r in range(b.shape[2] // 2):
        for i in range(channels):
            _gather(b, first, i, r, work, i * ENTRY)
        for lane in range(0, BLOCK, width(work)):
            substitute_lanes(factors, at + lane, channels, work, lane)
        for lane in range(min(BLOCK, len(b) - first)):
            for i in range(channels):
                x[first + lane, i, 2 * r] = work[0, i, 0, lane]
                x[first + lane, i, 2 * r + 1] = work[0, i, 1, lane]


@kernel
def factor_systems(a: Array, reg: float, weights: Array, factors: Array, ratios: Array) -> None:
    for block in range((len(a) + BLOCK - 1) // BLOCK):
        _factor_block(a, block, reg, weights, factors, block_start(factors, block), ratios)


@kernel
def substitute_systems(factors: Array, b: Array, work: Array, x: Array) -> None:
    for block in range((len(b) + BLOCK - 1) // BLOCK):
        _solve_block(factors, block_start(factors, block), b, block, work, x)
