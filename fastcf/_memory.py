"""Arrays laid out for the kernels."""

import ctypes
import math
from typing import Any

import numpy as np

_CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: Any, *, zeroed: bool = False) -> np.ndarray:
    """A new array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE
    memory = np.zeros(size, np.uint8) if zeroed else np.empty(size, np.uint8)
    return np.ndarray(shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE)


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A contiguous read-only view, or copy. Numba would compile writable and read-only inputs separately."""
    array = np.ascontiguousarray(array, dtype)
    view = array.view() if array.flags.aligned else array.copy()
    view.setflags(write=False)
    return view
