"""Resampling boxes of an image to a fixed shape."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_memory, plane_shape, run_ranges
from fastcf.features._dispatch import warp_kernels
from fastcf.features._images import MAX_SIDE_PIXELS, has_other_bands, image_view, is_readable, pixel_array, to_readable
from fastcf.geometry import MOST_SIDE, as_boxes, as_floats

_MIN_LATTICE = 4  # cells a side that `sample_affine` needs
_NANOSECONDS_A_VALUE = 1.0


def crop(image: ArrayLike, box: ArrayLike, shape: tuple[int, int], angle: ArrayLike = 0) -> np.ndarray:
    """Resample a box of an image to `shape`, without aliasing.

    Along an axis that shrinks, each output pixel is the mean of the area that it covers; along one that grows,
    it is interpolated linearly. Past the border, edge pixels repeat. Only the pixels near the box are read, so
    the time does not depend on the size of the image.

    Parameters
    ----------
    image : array, (H, W) or (H, W, bands)
        Unsigned integers span their type's range; floats nominally span 0 to 1. Four bands are RGBA, and alpha
        is dropped. A shape with 1, 3 or 4 first and not last is refused, as an image whose colours come first.
    box : (x0, y0, x1, y1), or array (n, 4)
        On pixel edges. It may be fractional, and lie partly or wholly outside the image.
    shape : (rows, columns)
    angle : float, or array (n,)
        Degrees by which the box is turned about its centre, anticlockwise on screen. An object that is
        turned by this angle comes out upright.

    Returns
    -------
    float32 array, (rows, columns) or (rows, columns, bands)
        White is 1. It has an axis of bands if `image` has one, and n boxes add a first axis of length n.

    Examples
    --------
    >>> crop(np.array([[0, 255, 255, 255]], np.uint8), (0, 0, 4, 1), (1, 2)).tolist()
    [[0.5, 1.0]]
    """
    array = pixel_array(image, "image")
    pixels = array if has_other_bands(array) else image_view(array, "image")
    boxes = as_boxes(box, "box", limit=MOST_SIDE)
    is_single = len(boxes) == 1 and len(box) == 4  # type: ignore[arg-type]  # a bare box, not a list of one
    rows, columns = plane_shape("shape", shape, most=MAX_SIDE_PIXELS)
    angles = _as_angles(angle, len(boxes))
    colours = pixels.shape[2]
    check_memory("the crops", 4 * len(boxes) * rows * columns * colours)
    crops = np.empty((len(boxes), rows, columns, colours), np.float32)

    def fill(start: int, stop: int) -> None:
        if not any(angles[start:stop]):
            _fill_upright(pixels, boxes[start:stop], crops[start:stop])
            return
        for n in range(start, stop):
            _fill_turned(pixels, boxes[n], angles[n], crops[n])

    if colours not in (1, 3):  # the kernels read only grey and RGB
        for band in range(colours):
            crops[..., band] = crop(pixels[..., band], boxes, (rows, columns), angles)
    elif len(boxes):
        run_ranges(fill, len(boxes), _NANOSECONDS_A_VALUE * crops.size)
    result = crops[..., 0] if array.ndim == 2 else crops
    return result[0] if is_single else result


def _as_angles(angle: ArrayLike, count: int) -> list[float]:
    """One angle a box, from 0 up to 360."""
    if isinstance(angle, (int, float)) and math.isfinite(angle):
        return [angle % 360] * count
    angles = as_floats("angle", angle, "a number of degrees")
    if angles.shape not in ((), (count,)):
        raise ValueError(f"angle must be a number or have one value a box, got shape {angles.shape} for {count} boxes")
    degrees = angles.ravel().tolist()
    if not all(map(math.isfinite, degrees)):
        raise ValueError("angle must be finite, but holds NaN or infinity")
    degrees = [each % 360 for each in degrees]
    return degrees if angles.ndim else degrees * count


def _fill_upright(pixels: np.ndarray, boxes: np.ndarray, out: np.ndarray) -> None:
    if not _has_plain_rows(pixels):
        pixels, boxes = _plain_copy_around(pixels, boxes)
    if not warp_kernels.average_areas(pixels, boxes, out):
        raise ValueError("image must be finite as float32, but holds NaN or infinity near the box")


def _has_plain_rows(pixels: np.ndarray) -> bool:
    """Whether each row is one run of values, as in RGB, BGR and RGBA frames and in slices of them."""
    _, column_step, colour_step = pixels.strides
    colours_adjoin = pixels.shape[2] == 1 or abs(colour_step) == pixels.itemsize
    return colours_adjoin and 0 < column_step <= 4 * pixels.itemsize and is_readable(pixels)


def _plain_copy_around(pixels: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A copy of the part of the image that the boxes need, and the boxes in its coordinates."""
    size = np.array(pixels.shape[1::-1])
    left, top = np.clip(boxes[:, :2].min(axis=0) - 1, 0, size - 1).astype(np.intp)
    right, bottom = np.clip(boxes[:, 2:].max(axis=0) + 2, 1, size).astype(np.intp)
    part = np.array(to_readable(pixels[top:bottom, left:right]), order="C")
    return part, boxes - (left, top, left, top)


