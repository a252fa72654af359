"""The build of `_correlate.pyx` that suits this CPU."""

from typing import TYPE_CHECKING

from fastcf._runtime import SimdModule

__all__ = ["correlate_kernels"]

if TYPE_CHECKING:
    from fastcf.correlation import _correlate as correlate_kernels
else:
    correlate_kernels = SimdModule("fastcf.correlation._correlate")
