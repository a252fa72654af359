"""Checking an image, and viewing it in a type that the kernels read."""

from typing import Any

import numpy as np

from fastcf._runtime import MAX_PIXELS, check_magnitude

MAX_SIDE_PIXELS = 2**20
# As arrays, Pillow images in these modes would pass for grey, RGB or RGBA.
_MISREAD_MODES = ("P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB")


def as_image(value: Any, name: str = "image") -> np.ndarray:
    """An (H, W, 1 or 3) image of a type that the kernels read; a view wherever possible."""
    if getattr(value, "mode", None) in _MISREAD_MODES:
        value = value.convert("RGBA")
    try:
        image = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its rows differ in length") from None
    if image.dtype.kind not in "ufb":
        got = str(image.dtype) if image.dtype.kind in "ic" else type(value).__name__
        got += "; for values from 0 to 255, use np.asarray(image, np.uint8)" * (image.dtype.kind == "i")
        raise TypeError(f"{name} must be an array of unsigned integers or of floats from 0 to 1, got {got}")
    if image.ndim == 2:
        image = image[:, :, None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or image.size == 0:
        raise ValueError(f"{name} must be non-empty, of shape (H, W) or (H, W, 1|3|4), got {np.shape(value)}")
    pixels = image.shape[0] * image.shape[1]
    if pixels > MAX_PIXELS:
        raise ValueError(
            f"{name} has {pixels:,} pixels, which would need {12 * pixels / 2**30:.1f} GiB as floats; "
            f"the limit is {MAX_PIXELS:,} pixels"
        )
    if max(image.shape) > MAX_SIDE_PIXELS:
        raise ValueError(f"{name} must be at most {MAX_SIDE_PIXELS:,} pixels a side, got {image.shape[:2]}")
    image = image[:, :, :3]
    if image.dtype.kind == "u" and image.itemsize > 2:
        return image / np.iinfo(image.dtype).max
    if image.dtype.char not in "BHfd":
        image = image.astype(np.float32)
    elif not (image.dtype.isnative and image.flags.aligned):
        image = image.astype(image.dtype.char)
    if image.dtype.kind == "f":
        check_magnitude(name, max(float(image.max()), -float(image.min())))
    return image
