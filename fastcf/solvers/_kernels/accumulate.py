"""Sums of outer products at each frequency."""

from typing import NamedTuple

import numpy as np

from fastcf._runtime.jobs import Data, Job, Operand
from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.adapter import First
from fastcf.solvers._kernels.blocks import ENTRY, Complex, block_start, get_as, put, row_start, scaled
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, Vec, load, pitch, prefetch, splat, store, width
from fastcf.spectral import BLOCK

_TILE_SAMPLES = 32
_PANEL = 6  # columns whose samples stay in L1 while the rows pass them
_TILE_ROWS = 1 if vector.REGISTER_BITS == 256 else 2  # AVX2 has only 16 registers

Sums = tuple[Vec, Vec, Vec]


class Vectors(NamedTuple):
    """A vector for each sample at each frequency: its entry i is plane ``n * sample_step + i * entry_step``."""

    spectra: Operand
    length: int
    sample_step: int
    entry_step: int = 1


class Start(NamedTuple):
    """Sums begin as `decay` times `earlier`, if the slice `samples` begins at 0, and are otherwise added to."""

    earlier: Operand
    decay: Operand | float
    samples: Operand | int = 0


def accumulate(job: Job, sums: Operand, start: Start, x: Vectors, y: Vectors | None, weights: Data) -> None:
    """Add the weighted outer products of ``len(weights)`` samples, in the precision of `sums`.

    `sums` holds the triangle of ``x conj(x)``, then K planes of ``y[r] conj(x)`` for each target r.
    """
    y = y or Vectors(x.spectra, 0, 0)
    with job.shared(sums, sums.size * (0.03 * len(weights) + 0.1)) as blocks:
        totals = (sums[blocks], start.earlier[blocks], start.decay, start.samples, weights)
        vectors = (x.spectra[blocks], *x[1:], y.spectra[blocks], y.length, y.sample_step)
        if len(weights) == 1 or x.length == 1:  # there is too little reuse to pay for a tile
            job.call(_accumulate_directly, *totals, *vectors)
        else:
            shape = (x.length + y.length + 2, _TILE_SAMPLES + 1, 2, vector.REGISTER_BITS // 8 // sums.itemsize)
            job.call(_accumulate_by_tiles, *totals, *vectors, job.scratch(shape, sums.dtype))


@inlined
def decayed(earlier: Array, at: int, decay: float, like: Array) -> Complex:
    """With a decay of 0, `earlier` may hold anything."""
    if decay == 0:
        return splat(like, 0), splat(like, 0)
    return scaled(get_as(earlier, at, like), splat(like, decay))


def add_parts(job: Job, total: Operand, start: Start, parts: Operand) -> None:
    """Set `total` to its `start` plus the arrays of its size that lie in `parts`. All are contiguous."""
    flat, earlier = total.view((total.size,)), start.earlier.view((total.size,))
    rows = parts.view((parts.size // total.size, total.size))
    with job.shared(flat, 0.2 * parts.size) as items:
        job.call(_add_parts, flat[items], earlier[items], start.decay, rows[:, items])


@kernel
def _add_parts(total: Array, earlier: Array, decay: float, parts: Array) -> None:
    for i in range(0, len(total), width(total)):
        room = len(total) - i
        value = vector.load_within(earlier, i, room) * splat(total, decay) if decay else splat(total, 0)
        for part in range(len(parts)):
            value = value + vector.load_within(parts, part * pitch(parts, 0) + i, room)
        vector.store_within(total, i, room, value)


@kernel
def _accumulate_directly(
    sums: Array, earlier: Array, decay: float, first: First, weights: Array,
    x: Array, channels: int, x_step: int, entry_step: int, y: Array, targets: int, y_step: int,
) -> None:  # fmt: skip
    if first:
        earlier, decay = sums, 1.0
    for block in range(len(x)):
        at, x_start = block_start(sums, block), block_start(x, block)  # `earlier` is laid out as `sums` is
        for row in range(channels + targets):
            left, step, entry = (x, x_step, row * entry_step) if row < channels else (y, y_step, row - channels)
            for j in range(min(row + 1, channels)):
                for lane in range(0, BLOCK, width(sums)):
                    a, b = block_start(left, block) + entry * ENTRY + lane, x_start + j * entry_step * ENTRY + lane
                    total = _plus_weighted(decayed(earlier, at + lane, decay, sums), weights[0], left, a, x, b, sums)
                    for n in range(1, len(weights)):  # a loop over a single sample would take twice as long
                        total = _plus_weighted(
                            total, weights[n], left, a + n * step * ENTRY, x, b + n * x_step * ENTRY, sums
                        )
                    put(sums, at + lane, total)
                at += ENTRY


@inlined
def _plus_weighted(total: Complex, weight: float, left: Array, i: int, right: Array, j: int, like: Array) -> Complex:
    a, b, w = get_as(left, i, like), get_as(right, j, like), splat(like, weight)
    return total[0] + w * (a[0] * b[0] + a[1] * b[1]), total[1] + w * (a[1] * b[0] - a[0] * b[1])


@inlined
def _tile_at(tile: Array, row: int, sample: int) -> int:
    return (row * (_TILE_SAMPLES + 1) + sample) * 2 * width(tile)


@inlined
def _pack(
    x: Array, at: int, rows: int, sample_step: int, entry_step: int, weights: Array, tile: Array, top: int
) -> None:
    """Copy one register of frequencies of each sample into `tile`, from row `top` on."""
    for n in range(len(weights)):
        root = splat(tile, np.sqrt(weights[n]))
        for i in range(rows):
            z = scaled(get_as(x, at + (n * sample_step + i * entry_step) * ENTRY, tile), root)
            store(tile, _tile_at(tile, top + i, n), z[0])
            store(tile, _tile_at(tile, top + i, n) + width(tile), z[1])


@inlined
def _entry(tile: Array, row: int, sample: int) -> Complex:
    return load(tile, _tile_at(tile, row, sample)), load(tile, _tile_at(tile, row, sample) + width(tile))


@inlined
def _plus_product(s: Sums, a: Complex, b: Complex) -> Sums:
    """Gauss's three real products in place of the four in a conj(b)."""
    return s[0] + a[0] * b[0], s[1] + a[1] * b[1], s[2] + (a[0] + a[1]) * (b[0] - b[1])


@inlined
def _add_row(sums: Array, at: int, room: int, first: Sums, second: Sums, third: Sums) -> None:
    """Add as many of three neighbouring entries as there is room for."""
    for j in range(3):
        s = first if j == 0 else second if j == 1 else third
        if j < room:
            vector.add_into(sums, at + j * ENTRY, s[0] + s[1])
            vector.add_into(sums, at + j * ENTRY + BLOCK, s[2] - s[0] + s[1])


@inlined
def _tile_sums(tile: Array, i: int, j: int, count: int, x: Array, x_next: int, sums: Array, sums_next: int) -> tuple:
    """Rows i and i + 1 against columns j to j + 2. Meanwhile what comes next is fetched."""
    s00 = s01 = s02 = s10 = s11 = s12 = (splat(tile, 0), splat(tile, 0), splat(tile, 0))
    for n in range(count):
        prefetch(x, x_next + n * BLOCK)
        prefetch(sums, sums_next + n * (BLOCK // 2))
        b0, b1, b2 = _entry(tile, j, n), _entry(tile, j + 1, n), _entry(tile, j + 2, n)
        a = _entry(tile, i, n)
        s00, s01, s02 = _plus_product(s00, a, b0), _plus_product(s01, a, b1), _plus_product(s02, a, b2)
        if _TILE_ROWS == 2:
            a = _entry(tile, i + 1, n)
            s10, s11, s12 = _plus_product(s10, a, b0), _plus_product(s11, a, b1), _plus_product(s12, a, b2)
    return s00, s01, s02, s10, s11, s12


@inlined
def _place(i: int, j: int, channels: int) -> int:
    return row_start(min(i, channels)) + (max(i - channels, 0) * channels + j) * ENTRY


@kernel
def _accumulate_by_tiles(
    sums: Array, earlier: Array, decay: float, first: First, weights: Array,
    x: Array, channels: int, x_step: int, entry_step: int, y: Array, targets: int, y_step: int, tile: Array,
) -> None:  # fmt: skip
    rows = channels + targets
    for at in range(_tile_at(tile, rows, 0), tile.size, width(tile)):
        store(tile, at, splat(tile, 0))
    for block in range(len(x)):
        for at in range(0, 0 if first else _place(rows, 0, channels), ENTRY):
            for lane in range(at, at + BLOCK, width(sums)):
                kept = decayed(earlier, block_start(earlier, block) + lane, decay, sums)
                put(sums, block_start(sums, block) + lane, kept)
        x_next, sums_next = block_start(x, block + 1), block_start(sums, block + 1)
        for n in range(0, len(weights), _TILE_SAMPLES):
            some = weights[n : n + _TILE_SAMPLES]
            x_first, y_first = block_start(x, block) + n * x_step * ENTRY, block_start(y, block) + n * y_step * ENTRY
            for lane in range(0, BLOCK, width(tile)):
                _pack(x, x_first + lane, channels, x_step, entry_step, some, tile, 0)
                _pack(y, y_first + lane, targets, y_step, 1, some, tile, channels)
                at = block_start(sums, block) + lane
                for panel in range(0, channels, _PANEL):
                    for i in range(panel, rows, _TILE_ROWS):
                        for j in range(panel, min(panel + _PANEL, i + _TILE_ROWS, channels), 3):
                            s = _tile_sums(tile, i, j, len(some), x, x_next, sums, sums_next)
                            _add_row(sums, at + _place(i, j, channels), min(i + 1, channels) - j, s[0], s[1], s[2])
                            if _TILE_ROWS == 2 and i + 1 < rows:
                                room = min(i + 2, channels) - j
                                _add_row(sums, at + _place(i + 1, j, channels), room, s[3], s[4], s[5])
                            x_next = min(x_next + len(some) * BLOCK, block_start(x, block + 2))
                            sums_next = min(sums_next + len(some) * (BLOCK // 2), block_start(sums, block + 2))
