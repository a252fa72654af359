"""The two histograms of oriented gradients: Felzenszwalb's by cells, and Kiani's by pixels."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import aligned, ceil_div, check_memory, flag, run_ranges, threads_for, whole_number
from fastcf.features._dispatch import hog_kernels
from fastcf.features._images import checked_values, image_view, pixel_array
from fastcf.geometry import Grid

if TYPE_CHECKING:
    from fastcf._hog import DenseHog

FHOG_CHANNELS = 31
MAX_CELL_SIZE = 256
MAX_BLOCK_SIZE = 16
_ENERGY_PADDING = 64  # the kernel sums four vectors of a row at a time
_DIRECTIONS = np.arange(18)
# Channel k of a mirrored image is this channel of the original, mirrored.
FHOG_MIRROR = np.concatenate([(9 - _DIRECTIONS) % 18, 18 + (9 - _DIRECTIONS[:9]) % 9, [29, 30, 27, 28]])


def fhog(image: ArrayLike, cell_size: int = 8) -> np.ndarray:
    """Compute Felzenszwalb's 31 channels of oriented gradients.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4), or a batch (N, H, W, 1|3|4)
        Unsigned integers span their type's range; floats nominally span 0 to 1. Alpha is ignored.
    cell_size : int
        Side of a cell in pixels.

    Returns
    -------
    float32 array, (31, ny - 2, nx - 2), or (N, 31, ny - 2, nx - 2) for a batch
        There are ``n = floor(size / cell_size + 0.5)`` cells along an axis, and the outer ring is dropped.
        Channels 0-17 are signed directions, 18-26 unsigned ones and 27-30 texture.
    """
    pixels = image_view(pixel_array(image, "image"), "image", batch_ok=True)
    cell_size = whole_number("cell_size", cell_size, most=MAX_CELL_SIZE)
    rows, columns = _fhog_shape(pixels.shape[-3], pixels.shape[-2], cell_size)
    shape = (*pixels.shape[:-3], FHOG_CHANNELS, rows, columns)
    check_memory("the channels of this image", 4 * math.prod(shape))
    pixels = checked_values(pixels, "image")
    channels = np.empty(shape, np.float32)
    if pixels.ndim == 3:
        fill_fhog(pixels, None, cell_size, channels)
    elif len(pixels):
        _fill_fhog_batch(pixels, cell_size, channels)
    return channels


def _fhog_shape(height: int, width: int, cell_size: int) -> tuple[int, int]:
    least = max(3, ceil_div(5 * cell_size, 2))
    if min(height, width) < least:
        raise ValueError(
            f"image must be at least {least}x{least} pixels (three cells of {cell_size}), got {height}x{width}"
        )
    return (2 * height + cell_size) // (2 * cell_size) - 2, (2 * width + cell_size) // (2 * cell_size) - 2


def _fhog_nanoseconds(cells: int, cell_size: int) -> int:
    return cells * (cell_size**2 + 16)


def fill_fhog(pixels: np.ndarray, grid: Grid | None, cell_size: int, out: np.ndarray) -> None:
    """Write the FHOG of a checked image, resampled on the way if there is a `grid`."""

    def fill(start: int, stop: int) -> None:
        hog_kernels.fhog(hog_kernels.Rows(pixels, grid), cell_size, out, start, stop)

    _, rows, columns = out.shape
    run_ranges(fill, rows, _fhog_nanoseconds(rows * columns, cell_size))


def _fill_fhog_batch(batch: np.ndarray, cell_size: int, out: np.ndarray) -> None:
    def fill(start: int, stop: int) -> None:
        hog_kernels.fhog_batch(hog_kernels.Rows(batch), cell_size, out, start, stop)

    count, _, rows, columns = out.shape
    run_ranges(fill, count, _fhog_nanoseconds(count * (rows + 2) * (columns + 2), cell_size))


def dense_hog(
    image: ArrayLike, orientations: int = 9, cell_size: int = 6, block_size: int = 3, signed: bool = False
) -> np.ndarray:
    """Compute Kiani's oriented gradients, one value a pixel and direction.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4), or a batch (N, H, W, 1|3|4)
        Colour becomes grey as ``0.2125 R + 0.7154 G + 0.0721 B``.
    orientations : int
        Number of directions. A gradient half-way between two goes to the smaller angle.
    cell_size : int
        Side in pixels of the sliding window over which each channel is averaged.
    block_size : int
        Side in cells of the sliding window that normalises contrast.
    signed : bool
        Spread the directions over 360 degrees rather than 180.

    Returns
    -------
    float32 array, (orientations, H, W), or (N, orientations, H, W) for a batch
    """
    pixels = image_view(pixel_array(image, "image"), "image", batch_ok=True)
    batch = pixels if pixels.ndim == 4 else pixels[None]
    check_memory("the channels of this image", 4 * math.prod(batch.shape[:3]))  # before any pixel is read
    channels = dense_hog_of_each(checked_values(batch, "image"), orientations, cell_size, block_size, signed)
    return channels if pixels.ndim == 4 else channels[0]


def dense_hog_of_each(
    stack: np.ndarray, orientations: int, cell_size: int, block_size: int, signed: bool
) -> np.ndarray:
    """(N, orientations, H, W) channels of a stack of checked images."""
    orientations = whole_number("orientations", orientations, most=360)
    cell_size = whole_number("cell_size", cell_size, most=MAX_CELL_SIZE)
    block_size = whole_number("block_size", block_size, most=MAX_BLOCK_SIZE)
    boundaries = _boundaries(orientations, flag("signed", signed))
    count, height, width, _ = stack.shape
    check_memory("the channels of this image", 4 * count * orientations * height * width)
    channels = aligned((count, orientations, height, width), np.float32)
    nanoseconds = 0.2 * channels.size

    def new_worker() -> DenseHog:
        return hog_kernels.DenseHog(hog_kernels.Rows(stack), *boundaries, cell_size, block_size)

    def fill_images(start: int, stop: int) -> None:
        new_worker().both_passes(channels, *_row_sums(height, width), start, stop)

    if count == 1 and threads_for(nanoseconds) > 1:
        _fill_dense_by_rows(new_worker, channels[0], nanoseconds)
    elif count:
        run_ranges(fill_images, count, nanoseconds)
    return channels


def _fill_dense_by_rows(new_worker: Callable[[], DenseHog], out: np.ndarray, nanoseconds: float) -> None:
    """Split one image among threads, which must all finish the first pass before the second."""
    _, height, width = out.shape
    sums = _row_sums(height, width)

    def average_pairs(start: int, stop: int) -> None:
        new_worker().first_pass(out, *sums, 2 * start, min(2 * stop, height))

    def normalise(start: int, stop: int) -> None:
        new_worker().second_pass(out, *sums, start, stop)

    run_ranges(average_pairs, ceil_div(height, 2), nanoseconds)
    run_ranges(normalise, height, nanoseconds)


def _row_sums(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for what the first pass leaves for the second: each pixel's energy, and each row's summed magnitude."""
    pitch = ceil_div(width, _ENERGY_PADDING) * _ENERGY_PADDING
    return aligned((height, pitch), np.float32), np.empty(height)


class _Boundaries(NamedTuple):
    """The angles half-way between directions."""

    cotangents: np.ndarray
    upper_count: int  # how many of them are below 180 degrees


@lru_cache(16)
def _boundaries(orientations: int, signed: bool) -> _Boundaries:
    degrees = (np.arange(orientations) + 0.5) * (360 if signed else 180) / orientations
    cotangents = np.round(np.tan(np.radians(90 - degrees % 180)), 12)
    return _Boundaries(cotangents.astype(np.float32), int(np.count_nonzero(degrees < 180)))
