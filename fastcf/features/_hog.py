"""Images to channels."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import aligned, check_memory, flag, run_ranges, threads_for, whole_number
from fastcf.features._dispatch import hog_kernels
from fastcf.features._images import as_image
from fastcf.geometry import Grid

if TYPE_CHECKING:
    from fastcf._hog import DenseHog

FHOG_CHANNELS = 31
MAX_CELL_SIZE, MAX_BLOCK_SIZE = 256, 16
_DIRECTIONS = np.arange(18)
# Channel k of a mirrored image is this channel of the original, mirrored.
FHOG_MIRROR = np.concatenate([(9 - _DIRECTIONS) % 18, 18 + (9 - _DIRECTIONS[:9]) % 9, [29, 30, 27, 28]])


def fhog(image: ArrayLike, cell_size: int = 8) -> np.ndarray:
    """Compute Felzenszwalb's 31 channels of oriented gradients.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4)
        Unsigned integers span their type's range; floats nominally span 0 to 1. Alpha is ignored.
    cell_size : int
        Side of a cell in pixels.

    Returns
    -------
    float32 array, (31, ny - 2, nx - 2)
        There are ``n = floor(size / cell_size + 0.5)`` cells along an axis, and the outer ring is dropped.
        Channels 0-17 are signed directions, 18-26 unsigned ones and 27-30 texture.
    """
    pixels = as_image(image)
    cell_size = whole_number("cell_size", cell_size, most=MAX_CELL_SIZE)
    height, width = pixels.shape[:2]
    least = max(3, (5 * cell_size + 1) // 2)
    if min(height, width) < least:
        raise ValueError(
            f"image must be at least {least}x{least} pixels (three cells of {cell_size}), got {height}x{width}"
        )
    rows, columns = ((2 * size + cell_size) // (2 * cell_size) - 2 for size in (height, width))
    check_memory("the channels of this image", 4 * FHOG_CHANNELS * rows * columns)
    channels = np.empty((FHOG_CHANNELS, rows, columns), np.float32)
    fill_fhog(pixels, None, cell_size, channels)
    return channels


def fill_fhog(pixels: np.ndarray, grid: Grid | None, cell_size: int, out: np.ndarray) -> None:
    """Write the FHOG of a checked image, resampled on the way if there is a `grid`."""

    def fill(start: int, stop: int) -> None:
        hog_kernels.fhog(hog_kernels.Rows(pixels, grid), cell_size, out, start, stop)

    run_ranges(fill, out.shape[1], out.shape[1] * out.shape[2] * (cell_size**2 + 16))


def dense_hog(
    image: ArrayLike, orientations: int = 9, cell_size: int = 6, block_size: int = 3, signed: bool = False
) -> np.ndarray:
    """Compute Kiani's oriented gradients, one value a pixel and direction.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4)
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
    float32 array, (orientations, H, W)
    """
    return dense_hog_of_each(as_image(image)[None], orientations, cell_size, block_size, signed)[0]


def dense_hog_of_each(
    stack: np.ndarray, orientations: int, cell_size: int, block_size: int, signed: bool
) -> np.ndarray:
    """(N, orientations, H, W) channels of a stack of checked images."""
    orientations = whole_number("orientations", orientations, most=360)
    cell_size = whole_number("cell_size", cell_size, most=MAX_CELL_SIZE)
    block_size = whole_number("block_size", block_size, most=MAX_BLOCK_SIZE)
    count, height, width, _ = stack.shape
    check_memory("the channels of this image", 4 * count * orientations * height * width)
    channels = aligned((count, orientations, height, width), np.float32)
    sums = aligned((height, -(-width // 64) * 64), np.float32), np.empty(height)
    boundaries, nanoseconds = _boundaries(orientations, flag("signed", signed)), 0.2 * channels.size

    def worker() -> "DenseHog":
        return hog_kernels.DenseHog(hog_kernels.Rows(stack[0]), *boundaries, cell_size, block_size)

    if count > 1 or threads_for(nanoseconds) == 1:
        worker().both_passes(channels, *sums, stack.strides[0])
    else:  # the first pass takes rows in pairs
        pairs, out = (height + 1) // 2, channels[0]
        run_ranges(lambda a, b: worker().first_pass(out, *sums, 2 * a, min(2 * b, height)), pairs, nanoseconds)
        run_ranges(lambda a, b: worker().second_pass(out, *sums, a, b), height, nanoseconds)
    return channels


@lru_cache(16)
def _boundaries(orientations: int, signed: bool) -> tuple[np.ndarray, int]:
    """The cotangents of the angles between directions, and how many of those angles are below 180 degrees."""
    degrees = (np.arange(orientations) + 0.5) * (360 if signed else 180) / orientations
    cotangents = np.round(np.tan(np.radians(90 - degrees % 180)), 12)
    return cotangents.astype(np.float32), int(np.count_nonzero(degrees < 180))
