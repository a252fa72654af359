"""Correlating filters with channels. Nothing here needs Numba."""

import numpy as np
from numpy.typing import ArrayLike

from fastcf._checks import check_finite, check_memory, finite_result, numeric, one_of, precision
from fastcf._fft import Plan, borrow_plan, fast_length
from fastcf._memory import frozen
from fastcf._simd import correlate_kernels
from fastcf._threads import run_ranges

_FOURIER_NANOSECONDS = 0.3  # for each byte of each plane that is transformed


def correlate(x: ArrayLike, h: ArrayLike, mode: str = "valid") -> np.ndarray:
    """Compute ``response[u] = sum over k, v of h[k, v] * x[k, u + v]``.

    Parameters
    ----------
    x : array, (K, H, W)
    h : array, (K, m, n) or (R, K, m, n)
        One filter or a bank, no larger than `x`.
    mode : {"valid", "circular"}
        Keep the positions where the filter lies inside `x`, or let it wrap around.

    Returns
    -------
    array, (H-m+1, W-n+1) or (H, W), with a first axis of R for a bank
    """
    x, h = numeric("x", x, {3: "(K, H, W)"}), numeric("h", h, {3: "(K, m, n)", 4: "(R, K, m, n)"})
    circular = one_of("mode", mode, ("valid", "circular")) == "circular"
    (channels, height, width), (m, n) = x.shape, h.shape[-2:]
    if h.shape[-3] != channels or m > height or n > width:
        raise ValueError(f"h must have the channels of x, {x.shape}, and be no larger; got {h.shape}")
    dtype = precision(x, h)
    x, bank = frozen(x, dtype), frozen(h, dtype).reshape(-1, channels, m, n)
    rows, columns = (height, width) if circular else (height - m + 1, width - n + 1)
    check_memory("the responses", x.itemsize * len(bank) * rows * columns)
    shape = (height, width) if circular else (fast_length(height), fast_length(width))
    planes = (len(bank) + 1) * (channels + 1) + 2 * len(bank)
    if sliding_time(bank, rows, columns) < 2e4 + _FOURIER_NANOSECONDS * x.itemsize * planes * shape[0] * shape[1]:
        responses = slide(np.pad(x, ((0, 0), (0, m - 1), (0, n - 1)), "wrap") if circular else x, bank)
    else:
        responses = _correlate_by_fourier(x, bank, shape, (rows, columns))
    return finite_result(responses if h.ndim == 4 else responses[0], x=x, h=h)


def _tile(array: np.ndarray) -> tuple[int, int]:
    rows, floats = correlate_kernels.TILE
    return rows, floats * 4 // array.itemsize


def sliding_time(bank: np.ndarray, rows: int, columns: int) -> float:
    """Roughly the nanoseconds that `slide` takes for responses of this size."""
    tile_rows, tile_columns = _tile(bank)
    return 0.15 * bank.size * -(-rows // tile_rows) * tile_rows * -(-columns // tile_columns)


def slide(x: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Valid responses of contiguous arrays of one dtype, computed directly."""
    tile_rows, tile_columns = _tile(x)
    rows, columns = x.shape[1] - bank.shape[2] + 1, x.shape[2] - bank.shape[3] + 1
    extra_rows, extra_columns = max(tile_rows - rows, 0), max(tile_columns - columns, 0)
    if extra_rows or extra_columns:
        larger = np.zeros((len(x), x.shape[1] + extra_rows, x.shape[2] + extra_columns), x.dtype)
        larger[:, : x.shape[1], : x.shape[2]] = x
        return slide(larger, bank)[:, :rows, :columns].copy()
    out = np.empty((len(bank), rows, columns), x.dtype)

    def fill(start: int, stop: int) -> None:
        correlate_kernels.slide(x, bank, out, min(start * tile_rows, rows - tile_rows), min(stop * tile_rows, rows))

    run_ranges(fill, -(-rows // tile_rows), sliding_time(bank, rows, columns))
    return out


def paired_spectrum(channels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The transforms of ``x[0] + i x[1]``, ``x[2] + i x[3]`` and so on, zero-padded to `shape`.

    Correlating two such stacks gives the wanted response as its real part, so the pairs are never parted.
    """
    with borrow_plan((len(channels) + 1) // 2, shape, channels.dtype.type) as plan:
        return _transform(channels, plan).copy()


def _transform(channels: np.ndarray, plan: Plan) -> np.ndarray:
    count, rows, columns = channels.shape
    if (rows, columns) != plan.key[1] or count % 2:
        plan.space_reals.fill(0)
    plan.space_reals[:, :rows, 0 : 2 * columns : 2] = channels[0::2]
    plan.space_reals[: count // 2, :rows, 1 : 2 * columns : 2] = channels[1::2]
    plan.forward()
    return plan.frequency_reals.reshape(len(plan.frequency), -1)


def correlate_spectra(x: np.ndarray, bank: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Circular responses, (R, *shape), from the `paired_spectrum` of channels and a stack of filters'."""
    with borrow_plan(len(bank), shape, x.dtype.type) as plan:
        correlate_kernels.sum_products(x, bank, plan.frequency_reals.reshape(len(bank), -1))
        plan.backward()
        return plan.space_reals[:, :, 0 : 2 * shape[1] : 2] * (1 / (shape[0] * shape[1]))


def _correlate_by_fourier(x: np.ndarray, bank: np.ndarray, shape: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    spectrum, out = paired_spectrum(x, shape), np.empty((len(bank), *size), x.dtype)

    def fill(start: int, stop: int) -> None:
        with borrow_plan(len(spectrum), shape, x.dtype.type) as plan:
            for r in range(start, stop):
                out[r] = correlate_spectra(spectrum, _transform(bank[r], plan)[None], shape)[0, : size[0], : size[1]]

    run_ranges(fill, len(bank), _FOURIER_NANOSECONDS * len(bank) * spectrum.nbytes)
    return out


def unwrap_filter(h: ArrayLike, center: tuple[int, int]) -> np.ndarray:
    """Turn a filter trained on a peak at `center` into one that looks like the object and can slide.

    Parameters
    ----------
    h : array, (K, H, W) or (R, K, H, W)
    center : (x, y)
        Where the desired response peaked, in whole pixels.

    Returns
    -------
    array shaped like `h`
        The filter that a peak at the origin would have given. Its ``"valid"`` response peaks at the
        top-left corner of the matching patch.
    """
    h = numeric("h", h, {3: "(K, H, W)", 4: "(R, K, H, W)"})
    point = numeric("center", center, {1: "(x, y)"})
    if point.shape != (2,) or not all(float(value).is_integer() for value in point):
        raise ValueError(f"center must be (x, y) in whole pixels, got {center!r}")
    check_finite("h", h)
    x, y = point.astype(int)
    return np.roll(h, (y, x), axis=(-2, -1))
