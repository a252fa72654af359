"""Checking images, and viewing them in a type that the kernels read."""

from typing import Any

import numpy as np

from fastcf._runtime import MAX_PIXELS, check_magnitude, check_memory, refuse_masked

MAX_SIDE_PIXELS = 2**20
_COLOURS = (1, 3, 4)
# As arrays, Pillow images in these modes would pass for grey, RGB or RGBA.
_MISREAD_MODES = ("P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB")


def as_image(value: Any, name: str = "image") -> np.ndarray:
    """A finite (H, W, 1 or 3) image of a type that the kernels read; a view wherever possible."""
    return checked_values(image_view(pixel_array(value, name), name), name)


def pixel_array(value: Any, name: str) -> np.ndarray:
    """An array of any shape, whose type has a known range of intensities."""
    if getattr(value, "mode", None) in _MISREAD_MODES:
        value = value.convert("RGBA")
    refuse_masked(name, value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its rows differ in length, or its images in size") from None
    if array.dtype.kind not in "ufb":
        got = str(array.dtype) if array.dtype.kind in "ic" else type(value).__name__
        if array.dtype.kind == "i":
            got += "; for values from 0 to 255, use np.asarray(image, np.uint8)"
        raise TypeError(f"{name} must be an array of unsigned integers or of floats from 0 to 1, got {got}")
    return array


def image_view(array: np.ndarray, name: str, *, batch_ok: bool = False) -> np.ndarray:
    """A view as (H, W, 1 or 3), or with `batch_ok` as (N, H, W, 1 or 3) too. No pixel is read."""
    view = array[:, :, None] if array.ndim == 2 else array
    is_batch = batch_ok and view.ndim == 4
    if not (view.ndim == 3 or is_batch) or view.shape[-1] not in _COLOURS or 0 in view.shape[-3:]:
        raise ValueError(_shape_error(array.shape, name, batch_ok))
    height, width, colours = view.shape[-3:]
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"{name} has {height * width:,} pixels, which would need {12 * height * width / 2**30:.1f} GiB as floats; "
            f"the limit is {MAX_PIXELS:,} pixels"
        )
    if max(height, width) > MAX_SIDE_PIXELS:
        raise ValueError(f"{name} must be at most {MAX_SIDE_PIXELS:,} pixels a side, got {(height, width)}")
    return view[..., :3] if colours == 4 else view


def has_other_bands(array: np.ndarray) -> bool:
    """Whether it is (H, W, bands), and neither its last axis nor its first could be that of an image's colours."""
    return array.ndim == 3 and array.size > 0 and array.shape[2] not in _COLOURS and len(array) not in _COLOURS


def is_readable(pixels: np.ndarray) -> bool:
    return pixels.dtype.char in "BHfd" and pixels.dtype.isnative and pixels.flags.aligned


def to_readable(pixels: np.ndarray) -> np.ndarray:
    """The same intensities in a type that the kernels read."""
    if is_readable(pixels):
        return pixels
    check_memory("these pixels as floats", 8 * pixels.size)
    if pixels.dtype.kind == "u" and pixels.itemsize > 2:
        return pixels / np.iinfo(pixels.dtype).max
    return pixels.astype(pixels.dtype.char if pixels.dtype.char in "BHfd" else np.float32)


def checked_values(pixels: np.ndarray, name: str) -> np.ndarray:
    """`to_readable`, refusing values that are not finite or whose squares would overflow."""
    if pixels.dtype.kind == "u" and pixels.itemsize > 2 and pixels.size:
        _check_range_is_used(pixels, name)
    pixels = to_readable(pixels)
    if pixels.dtype.kind == "f" and pixels.size:
        check_magnitude(name, max(float(pixels.max()), -float(pixels.min())))
    return pixels


def _check_range_is_used(pixels: np.ndarray, name: str) -> None:
    """Small values in a wide type would all be taken for black."""
    white = np.iinfo(pixels.dtype).max
    if 0 < (brightest := int(pixels.max())) <= white >> 16:
        raise ValueError(
            f"{name} is {pixels.dtype}, in which white is {white:,}, but reaches only {brightest:,}; "
            "convert it to uint8 or uint16, or divide it by its own white"
        )


def _shape_error(shape: tuple[int, ...], name: str, batch_ok: bool) -> str:
    message = f"{name} must be non-empty, of shape (H, W) or (H, W, 1|3|4)"
    if batch_ok:
        message += ", or a batch (N, H, W, 1|3|4)"
    message += f", got {shape}"
    if 0 in shape:
        return message
    if len(shape) == 3 and shape[0] in _COLOURS:
        message += f"; if colours come first, pass {name}.transpose(1, 2, 0)"
    if batch_ok and len(shape) == 3:
        message += f"; for a batch of grey images, pass {name}[..., None]"
    if batch_ok and len(shape) == 4 and shape[1] in _COLOURS:
        message += f"; if colours come second, pass {name}.transpose(0, 2, 3, 1)"
    return message
