"""What every decoder's pixels go through: the size limit, and the way from samples to grey or RGB."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fastcf._runtime import MAX_PIXELS

Pixels = NDArray[np.uint8] | NDArray[np.uint16]

_WHITE = 65535
_NO_DATA_TOLERANCE = 1e-5  # the declared value is text, often rounded to six digits


def check_pixel_count(count: int) -> None:
    if count > MAX_PIXELS:
        raise Image.DecompressionBombError


def pixels_of_picture(image: Image.Image) -> Pixels:
    """Decode to grey or RGB, with transparency laid over white."""
    image.load()
    if image.mode.startswith(("I", "F")):
        grey = as_uint16(np.asarray(image))
        grey[grey == image.info.get("transparency", -1)] = _WHITE
        return grey
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return np.array(image if image.mode == mode else image.convert(mode))
    layer = image.convert(mode + "A")
    canvas = Image.new(mode, image.size, "white")
    canvas.paste(layer, mask=layer)
    return np.array(canvas)


def as_uint16(values: np.ndarray, no_data: float = np.nan) -> NDArray[np.uint16]:
    """Keep the usual scale where the values fit it, else stretch them. Missing values become 0."""
    if values.dtype.kind == "u" and values.itemsize == 2:
        return values.astype(np.uint16)
    is_float = values.dtype.kind == "f"
    with np.errstate(all="ignore"):  # the no-data value is often the largest float
        is_valid = np.isfinite(values) & ~np.isclose(values, no_data, _NO_DATA_TOLERANCE if is_float else 0, 0)
    if not is_valid.any():
        return np.zeros(values.shape, np.uint16)
    low, high = values[is_valid].min(), values[is_valid].max()
    if is_float and low >= 0 and 1 / 255 <= high <= 1:  # fainter floats would round to a few levels
        return np.rint(np.where(is_valid, values, 0).astype(np.float32) * _WHITE).astype(np.uint16)
    if not is_float and values.itemsize > 1 and low >= 0 and high <= _WHITE:
        return np.where(is_valid, values, 0).astype(np.uint16)
    return np.rint(stretch_to_range(np.where(is_valid, values, low)) * _WHITE).astype(np.uint16)


def stretch_to_range(pixels: np.ndarray) -> NDArray[np.float64]:
    """Map the lowest value to 0 and the highest to 1."""
    shifted = pixels.astype(np.float64) - pixels.min()
    return shifted / (shifted.max() or 1)
