"""The build of `_transform.pyx` that suits this CPU."""

from typing import TYPE_CHECKING

from fastcf._runtime.simd import SimdModule

__all__ = ["kernels"]

if TYPE_CHECKING:
    from fastcf._runtime import _transform as kernels
else:
    kernels = SimdModule("fastcf._runtime._transform")
