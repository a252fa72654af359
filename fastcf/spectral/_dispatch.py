"""The build of `_steps.pyx` that suits this CPU."""

from typing import TYPE_CHECKING

from fastcf._runtime import SimdModule

__all__ = ["steps"]

if TYPE_CHECKING:
    from fastcf.spectral import _steps as steps
else:
    steps = SimdModule("fastcf.spectral._steps")
