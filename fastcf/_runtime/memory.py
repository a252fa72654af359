"""Arrays laid out for the kernels, and results worth keeping."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from fastcf._runtime import _runner
from fastcf._runtime.checks import check_memory

CACHE_LINE = 64
Value = TypeVar("Value")


def ceil_div(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


aligned: Callable[[tuple[int, ...], Any], np.ndarray] = _runner.aligned


class cached_property(Generic[Value]):
    """As in `functools`, but without Python 3.11's lock, which all instances share and a fork can leave held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))


def contiguous(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """The array itself, or a copy that is within the size limit."""
    flags, dtype = array.flags, array.dtype if dtype is None else np.dtype(dtype)
    if flags.c_contiguous and flags.aligned and dtype == array.dtype:
        return array
    check_memory("a copy of this array", array.size * dtype.itemsize)
    return array.astype(dtype, order="C")


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A contiguous read-only view, or copy."""
    view = contiguous(array, dtype).view()
    view.setflags(write=False)
    return view
