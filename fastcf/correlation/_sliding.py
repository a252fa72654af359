"""Four ways to compute correlations, each the fastest at some sizes.

Each takes contiguous channels (K, H, W) and filters (R, K, m, n) of one dtype, and has an estimate of its
nanoseconds. The Fourier ways pack channels as ``x[0] + i x[1]``, ``x[2] + i x[3]`` and so on. Correlating
two such stacks gives the wanted response as its real part, so the pairs are never parted.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from fastcf._runtime import Plan, borrow_plan, fast_length, fast_rows, run_ranges, threads_for
from fastcf.correlation._dispatch import correlate_kernels

_VECTOR_STEP = 0.15  # nanoseconds for one multiply-add of whole registers
_BAND_COLUMNS = 80  # so that a band of spectra stays in L2
_FILTER_GROUP = 32
_CACHED_BYTES = 300 << 10


def _response_shape(x: np.ndarray, bank: np.ndarray) -> tuple[int, int, int]:
    return len(bank), x.shape[1] - bank.shape[2] + 1, x.shape[2] - bank.shape[3] + 1


def _tile(array: np.ndarray) -> tuple[int, int]:
    rows, floats = correlate_kernels.TILE
    return rows, floats * 4 // array.itemsize


def direct_time(bank: np.ndarray, rows: int, columns: int) -> float:
    tile_rows, tile_columns = _tile(bank)
    count, channels, m, n = bank.shape
    steps = count * channels * n * (m + 0.5)  # few rows share each load poorly
    return 6e3 + _VECTOR_STEP * steps * -(-rows // tile_rows) * tile_rows * -(-columns // tile_columns)


def windows_time(bank: np.ndarray, rows: int, columns: int) -> float:
    return 8e3 + 0.1 * bank.size + rows * columns * (bank[0].size * (0.3 + 5 / bank.shape[3]) + 0.02 * bank.size)


def slide_by_windows(x: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """With only a few positions, a tile would be mostly waste."""
    shape = _response_shape(x, bank)
    windows = np.ndarray((*shape[1:], *bank.shape[1:]), x.dtype, x, strides=x.strides[1:] + x.strides)
    with np.errstate(all="ignore"):  # the caller reports values that are not finite
        return (bank.reshape(len(bank), -1) @ windows.reshape(shape[1] * shape[2], -1).T).reshape(shape)


def slide_directly(x: np.ndarray, bank: np.ndarray) -> np.ndarray:
    (tile_rows, tile_columns), (_, rows, columns) = _tile(x), _response_shape(x, bank)
    extra_rows, extra_columns = max(tile_rows - rows, 0), max(tile_columns - columns, 0)
    if extra_rows or extra_columns:
        larger = np.zeros((len(x), x.shape[1] + extra_rows, x.shape[2] + extra_columns), x.dtype)
        larger[:, : x.shape[1], : x.shape[2]] = x
        return slide_directly(larger, bank)[:, :rows, :columns].copy()
    out = np.empty((len(bank), rows, columns), x.dtype)

    def fill(start: int, stop: int) -> None:
        correlate_kernels.slide(x, bank, out, min(start * tile_rows, rows - tile_rows), min(stop * tile_rows, rows))

    run_ranges(fill, -(-rows // tile_rows), direct_time(bank, rows, columns))
    return out


def _bands(bank: np.ndarray, rows: int, columns: int) -> tuple[float, int, int]:
    """The time, transform length and response width of the best bands for `slide_by_columns`."""
    return _best_bands(bank.shape, bank.itemsize, rows, columns, correlate_kernels.RUN_BYTES, _tile(bank)[1])


@lru_cache(256)
def _best_bands(
    bank: tuple[int, ...], itemsize: int, rows: int, columns: int, run_bytes: int, lanes: int
) -> tuple[float, int, int]:
    count, channels, m, n = bank
    run = run_bytes // (2 * itemsize)
    width = -(-min(columns, _BAND_COLUMNS) // run) * run
    pairs, across = (channels + 1) // 2, -(-columns // width)
    products = (count + 0.8) * (pairs if channels > 1 else 0.5) * n * 4 * width / lanes * _VECTOR_STEP
    row_time = products + 0.17 * itemsize * (pairs * (width + n) + 1.2 * count * width)
    filter_time = 0.2 * itemsize * count * pairs * n
    choices = (
        (1e4 + length * filter_time + (5e3 + length * row_time) * across * -(-rows // (length - m + 1)), length, width)
        for length in (16, 32, 64, 128)  # plans keep the rows of these in order
        if length >= m
    )
    return min(choices, default=(math.inf, 0, 0))


def slide_by_columns(x: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Transform down the columns of overlapping bands, and slide directly along their rows."""
    if len(x) == 1 and bank.shape[3] >= 8:
        x, bank = _as_two_channels(x, bank)
    out = np.empty(_response_shape(x, bank), x.dtype)
    time, length, width = _bands(bank, *out.shape[1:])
    corners = list(product(range(0, out.shape[1], length - bank.shape[2] + 1), range(0, out.shape[2], width)))
    if len(bank) <= _FILTER_GROUP and threads_for(time) == 1:
        _fill_bands(x, bank, corners, length, width, out)
        return out

    def fill(filters: slice, corners: list[tuple[int, int]]) -> None:
        for first in range(filters.start, filters.stop, _FILTER_GROUP):
            group = slice(first, min(first + _FILTER_GROUP, filters.stop))
            _fill_bands(x, bank[group], corners, length, width, out[group])

    if len(corners) > len(bank):
        run_ranges(lambda *span: fill(slice(0, len(bank)), corners[slice(*span)]), len(corners), time)
    else:
        run_ranges(lambda *span: fill(slice(*span), corners), len(bank), time)
    return out


