"""Factors and solves for (D, K, K) arrays of systems, which are moved into lanes one block at a time.

Complex arrays come viewed as reals. If `factors` has a single block it is only work space, which stays in cache.
"""

import numpy as np

from fastcf._runtime import BLOCK
from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.blocks import ENTRY, block_start, put
from fastcf.solvers._kernels.cholesky import factor_blocks, substitute_blocks
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, width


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


@kernel
def factor_systems(a: Array, reg: float, factors: Array, ratios: Array, start: int, stop: int) -> None:
    for block in range(start, stop):
        slot = min(block, len(factors) - 1)
        at = block_start(factors, slot)
        for i in range(a.shape[1]):
            for j in range(i + 1):
                _gather(a, block * BLOCK, i, j, factors, at)
                at += ENTRY
        factor_blocks(factors[slot:], a.shape[1], reg, ratios[block * BLOCK :], np.intp(0), np.intp(1))


@kernel
def substitute_systems(factors: Array, b: Array, work: Array, x: Array, start: int, stop: int) -> None:
    channels = b.shape[1]
    for block in range(start, stop):
        first = block * BLOCK
        for r in range(b.shape[2] // 2):
            for i in range(channels):
                _gather(b, first, i, r, work, (r * channels + i) * ENTRY)
        substitute_blocks(factors[min(block, len(factors) - 1) :], channels, work, np.intp(0), np.intp(1))
        for lane in range(min(BLOCK, len(b) - first)):
            for r in range(b.shape[2] // 2):
                for i in range(channels):
                    x[first + lane, i, 2 * r] = work[0, r * channels + i, 0, lane]
                    x[first + lane, i, 2 * r + 1] = work[0, r * channels + i, 1, lane]


@kernel
def solve_systems(
    a: Array, b: Array, reg: float, factors: Array, work: Array, x: Array, ratios: Array, start: int, stop: int
) -> None:
    for block in range(start, stop):
        factor_systems(a, reg, factors, ratios, block, block + 1)
        substitute_systems(factors, b, work, x, block, block + 1)
