"""The three kernels: accumulate outer products, factor and solve, multiply.

All work on the blocks of `_spectra`, one register of frequencies at a time. A Hermitian K x K matrix is
its lower triangle, row by row, as K (K + 1) / 2 planes. Complex numbers are (real, imaginary) pairs.
"""

from typing import Any

import numpy as np

from fastcf._runtime import LANES, aligned, run_ranges
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.spectra import ENTRY
from fastcf.solvers._kernels.vector import inlined, kernel, load, splat, store, width

_TILE_SAMPLES = 32  # keeps the rows of a tile in L1


def triangle_size(channels: int) -> int:
    return channels * (channels + 1) // 2


@inlined
def _get(array: Any, at: int) -> Any:
    return load(array, at), load(array, at + LANES)


@inlined
def _put(array: Any, at: int, z: Any) -> None:
    store(array, at, z[0])
    store(array, at + LANES, z[1])


@inlined
def _plus_product(total: Any, a: Any, b: Any) -> Any:
    return total[0] + a[0] * b[0] - a[1] * b[1], total[1] + a[1] * b[0] + a[0] * b[1]


@inlined
def _plus_conjugate_product(total: Any, a: Any, b: Any) -> Any:
    """total + a conj(b)"""
    return total[0] + a[0] * b[0] + a[1] * b[1], total[1] + a[1] * b[0] - a[0] * b[1]


@inlined
def _scaled_difference(a: Any, b: Any, scale: Any) -> Any:
    return (a[0] - b[0]) * scale, (a[1] - b[1]) * scale


@inlined
def _row(i: int) -> int:
    """Where row `i` of a triangle starts."""
    return i * (i + 1) * LANES


def accumulate(
    sums: np.ndarray,
    x: np.ndarray,
    samples: int,
    channels: int,
    *,
    y: np.ndarray | None = None,
    shared_y: bool = False,
    products: type = np.float64,
    sign: int = 1,
) -> None:
    """Add the outer products of the first `samples` groups of `channels` planes of `x` to float64 `sums`.

    After the triangle, `sums` has K planes of ``y conj(x)`` for each target. `y` holds the targets of each
    sample in turn or, if `shared_y`, one set for all. Products are formed in the precision `products`.
    """
    targets = (sums.shape[1] - triangle_size(channels)) // channels

    def run(start: int, stop: int) -> None:
        tile = aligned((channels + targets + 1, _TILE_SAMPLES, 2, LANES), products, zeroed=True)
        y_step = 0 if shared_y else targets
        _accumulate(x, samples, channels, x if y is None else y, y_step, targets, sign, tile, sums, start, stop)

    run_ranges(run, len(sums), sums.size * (0.03 * samples + 0.3))


@inlined
def _pack(spectra: Any, at: int, step: int, planes: int, samples: int, tile: Any, row: int) -> None:
    """Copy one register of frequencies into `tile`, as dense (channel pair, sample, channel, part)."""
    lanes = width(tile)
    for n in range(samples):
        for p in range(planes):
            source = at + (n * step + p) * ENTRY
            to = (((row + p) >> 1) * _TILE_SAMPLES + n) * 4 * lanes + ((row + p) & 1) * 2 * lanes
            store(tile, to, v.load_as(spectra, source, tile))
            store(tile, to + lanes, v.load_as(spectra, source + LANES, tile))


@inlined
def _add_entry(sums: Any, at: int, i: int, j: int, channels: int, rows: int, z: Any, sign: Any) -> None:
    if i < rows and j <= i and j < channels:
        at += _row(min(i, channels)) + (max(i - channels, 0) * channels + j) * ENTRY
        v.add_into(sums, at, z[0] * sign)
        v.add_into(sums, at + LANES, z[1] * sign)


