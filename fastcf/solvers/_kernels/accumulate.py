"""Sums of outer products at each frequency."""

from typing import NamedTuple

import numpy as np

from fastcf._runtime import BLOCK, Spectra, aligned, run_ranges
from fastcf.solvers._kernels.blocks import (
    ENTRY,
    Complex,
    block_start,
    get_as,
    plus_conjugate_product,
    put,
    row_start,
    scaled,
)
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, add_into, load, prefetch, splat, store, width

_TILE_SAMPLES = 32  # keeps the rows of a tile in L1


class Vectors(NamedTuple):
    """A vector for each sample at each frequency: its entry i is plane ``n * sample_step + i * entry_step``."""

    spectra: Spectra
    length: int
    sample_step: int
    entry_step: int = 1


def accumulate(
    sums: Spectra,
    x: Vectors,
    y: Vectors | None,
    weights: np.ndarray,
    earlier: Spectra | None = None,
    decay: float = 1.0,
    float32_from: int | None = None,
) -> None:
    """Set `sums` to ``decay * earlier``, if any, plus the weighted outer products of ``len(weights)`` samples.

    `sums` holds the triangle of ``x conj(x)``, then K planes of ``y[r] conj(x)`` for each target r. It may be
    `earlier` itself. Products are formed in the precision of `sums`, but in float32 from the block `float32_from` on.
    """
    targets = (x.spectra, 0, 0, 0) if y is None else tuple(y)
    start_from = (sums, 0.0) if earlier is None else (earlier, decay)
    rows = x.length + (y.length if y else 0)

    def run(start: int, stop: int) -> None:
        if len(weights) == 1 or x.length == 1:  # there is too little reuse to pay for a tile
            _accumulate_directly(sums, *start_from, tuple(x), targets, weights, start, stop)
            return
        middle = stop if float32_from is None else min(max(float32_from, start), stop)
        for first, last, dtype in ((start, middle, sums.dtype), (middle, stop, np.float32)):
            if first < last:
                tile = aligned((rows + 1, _TILE_SAMPLES, 2, BLOCK), dtype, zeroed=True)
                _accumulate_by_tiles(sums, *start_from, tuple(x), targets, np.sqrt(weights), tile, first, last)

    run_ranges(run, len(sums), sums.size * (0.03 * len(weights) + 0.3))


@inlined
def _position(vectors: tuple, block: int, sample: int, entry: int) -> int:
    spectra, _, sample_step, entry_step = vectors
    return block_start(spectra, block) + (sample * sample_step + entry * entry_step) * ENTRY


@inlined
def _decayed(earlier: Array, at: int, decay: float) -> Complex:
    """With a decay of 0, `earlier` may hold anything."""
    if decay == 0:
        return splat(earlier, 0), splat(earlier, 0)
    return scaled(get_as(earlier, at, earlier), splat(earlier, decay))


@kernel
def _accumulate_directly(
    sums: Array, earlier: Array, decay: float, x: tuple, y: tuple, weights: Array, start: int, stop: int
) -> None:
    channels = x[1]
    for block in range(start, stop):
        at = block_start(sums, block)
        for row in range(channels + y[1]):
            left = x if row < channels else y
            i = row if row < channels else row - channels
            for j in range(min(row + 1, channels)):
                for lane in range(0, BLOCK, width(sums)):
                    total = _decayed(earlier, at + lane, decay)
                    for n in range(len(weights)):
                        a = get_as(left[0], _position(left, block, n, i) + lane, sums)
                        b = get_as(x[0], _position(x, block, n, j) + lane, sums)
                        total = plus_conjugate_product(total, scaled(a, splat(sums, weights[n])), b)
                    put(sums, at + lane, total)
                at += ENTRY


