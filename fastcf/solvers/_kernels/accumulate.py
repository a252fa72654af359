"""Sums of outer products at each frequency."""

from typing import NamedTuple

import numpy as np

from fastcf._runtime import Job, Operand
from fastcf.solvers._kernels.blocks import ENTRY, Complex, block_start, get, get_as, put, row_start, scaled
from fastcf.solvers._kernels.compiler import First, inlined, kernel
from fastcf.solvers._kernels.vector import (
    REGISTER_BITS,
    Array,
    Vec,
    add_into,
    load,
    load_within,
    pitch,
    prefetch,
    splat,
    store,
    store_within,
    width,
)
from fastcf.spectral import BLOCK

TILE_SAMPLES = 32
_PANEL = 6  # columns whose samples stay in L1 while the rows pass them
_HAS_32_REGISTERS = REGISTER_BITS != 256  # or else a tile of sums has one row in place of two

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


def accumulate(
    job: Job, sums: Operand, start: Start, x: Vectors, y: Vectors | None, roots: Operand | np.ndarray
) -> None:
    """Add the outer products of ``len(roots)`` samples, each times its root, in the precision of `sums`.

    `sums` holds the triangle of ``x conj(x)``, then K planes of ``y[r] conj(x)`` for each target r.
    """
    y = y or Vectors(x.spectra, 0, 0)
    with job.shared(sums) as blocks:
        operands = (
            sums[blocks],
            start.earlier[blocks],
            *start[1:],
            roots,
            x.spectra[blocks],
            *x[1:],
            y.spectra[blocks],
            *y[1:3],
        )
        if len(roots) == 1 or x.length == 1:  # there is too little reuse to pay for a tile
            job.call(_accumulate_directly, *operands)
        else:
            tile = job.scratch(
                (x.length + y.length + 2, TILE_SAMPLES + 1, 2, REGISTER_BITS // 8 // sums.itemsize), sums.dtype
            )
            job.call(_accumulate_by_tiles, *operands, tile)


@inlined
def decayed(earlier: Array, at: int, decay: float) -> Complex:
    """With a decay of 0, `earlier` may hold anything."""
    if decay == 0:
        return splat(earlier, 0), splat(earlier, 0)
    return scaled(get(earlier, at), splat(earlier, decay))


@kernel
def add_parts(total: Array, earlier: Array, decay: float, parts: Array) -> None:
    """``total = decay * earlier + parts.sum(axis=0)``, for flat arrays."""
    for i in range(0, len(total), width(total)):
        room = len(total) - i
        value = load_within(earlier, i, room) * splat(total, decay) if decay else splat(total, 0)
        for part in range(len(parts)):
            value = value + load_within(parts, part * pitch(parts, 0) + i, room)
        store_within(total, i, room, value)


@kernel
def _accumulate_directly(
    sums: Array, earlier: Array, decay: float, first: First, roots: Array,
    x: Array, channels: int, sample_step: int, entry_step: int, y: Array, targets: int, y_step: int,
) -> None:  # fmt: skip
    if first:
        earlier, decay = sums, 1.0
    for block in range(len(sums)):
        at = 0
        for row in range(channels + targets):
            left, left_step, entry = (
                (x, sample_step, row * entry_step) if row < channels else (y, y_step, row - channels)
            )
            for j in range(min(row + 1, channels)):
                for lane in range(0, BLOCK, width(sums)):
                    real, imag = decayed(earlier, block_start(earlier, block) + at + lane, decay)
                    for n in range(len(roots)):
                        a = get_as(left, block_start(left, block) + (n * left_step + entry) * ENTRY + lane, sums)
                        b = get_as(x, block_start(x, block) + (n * sample_step + j * entry_step) * ENTRY + lane, sums)
                        weight = splat(sums, roots[n] * roots[n])
                        real = real + weight * (a[0] * b[0] + a[1] * b[1])
                        imag = imag + weight * (a[1] * b[0] - a[0] * b[1])
                    put(sums, block_start(sums, block) + at + lane, (real, imag))
                at += ENTRY


@inlined
def _tile_at(tile: Array, row: int, sample: int) -> int:
    return (row * (TILE_SAMPLES + 1) + sample) * 2 * width(tile)


@inlined
def _pack(x: Array, at: int, rows: int, sample_step: int, entry_step: int, roots: Array, tile: Array, top: int) -> None:
    """Copy one register of frequencies of each sample into `tile`, from row `top` on."""
    for n in range(len(roots)):
        root = splat(tile, roots[n])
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
def _add_row(sums: Array, at: int, i: int, j: int, channels: int, rows: int, three: tuple[Sums, Sums, Sums]) -> None:
    at += row_start(min(i, channels)) + (max(i - channels, 0) * channels + j) * ENTRY
    room = min(i + 1, channels) - j if i < rows else 0
    _add_entry(sums, at, room > 0, three[0])
    _add_entry(sums, at + ENTRY, room > 1, three[1])
    _add_entry(sums, at + 2 * ENTRY, room > 2, three[2])


@inlined
def _add_entry(sums: Array, at: int, is_held: bool, s: Sums) -> None:
    if is_held:
        add_into(sums, at, s[0] + s[1])
        add_into(sums, at + BLOCK, s[2] - s[0] + s[1])


@inlined
def _add_tile(
    sums: Array,
    at: int,
    tile: Array,
    i: int,
    j: int,
    channels: int,
    rows: int,
    count: int,
    x: Array,
    x_next: int,
    sums_next: int,
) -> None:
    """Rows i and i + 1 against columns j to j + 2. Meanwhile what comes next is fetched."""
    s00 = s01 = s02 = s10 = s11 = s12 = (splat(tile, 0), splat(tile, 0), splat(tile, 0))
    for n in range(count):
        prefetch(x, x_next + n * BLOCK)
        prefetch(sums, sums_next + n * (BLOCK // 2))
        b0, b1, b2 = _entry(tile, j, n), _entry(tile, j + 1, n), _entry(tile, j + 2, n)
        a = _entry(tile, i, n)
        s00, s01, s02 = _plus_product(s00, a, b0), _plus_product(s01, a, b1), _plus_product(s02, a, b2)
        if _HAS_32_REGISTERS:
            a = _entry(tile, i + 1, n)
            s10, s11, s12 = _plus_product(s10, a, b0), _plus_product(s11, a, b1), _plus_product(s12, a, b2)
    _add_row(sums, at, i, j, channels, rows, (s00, s01, s02))
    if _HAS_32_REGISTERS:
        _add_row(sums, at, i + 1, j, channels, rows, (s10, s11, s12))


@kernel
def _accumulate_by_tiles(
    sums: Array, earlier: Array, decay: float, first: First, roots: Array,
    x: Array, channels: int, sample_step: int, entry_step: int, y: Array, targets: int, y_step: int, tile: Array,
) -> None:  # fmt: skip
    rows = channels + targets
    height = 2 if _HAS_32_REGISTERS else 1
    for at in range(_tile_at(tile, rows, 0), _tile_at(tile, rows + 2, 0), width(tile)):
        store(tile, at, splat(tile, 0))
    for block in range(len(sums)):
        for at in range(0, 0 if first else (row_start(channels) + targets * channels * ENTRY), ENTRY):
            for lane in range(at, at + BLOCK, width(sums)):
                put(sums, block_start(sums, block) + lane, decayed(earlier, block_start(earlier, block) + lane, decay))
        x_next = block_start(x, block + 1)
        sums_next = block_start(sums, block + 1)
        for n in range(0, len(roots), TILE_SAMPLES):
            some = roots[n : n + TILE_SAMPLES]
            for lane in range(0, BLOCK, width(tile)):
                _pack(
                    x,
                    block_start(x, block) + n * sample_step * ENTRY + lane,
                    channels,
                    sample_step,
                    entry_step,
                    some,
                    tile,
                    0,
                )
                _pack(y, block_start(y, block) + n * y_step * ENTRY + lane, targets, y_step, 1, some, tile, channels)
                for panel in range(0, channels, _PANEL):
                    for i in range(panel, rows, height):
                        for j in range(panel, min(panel + _PANEL, i + height, channels), 3):
                            at = block_start(sums, block) + lane
                            _add_tile(sums, at, tile, i, j, channels, rows, len(some), x, x_next, sums_next)
                            x_next = min(x_next + len(some) * BLOCK, block_start(x, block + 2))
                            sums_next = min(sums_next + len(some) * (BLOCK // 2), block_start(sums, block + 2))
