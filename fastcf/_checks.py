"""Argument checks and size limits. Each error names the argument, what came and what is wanted."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_PIXELS = 178_956_970  # Pillow's own hard limit
MAX_SIDE_PIXELS = 2**20
MAX_BYTES = 2**33  # for any one array that fastcf sizes from its arguments
MAX_VALUE = 1e12  # sums of squares of anything smaller fit in float32
# As arrays, Pillow images in these modes would pass for grey, RGB or RGBA.
_MISREAD_MODES = ("P", "PA", "LA", "CMYK", "YCbCr", "HSV", "LAB")


def check_memory(what: str, size: float) -> None:
    """Refuse a job whose largest array would take more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise ValueError(f"{what} would need {min(size, 1e30) / 2**30:,.1f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not least <= int(value) <= most:
        wanted = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {wanted}, got {value}")
    return int(value)


def number(name: str, value: Any, least: float = 0, most: float = math.inf, *, above: bool = False) -> float:
    """A finite real from `least` to `most`; with `above`, `least` itself is refused."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (math.isfinite(value) and least <= float(value) <= most) or (above and value == least):
        wanted = f"{'above' if above else 'at least'} {least}" + (f" and at most {most}" * (most < math.inf))
        raise ValueError(f"{name} must be finite and {wanted}, got {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def plane_shape(name: str, value: Any, most: float = math.inf) -> tuple[int, int]:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f"{name} must be (rows, columns), got {value!r}")
    return whole_number(f"{name}[0]", value[0], most=most), whole_number(f"{name}[1]", value[1], most=most)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def numeric(name: str, value: ArrayLike, layouts: dict[int, str], *, complex_ok: bool = False) -> np.ndarray:
    """A non-empty array with one of `layouts`, such as ``{3: "(K, H, W)"}``. It is not copied."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its parts differ in shape") from None
    if array.dtype.kind not in ("fiubc" if complex_ok else "fiub"):
        raise TypeError(f"{name} must hold {'' if complex_ok else 'real '}numbers, got {array.dtype}")
    if array.ndim not in layouts or array.size == 0:
        wanted = " or ".join(dict.fromkeys(layouts.values()))
        raise ValueError(f"{name} must be a non-empty array of shape {wanted}, got {array.shape}")
    return array


def precision(*arrays: np.ndarray) -> type[np.floating]:
    """float32 if every array is single precision or less, else float64."""
    return np.float32 if all(array.dtype.char in "efF" for array in arrays) else np.float64


def check_finite(name: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")


def check_magnitude(name: str, largest: float, limit: float = MAX_VALUE) -> None:
    """Refuse data from its largest absolute value, which is NaN if any value is."""
    if not math.isfinite(largest):
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    if largest > limit:
        raise ValueError(f"{name} must stay within +-{limit:g}, but reaches {largest:g}; rescale it")


def finite_result(result: np.ndarray, **inputs: np.ndarray) -> np.ndarray:
    """Pass a finite result; otherwise blame an input. This spares a pass over large, healthy inputs."""
    if np.isfinite(result).all():
        return result
    for name, array in inputs.items():
        check_finite(name, array)
    raise ValueError(f"the result overflows {result.dtype}; rescale {' or '.join(inputs) or 'the data'}")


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