@inlined
def _pack(vectors: tuple, block: int, lane: int, first: int, count: int, roots: Array, tile: Array, row: int) -> None:
    """Copy one register of frequencies into `tile` from `row` on, as (pair of rows, sample, row, part)."""
    lanes = width(tile)
    for n in range(count):
        root = splat(tile, roots[first + n])
        for i in range(vectors[1]):
            z = scaled(get_as(vectors[0], _position(vectors, block, first + n, i) + lane, tile), root)
            to = (((row + i) >> 1) * _TILE_SAMPLES + n) * 4 * lanes + ((row + i) & 1) * 2 * lanes
            store(tile, to, z[0])
            store(tile, to + lanes, z[1])


@inlined
def _two_by_two(
    tile: Array, i: int, j: int, count: int, x: Array, x_next: int, sums: Array, sums_next: int
) -> tuple[Complex, Complex, Complex, Complex]:
    """The sums for rows i and i + 1 against rows j and j + 1. Meanwhile `x` and `sums` are fetched ahead."""
    lanes = width(tile)
    s00 = s01 = s10 = s11 = (splat(tile, 0), splat(tile, 0))
    for n in range(count):
        prefetch(x, x_next + n * BLOCK)
        prefetch(sums, sums_next + n * (BLOCK // 2))
        a = ((i >> 1) * _TILE_SAMPLES + n) * 4 * lanes
        b = ((j >> 1) * _TILE_SAMPLES + n) * 4 * lanes
        a0 = load(tile, a), load(tile, a + lanes)
        a1 = load(tile, a + 2 * lanes), load(tile, a + 3 * lanes)
        b0 = load(tile, b), load(tile, b + lanes)
        b1 = load(tile, b + 2 * lanes), load(tile, b + 3 * lanes)
        s00 = plus_conjugate_product(s00, a0, b0)
        s01 = plus_conjugate_product(s01, a0, b1)
        s10 = plus_conjugate_product(s10, a1, b0)
        s11 = plus_conjugate_product(s11, a1, b1)
    return s00, s01, s10, s11


@inlined
def _add_entry(sums: Array, at: int, i: int, j: int, channels: int, rows: int, z: Complex) -> None:
    if i < rows and j <= i and j < channels:
        at += row_start(min(i, channels)) + (max(i - channels, 0) * channels + j) * ENTRY
        add_into(sums, at, z[0])
        add_into(sums, at + BLOCK, z[1])


@kernel
def _accumulate_by_tiles(
    sums: Array, earlier: Array, decay: float, x: tuple, y: tuple, roots: Array, tile: Array, start: int, stop: int
) -> None:
    channels = x[1]
    rows = channels + y[1]
    for block in range(start, stop):
        if earlier is not sums or decay != 1:
            for at in range(block_start(sums, block), block_start(sums, block + 1), ENTRY):
                for lane in range(0, BLOCK, width(sums)):
                    put(sums, at + lane, _decayed(earlier, at + lane, decay))
        x_next = block_start(x[0], block + 1)
        sums_next = block_start(sums, block + 1)
        for first in range(0, len(roots), _TILE_SAMPLES):
            count = min(_TILE_SAMPLES, len(roots) - first)
            for lane in range(0, BLOCK, width(tile)):
                _pack(x, block, lane, first, count, roots, tile, 0)
                _pack(y, block, lane, first, count, roots, tile, channels)
                at = block_start(sums, block) + lane
                for i in range(0, rows, 2):
                    for j in range(0, min(i + 1, channels), 2):
                        s00, s01, s10, s11 = _two_by_two(tile, i, j, count, x[0], x_next, sums, sums_next)
                        x_next = min(x_next + count * BLOCK, block_start(x[0], block + 2))
                        sums_next = min(sums_next + count * (BLOCK // 2), block_start(sums, block + 2))
                        _add_entry(sums, at, i, j, channels, rows, s00)
                        _add_entry(sums, at, i, j + 1, channels, rows, s01)
                        _add_entry(sums, at, i + 1, j, channels, rows, s10)
                        _add_entry(sums, at, i + 1, j + 1, channels, rows, s11)
