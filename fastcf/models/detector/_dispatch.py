"""The build of `_refine.pyx` that suits this CPU."""

from typing import TYPE_CHECKING

from fastcf._runtime import SimdModule

__all__ = ["refine_kernels"]

if TYPE_CHECKING:
    from fastcf.models.detector import _refine as refine_kernels
else:
    refine_kernels = SimdModule("fastcf.models.detector._refine")
