"""Run-time choice among the compiled variants of the Cython kernels."""

import os
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fastcf._runtime._cpu import variants
from fastcf._runtime.jobs import forget_plans

_modules: list["SimdModule"] = []


@cache
def simd_variant() -> str:
    """Return the instruction set in use: ``"baseline"``, ``"avx2"`` or ``"avx512"``.

    It is the widest that the CPU supports, unless the environment variable ``FASTCF_SIMD`` names another.
    """
    usable = variants()
    chosen = os.environ.get("FASTCF_SIMD") or usable[-1]
    if chosen not in usable:
        raise ValueError(f"FASTCF_SIMD is {chosen!r}, but this CPU runs only {', '.join(usable)}")
    return chosen


class SimdModule:
    """Stands for the build of a Cython module that `simd_variant` names."""

    def __init__(self, name: str) -> None:
        self._name = name
        _modules.append(self)

    def kernel(self, name: str, dtype: np.dtype) -> int:
        """The address of one of its `KERNELS`, in the precision of `dtype`, for a job to call."""
        return self.KERNELS[np.finfo(dtype).bits][name]

    def __getattr__(self, attribute: str) -> Any:
        suffix = "" if simd_variant() == "baseline" else f"_{simd_variant()}"
        value = getattr(import_module(self._name + suffix), attribute)
        setattr(self, attribute, value)
        return value


def reset_simd() -> None:
    """Read ``FASTCF_SIMD`` again. Only tests and tools change it while running."""
    simd_variant.cache_clear()
    forget_plans()
    for module in _modules:
        module.__dict__ = {"_name": module._name}
