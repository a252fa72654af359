"""Run-time choice among the compiled variants of the Cython kernels."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from fastcf._runtime._cpu import variants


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


@cache
def _attribute(module: str, variant: str, name: str) -> object:
    return getattr(import_module(module if variant == "baseline" else f"{module}_{variant}"), name)


class SimdModule:
    """Stands for whichever build of a kernel module `simd_variant` names."""

    __slots__ = ("module",)

    def __init__(self, module: str) -> None:
        self.module = module

    def __getattribute__(self, name: str) -> Any:
        return _attribute(object.__getattribute__(self, "module"), simd_variant(), name)
