"""Grey images whose samples are not plain bytes: 12, 16 or 32 bits, signed or float."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

_WHITE = 65535
_WHITE_IS_ZERO = 0  # a value of PhotometricInterpretation
_UNSIGNED = (1,)  # values of SampleFormat
_SIGNED = (2,)
_GDAL_NODATA = 42113  # the tag in which maps and elevation models name the value of a missing pixel
_USUAL_FILLS = (-999, -9999, -32767, -32768, -99999, -(2**31))  # for a missing pixel, in files without that tag
_LEAST_HUGE_FILL = 1e30  # floats are filled with values near their limit, of either sign
_NATIVE_RAW_MODES = {"F;32BF": "F;32NF", "I;32BS": "I;32NS", "I;16BS": "I;16NS"}


def is_deep(image: Image.Image) -> bool:
    is_signed = _tiff_tags(image).get(ExifTags.Base.SampleFormat) == _SIGNED
    return is_signed or image.mode.startswith(("I", "F"))


def read_as_uint16(image: Image.Image) -> NDArray[np.uint16]:
    """Decode to values that run from black at 0 to white at 65535."""
    tags = _tiff_tags(image)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _expect_native_order(image)
    values = np.asarray(image)
    # Pillow decodes int8 as uint8, and uint32 as int32.
    if values.dtype == np.uint8:
        values = values.view(np.int8)
    elif tags and values.dtype == np.int32 and tags.get(ExifTags.Base.SampleFormat, _UNSIGNED) == _UNSIGNED:
        values = values.view(np.uint32)
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        grey = np.rint(values * (_WHITE / 4095)).astype(np.uint16)
    elif values.dtype.kind == "u" and values.itemsize == 2:
        grey = values.astype(np.uint16)
    else:
        grey = _fit_range(values, float(tags.get(_GDAL_NODATA, "nan")))
    if tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        grey = _WHITE - grey
    if (transparent := image.info.get("transparency")) is not None:
        grey[grey == transparent] = _WHITE
    return grey


def _tiff_tags(image: Image.Image) -> Mapping[int, Any]:
    return getattr(image, "tag_v2", {})


def _expect_native_order(image: TiffImagePlugin.TiffImageFile) -> None:
    """libtiff, which decompresses, returns native byte order; Pillow would swap some big-endian kinds again."""
    for index, tile in enumerate(image.tile):
        if tile.codec_name == "libtiff" and isinstance(tile.args, tuple):
            raw_mode, *others = tile.args
            image.tile[index] = tile._replace(args=(_NATIVE_RAW_MODES.get(raw_mode, raw_mode), *others))


def _fit_range(values: np.ndarray, no_data: float) -> NDArray[np.uint16]:
    """Keep the usual scale where the values fit it, else stretch them. Missing values become 0."""
    is_valid = np.isfinite(values) & (values != no_data)
    if values.dtype.kind == "f":
        is_valid &= np.abs(values) < _LEAST_HUGE_FILL
    if not is_valid.any():
        return np.zeros(values.shape, np.uint16)
    is_valid &= ~_is_undeclared_fill(values, is_valid)
    low, high = values[is_valid].min(), values[is_valid].max()
    is_float = values.dtype.kind == "f"
    if is_float and low >= 0 and 1 / 255 <= high <= 1:  # fainter floats would round to a few levels
        return np.rint(np.where(is_valid, values, 0) * _WHITE).astype(np.uint16)
    if not is_float and values.itemsize > 1 and low >= 0 and high <= _WHITE:
        return np.where(is_valid, values, 0).astype(np.uint16)
    return np.rint(stretch_to_range(np.where(is_valid, values, low)) * _WHITE).astype(np.uint16)


def _is_undeclared_fill(values: np.ndarray, is_valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A usual fill value far below all the others would take most of the range, and leave the image flat."""
    lowest = float(values[is_valid].min())
    if lowest in _USUAL_FILLS:
        others = values[is_valid & (values != lowest)].astype(np.float64)
        if others.size and 0 < np.ptp(others) < others.min() - lowest:
            return values == lowest
    return np.zeros(values.shape, bool)


def stretch_to_range(pixels: np.ndarray) -> NDArray[np.float64]:
    """Map the lowest value to 0 and the highest to 1."""
    shifted = pixels.astype(np.float64) - pixels.min()
    return shifted / (shifted.max() or 1)
