"""Argument checks and size limits. Each error names the argument, what came and what is wanted."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_PIXELS = 178_956_970  # Pillow's own hard limit
MAX_BYTES = 2**33  # for any one array that fastcf sizes from its arguments
MAX_VALUE = 1e12  # sums of squares of anything smaller fit in float32
_MOST_SHOWN = 80  # characters of a refused value


def check_memory(what: str, size: float) -> None:
    """Refuse a job whose largest array would take more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise ValueError(f"{what} would need {min(size, 1e30) / 2**30:,.1f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def _shown(value: Any) -> str:
    if len(text := repr(value)) <= _MOST_SHOWN:
        return text
    return f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else f"{text[:_MOST_SHOWN]}..."


def _unwrapped(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(_unwrapped(value), Integral)):
        raise TypeError(f"{name} must be a whole number, got {_shown(value)}")
    if not least <= int(value) <= most:
        wanted = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {wanted}, got {value}")
    return int(value)


def number(name: str, value: Any, least: float = 0, most: float = math.inf, *, above: bool = False) -> float:
    """A finite real from `least` to `most`; with `above`, `least` itself is refused."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(_unwrapped(value), Real)):
        raise TypeError(f"{name} must be a number, got {_shown(value)}")
    if not (math.isfinite(value) and least <= float(value) <= most) or (above and value == least):
        wanted = f"above {least}" if above else f"at least {least}"
        if most < math.inf:
            wanted += f" and at most {most}"
        raise ValueError(f"{name} must be finite and {wanted}, got {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(_unwrapped(value), Integral | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {_shown(value)}")
    return bool(value)


def plane_shape(name: str, value: Any, most: float = math.inf) -> tuple[int, int]:
    if isinstance(value, str) or not hasattr(_unwrapped(value), "__len__") or len(value) != 2:
        raise ValueError(f"{name} must be (rows, columns), got {_shown(value)}")
    return whole_number(f"{name}[0]", value[0], most=most), whole_number(f"{name}[1]", value[1], most=most)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {_shown(value)}")
    return value


def numeric(name: str, value: ArrayLike, layouts: dict[int, str], *, complex_ok: bool = False) -> np.ndarray:
    """A non-empty array with one of `layouts`, such as ``{3: "(K, H, W)"}``. It is not copied."""
    if type(value) is np.ndarray:
        array = value
    else:
        refuse_masked(name, value)
        try:
            array = np.asarray(value)
        except ValueError:
            raise ValueError(f"{name} must be an array, but its parts differ in shape") from None
    if array.dtype.kind not in ("fiubc" if complex_ok else "fiub"):
        raise TypeError(f"{name} must hold {'numbers' if complex_ok else 'real numbers'}, got {array.dtype}")
    if array.ndim not in layouts or array.size == 0:
        wanted = " or ".join(dict.fromkeys(layouts.values()))
        advice = _axis_advice(name, array, layouts)
        raise ValueError(f"{name} must be a non-empty array of shape {wanted}, got {array.shape}{advice}")
    return array


def refuse_masked(name: str, value: object) -> None:
    """NumPy drops the mask when it converts a masked array, or a list of them."""
    if isinstance(value, list | tuple):
        if value and not isinstance(value[0], (int, float, np.generic)):
            for part in value:
                refuse_masked(name, part)
    elif isinstance(value, np.ndarray) and hasattr(value, "mask") and value.mask.any():  # np.ma is slow to import
        raise TypeError(f"{name} is a masked array, whose mask would be lost; drop those values or use .filled()")


def _axis_advice(name: str, array: np.ndarray, layouts: dict[int, str]) -> str:
    if array.size == 0 or array.ndim == 0:
        return ""
    missing = min(layouts) - array.ndim
    if missing > 0:
        return f"; if it is a single one, pass {name}[{', '.join(['None'] * missing)}]"
    if array.ndim - 1 in layouts and len(array) == 1:
        return f"; pass {name}[0]"
    return ""


def transpose_advice(name: str, shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> str:
    """A clause for an error, if a transpose would make `shape` end in `wanted`. None matches any size."""
    axes = list(range(len(shape)))
    channels_first = [*axes[:-3], axes[-1], *axes[-3:-1]]
    swapped = [*axes[:-2], *axes[:-3:-1]]
    for order in (channels_first, swapped) if len(shape) > 2 else (swapped,):
        sizes = [shape[axis] for axis in order]
        if order != axes and all(want in (None, size) for want, size in zip(wanted[::-1], sizes[::-1], strict=False)):
            return f"; if its axes are in another order, pass {name}.transpose{tuple(order)}"
    return ""


def precision(*arrays: np.ndarray) -> type[np.floating]:
    """float32 if every array is single precision or less, else float64."""
    for array in arrays:
        if array.dtype.char not in "feF":
            return np.float64
    return np.float32


def check_finite(name: str, array: np.ndarray) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")


def check_magnitude(name: str, largest: float, limit: float = MAX_VALUE) -> None:
    """Refuse data from its largest absolute value, which is NaN if any value is."""
    if not math.isfinite(largest):
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    if largest > limit:
        raise ValueError(f"{name} must stay within +-{limit:g}, but reaches {largest:g}; rescale it")


def check_values(name: str, array: np.ndarray, limit: float = MAX_VALUE) -> None:
    """Refuse an array that is not finite, or that passes `limit`."""
    check_magnitude(name, max(float(array.max()), -float(array.min())), limit)


def finite_result(result: np.ndarray, **inputs: np.ndarray) -> np.ndarray:
    """Pass a finite result; otherwise blame an input. This spares a pass over large, healthy inputs."""
    if np.isfinite(result).all():
        return result
    for name, array in inputs.items():
        check_finite(name, array)
    raise overflow(result.dtype, *inputs)


def overflow(dtype: Any, *names: str) -> ValueError:
    return ValueError(f"the result overflows {np.dtype(dtype)}; rescale {' or '.join(names) or 'the data'}")
