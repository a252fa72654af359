"""The builds of `_hog.pyx` and `_warp.pyx` that suit this CPU."""

from typing import TYPE_CHECKING

from fastcf._runtime import SimdModule

__all__ = ["hog_kernels", "warp_kernels"]

if TYPE_CHECKING:
    from fastcf import _hog as hog_kernels
    from fastcf.features import _warp as warp_kernels
else:
    hog_kernels = SimdModule("fastcf._hog")
    warp_kernels = SimdModule("fastcf.features._warp")