def _fill_bands(
    x: np.ndarray, bank: np.ndarray, corners: list[tuple[int, int]], length: int, width: int, out: np.ndarray
) -> None:
    count, channels, m, n = bank.shape
    pairs, dtype = (channels + 1) // 2, x.dtype.type
    with (
        borrow_plan(count, (length, pairs * n), dtype) as filters,
        borrow_plan(pairs, (length, width + n - 1), dtype, x.shape[2]) as band,
        borrow_plan(count, (length, width), dtype) as responses,
    ):
        by_pair = filters.space_reals[:, :, : 2 * pairs * n].reshape(count, length, pairs, 2 * n).swapaxes(1, 2)
        for r in range(count):
            correlate_kernels.interleave(bank[r], 0, 0, by_pair[r], filters.space_rows)
        filters.forward_down()
        for top, left in corners:
            correlate_kernels.interleave(x, top, left, band.space_reals, band.space_rows)
            band.forward_down()
            correlate_kernels.slide_spectra(band.space_reals, filters.space_reals, n, width, responses.space_reals)
            responses.backward_down()
            part = out[:, top : top + length - m + 1, left : left + width]
            correlate_kernels.real_parts(responses.space_reals, responses.space_rows, 1 / length, part)


def _as_two_channels(x: np.ndarray, bank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same valid correlation for one channel, with the filter cut in two so that no pair is half empty."""
    n, shift = bank.shape[3], bank.shape[3] // 2
    halves = np.concatenate([bank[..., : n - shift], bank[..., shift:]], axis=1)
    halves[:, 1, :, : n % 2] = 0  # both halves of an odd filter hold its middle column
    return np.concatenate([x[..., : x.shape[2] - shift], x[..., shift:]]), halves


@lru_cache(256)
def quickest(
    bank_shape: tuple[int, ...], dtype: np.dtype, size: tuple[int, int], transform: tuple[int, int], simd: str
) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    """The quickest of the ways above for responses of this size, or None if a full transform beats them."""
    bank = np.broadcast_to(np.zeros((), dtype), bank_shape)
    times = {slide_directly: direct_time(bank, *size), slide_by_windows: windows_time(bank, *size)}
    times[slide_by_columns] = _bands(bank, *size)[0]
    way = min(times, key=times.__getitem__)
    return way if times[way] < fourier_time(bank, transform) else None


def fourier_time(bank: np.ndarray, shape: tuple[int, int]) -> float:
    planes = (len(bank) + 1) * (bank.shape[1] + 1) + 2 * len(bank)
    awkward = 1 if (fast_rows(shape[0]), fast_length(shape[1])) == shape else 2
    return 2e4 + 0.25 * awkward * bank.itemsize * planes * shape[0] * shape[1]


def slide_by_fourier(x: np.ndarray, bank: np.ndarray, shape: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """The top-left `size` of the circular responses of `x` zero-padded to `shape`."""
    spectrum, out = paired_spectrum(x, shape), np.empty((len(bank), *size), x.dtype)

    def fill(start: int, stop: int) -> None:
        with borrow_plan(len(spectrum), shape, x.dtype.type, bank.shape[3]) as plan:
            for r in range(start, stop):
                out[r] = _responses(spectrum, _transform(bank[r], plan)[None], shape)[0, : size[0], : size[1]]

    run_ranges(fill, len(bank), fourier_time(bank, shape))
    return out


def _transform(channels: np.ndarray, plan: Plan) -> np.ndarray:
    correlate_kernels.interleave(channels, 0, 0, plan.space_reals, plan.space_rows)
    plan.forward()
    return plan.frequency_reals.reshape(plan.batch, -1)


def paired_spectrum(channels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The transforms of the pairs of channels, zero-padded to `shape`."""
    with borrow_plan((len(channels) + 1) // 2, shape, channels.dtype.type) as plan:
        return _transform(channels, plan).copy()


def circular_responses(x: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """(R, H, W) responses to filters whose `paired_spectrum` at the size of `x` is known."""
    shape = (x.shape[1], x.shape[2])
    with borrow_plan(spectra.shape[1], shape, x.dtype.type) as plan:
        return _responses(_transform(x, plan), spectra, shape)


def reversed_responses(stack: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """Each of (N, even K, H, W) samples against one filter's `paired_spectrum`, with offset u stored at -u."""
    count, channels, rows, columns = stack.shape
    step, responses = max(1, _CACHED_BYTES // stack[0].nbytes), []
    for part in (stack[first : first + step] for first in range(0, count, step)):
        with borrow_plan(len(part) * channels // 2, (rows, columns), stack.dtype.type) as plan:
            spectra = _transform(part.reshape(-1, rows, columns), plan).reshape(len(part), channels // 2, -1)
            responses.append(_responses(spectrum, spectra, (rows, columns)))
    return np.concatenate(responses)


def _responses(spectrum: np.ndarray, spectra: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    out = np.empty((len(spectra), *shape), spectrum.dtype)
    with borrow_plan(len(spectra), shape, spectrum.dtype.type) as plan:
        correlate_kernels.sum_products(spectrum, spectra, plan.frequency_reals.reshape(len(spectra), -1))
        plan.backward()
        correlate_kernels.real_parts(plan.space_reals, plan.space_rows, 1 / (shape[0] * shape[1]), out)
    return out
