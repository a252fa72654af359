"""The build of `_hog.pyx` that suits this CPU."""

from typing import TYPE_CHECKING

from fastcf._runtime import SimdModule

__all__ = ["hog_kernels"]

if TYPE_CHECKING:
    from fastcf import _hog as hog_kernels
else:
    hog_kernels = SimdModule("fastcf._hog")