class _Lattice(NamedTuple):
    """Equal cells along one axis of an image."""

    start: float
    stop: float
    cells: int
    anchor: float  # the position of the first sample, in cells from the centre of the first


def _lattice(first: float, centre: float, reach: float, size: int, cell: float) -> _Lattice:
    """Cells of `cell` pixels under the samples within `reach` of `centre`, of which one is at `first`."""
    # Lining the cells up with the pixels, or else with the samples, spares quarter turns a second blur.
    origin = 0.5 if cell == 1 else first
    # Further outside the image than one cell, nothing changes any more.
    low = math.floor((min(max(centre - reach, -cell), size) - origin) / cell)
    high = math.ceil((max(min(centre + reach, size + cell), 0) - origin) / cell)
    cells = max(high - low + 1, _MIN_LATTICE)
    start = origin + (low - 0.5) * cell
    return _Lattice(start, start + cells * cell, cells, (first - origin) / cell - low)


def _fill_turned(pixels: np.ndarray, box: np.ndarray, degrees: float, out: np.ndarray) -> None:
    """Shrink both axes as far as the finer one allows, turn the result, then shrink the coarser axis the rest."""
    if degrees == 0:
        _fill_upright(pixels, box[None], out[None])
        return
    x0, y0, x1, y1 = box.tolist()
    rows, columns, colours = out.shape
    x_step, y_step = (x1 - x0) / columns, (y1 - y0) / rows
    cell = max(min(x_step, y_step), 1.0)
    fine_columns = columns * _samples_a_step(x_step / cell)
    fine_rows = rows * _samples_a_step(y_step / cell)
    if (fine_rows, fine_columns) == (rows, columns):
        _sample_turned(pixels, box, degrees, cell, out)
        return
    if max(fine_rows, fine_columns) > MAX_SIDE_PIXELS:
        raise ValueError(f"box {(x0, y0, x1, y1)} is too long and thin to turn; give shape more nearly its proportions")
    check_memory("turning this box", 4 * fine_rows * fine_columns * colours)
    fine = np.empty((fine_rows, fine_columns, colours), np.float32)
    _sample_turned(pixels, box, degrees, cell, fine)
    _fill_upright(fine, np.array([[0.0, 0.0, fine_columns, fine_rows]]), out[None])


def _samples_a_step(cells: float) -> int:
    return max(math.ceil(cells - 1e-6), 1)  # rounding must not double the work for a box of the same proportions


def _sample_turned(pixels: np.ndarray, box: np.ndarray, degrees: float, cell: float, out: np.ndarray) -> None:
    """Average the image over upright squares of `cell` pixels, and interpolate those along the turned box."""
    x0, y0, x1, y1 = box.tolist()
    rows, columns, colours = out.shape
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x_step, y_step = (x1 - x0) / columns, (y1 - y0) / rows
    centre_x, centre_y = (x0 + x1) / 2, (y0 + y1) / 2
    # The outermost samples lie this far from the centre, along the box's own axes.
    half_width, half_height = x_step * (columns - 1) / 2, y_step * (rows - 1) / 2
    first_x = centre_x - half_width * cos - half_height * sin
    first_y = centre_y + half_width * sin - half_height * cos
    x = _lattice(first_x, centre_x, half_width * abs(cos) + half_height * abs(sin), pixels.shape[1], cell)
    y = _lattice(first_y, centre_y, half_width * abs(sin) + half_height * abs(cos), pixels.shape[0], cell)

    upright = np.empty((y.cells + 1, x.cells, colours), np.float32)  # the kernel wants a spare row
    _fill_upright(pixels, np.array([[x.start, y.start, x.stop, y.stop]]), upright[None, :-1])
    across = (cos * x_step / cell, -sin * x_step / cell)
    down = (sin * y_step / cell, cos * y_step / cell)
    warp_kernels.sample_affine(upright, (x.anchor, y.anchor), across, down, out)