@kernel
def _accumulate(
    x: Any, samples: int, channels: int, y: Any, y_step: int, targets: int, sign: int, tile: Any, sums: Any,
    start: int, stop: int,
) -> None:  # fmt: skip
    lanes, rows, zero, signs = width(tile), channels + targets, splat(tile, 0), splat(tile, sign)
    pair_size = _TILE_SAMPLES * 4 * lanes
    # Fetching the next block is paced over this one's arithmetic.
    steps = samples * (LANES // lanes) * max(1, sums.shape[1] // 4)
    x_pace, sums_pace = -(-samples * channels * ENTRY // steps), -(-sums.shape[1] * ENTRY // steps)
    for block in range(start, stop):
        x_ahead, sums_ahead = (block + 1) * x.shape[1] * ENTRY, (block + 1) * sums.shape[1] * ENTRY
        x_end, sums_end = x_ahead + samples * channels * ENTRY, sums_ahead + sums.shape[1] * ENTRY
        for first in range(0, samples, _TILE_SAMPLES):
            count = min(_TILE_SAMPLES, samples - first)
            for lane in range(0, LANES, lanes):
                _pack(x, (block * x.shape[1] + first * channels) * ENTRY + lane, channels, channels, count, tile, 0)
                _pack(y, (block * y.shape[1] + first * y_step) * ENTRY + lane, y_step, targets, count, tile, channels)
                at = block * sums.shape[1] * ENTRY + lane
                for i in range(0, rows, 2):
                    for j in range(0, min(i + 1, channels), 2):
                        s00 = s01 = s10 = s11 = (zero, zero)
                        for n in range(count):
                            v.prefetch(x, x_ahead + n * x_pace)
                            v.prefetch(sums, sums_ahead + n * sums_pace)
                            a, b = (i >> 1) * pair_size + 4 * lanes * n, (j >> 1) * pair_size + 4 * lanes * n
                            a0 = load(tile, a), load(tile, a + lanes)
                            a1 = load(tile, a + 2 * lanes), load(tile, a + 3 * lanes)
                            b0 = load(tile, b), load(tile, b + lanes)
                            b1 = load(tile, b + 2 * lanes), load(tile, b + 3 * lanes)
                            s00, s01 = (_plus_conjugate_product(s00, a0, b0), _plus_conjugate_product(s01, a0, b1))
                            s10, s11 = (_plus_conjugate_product(s10, a1, b0), _plus_conjugate_product(s11, a1, b1))
                        x_ahead = min(x_ahead + count * x_pace, x_end)
                        sums_ahead = min(sums_ahead + count * sums_pace, sums_end)
                        _add_entry(sums, at, i, j, channels, rows, s00, signs)
                        _add_entry(sums, at, i, j + 1, channels, rows, s01, signs)
                        _add_entry(sums, at, i + 1, j, channels, rows, s10, signs)
                        _add_entry(sums, at, i + 1, j + 1, channels, rows, s11, signs)


@kernel
def factor_blocks(a: Any, channels: int, reg: float, health: Any, start: int, stop: int) -> None:
    """Overwrite `a` with the Cholesky factor L of a + reg I, keeping 1 / L[j, j] on the diagonal.

    `health` gets each system's smallest ratio of pivot to diagonal entry: near 0 it is singular, below 0
    indefinite, and NaN means that it held a value that is not finite.
    """
    zero, one = splat(a, 0), splat(a, 1)
    for block in range(start, stop):
        for lane in range(0, LANES, width(a)):
            at, least, poison = block * a.shape[1] * ENTRY + lane, one, zero
            for j in range(channels):
                row_j, squares = at + _row(j), zero
                for k in range(0, j * ENTRY, ENTRY):
                    z = _get(a, row_j + k)
                    squares = squares + (z[0] * z[0] + z[1] * z[1])
                diagonal = load(a, row_j + j * ENTRY) + splat(a, reg)
                pivot = diagonal - squares
                least, poison = (v.smaller(least, pivot / v.larger_magnitude(diagonal, zero)), poison + pivot * zero)
                scale = one / v.sqrt(pivot)
                store(a, row_j + j * ENTRY, scale)
                for i in range(j + 1, channels, 2):  # two rows share each load of row j
                    upper, lower = at + _row(i), at + _row(min(i + 1, channels - 1))
                    first = second = (zero, zero)
                    for k in range(0, j * ENTRY, ENTRY):
                        z = _get(a, row_j + k)
                        first = _plus_conjugate_product(first, _get(a, upper + k), z)
                        second = _plus_conjugate_product(second, _get(a, lower + k), z)
                    first = _scaled_difference(_get(a, upper + j * ENTRY), first, scale)
                    second = _scaled_difference(_get(a, lower + j * ENTRY), second, scale)
                    _put(a, upper + j * ENTRY, first)
                    _put(a, lower + j * ENTRY, second)
            store(health, block * LANES + lane, least + poison)


@kernel
def substitute_blocks(factors: Any, channels: int, b: Any, start: int, stop: int) -> None:
    """Overwrite each group of K planes of `b` with the solution of L L' x = b."""
    zero = splat(b, 0)
    for block in range(start, stop):
        for lane in range(0, LANES, width(b)):
            at = block * factors.shape[1] * ENTRY + lane
            for plane in range(0, b.shape[1], channels):
                x = (block * b.shape[1] + plane) * ENTRY + lane
                for i in range(channels):
                    row, known = at + _row(i), (zero, zero)
                    for k in range(0, i * ENTRY, ENTRY):
                        known = _plus_product(known, _get(factors, row + k), _get(b, x + k))
                    scale = load(factors, row + i * ENTRY)
                    _put(b, x + i * ENTRY, _scaled_difference(_get(b, x + i * ENTRY), known, scale))
                for i in range(channels - 1, -1, -1):
                    row = at + _row(i)
                    solved = _scaled_difference(_get(b, x + i * ENTRY), (zero, zero), load(factors, row + i * ENTRY))
                    _put(b, x + i * ENTRY, solved)
                    negated = zero - solved[0], zero - solved[1]
                    for k in range(0, i * ENTRY, ENTRY):
                        _put(b, x + k, _plus_conjugate_product(_get(b, x + k), negated, _get(factors, row + k)))


def check_health(health: np.ndarray, channels: int, what: str) -> None:
    """Raise unless every pivot stands clear of rounding error."""
    sound = health > channels * np.finfo(health.dtype).eps
    if not sound.all():
        raise np.linalg.LinAlgError(
            f"{what} is not positive definite in {health.dtype} ({np.count_nonzero(~sound)} of {sound.size} "
            f"systems, the first at index {sound.argmin()}); raise reg"
        )


def factor(matrices: np.ndarray, systems: int, channels: int, reg: float, what: str) -> None:
    """Factor ``matrices + reg I`` in place. Lanes past the first `systems` are padding."""
    health = np.empty(len(matrices) * LANES, matrices.dtype)
    work = 0.01 * matrices.size * channels
    run_ranges(lambda *span: factor_blocks(matrices, channels, reg, health, *span), len(matrices), work)
    check_health(health[:systems], channels, what)


def substitute(factors: np.ndarray, channels: int, b: np.ndarray) -> None:
    """Solve in place with the result of `factor`."""
    work = 0.06 * b.size * channels
    run_ranges(lambda *span: substitute_blocks(factors, channels, b, *span), len(b), work)


def multiply(matrices: np.ndarray, channels: int, x: np.ndarray) -> None:
    """Overwrite each group of K planes of `x` with its product by the Hermitian `matrices`."""
    run_ranges(lambda *span: _multiply(matrices, channels, x, *span), len(x), 0.04 * x.size * channels)


@kernel
def _multiply(a: Any, channels: int, x: Any, start: int, stop: int) -> None:
    # Each entry is read once, for both its own row and its mirror image above the diagonal.
    zero, copy = splat(x, 0), np.empty(channels * ENTRY, x.dtype)
    for block in range(start, stop):
        for lane in range(0, LANES, width(x)):
            for plane in range(0, x.shape[1], channels):
                out = (block * x.shape[1] + plane) * ENTRY + lane
                for i in range(channels):
                    row, own = block * a.shape[1] * ENTRY + lane + _row(i), _get(x, out + i * ENTRY)
                    _put(copy, i * ENTRY, own)
                    total = _plus_product((zero, zero), (load(a, row + i * ENTRY), zero), own)
                    for k in range(0, i * ENTRY, ENTRY):
                        entry = _get(a, row + k)
                        total = _plus_product(total, entry, _get(copy, k))
                        _put(x, out + k, _plus_conjugate_product(_get(x, out + k), own, entry))
                    _put(x, out + i * ENTRY, total)
