"""FFTW's plans, through pyFFTW: making them, and their wisdom."""

import threading

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastcf._dependencies import require
from fastcf._runtime import SimdModule, aligned, hold_across_forks, number
from fastcf._runtime.jobs import Job, Operand, forget_plans, planner

_Layout = tuple[tuple[int, ...], tuple[int, ...]]  # a shape and its strides

steps = SimdModule("fastcf.spectral._steps")
# pyFFTW takes a lock of its own to make or destroy a plan, and a child forked meanwhile would wait for it for ever.
planner_lock = hold_across_forks(threading.RLock())
_planning_seconds = 0.0


class _Plan:
    def __init__(self, source: _Layout, target: _Layout, dtype: np.dtype, inverse: bool) -> None:
        self._lock = planner_lock
        with planner_lock:
            pyfftw = require("pyfftw")  # slow to import, and detection never needs it
            arrays = [_array_to_plan_on(*layout, dtype) for layout in (source, target)]
            direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
            effort = "FFTW_MEASURE" if _planning_seconds else "FFTW_ESTIMATE"
            self._plan = pyfftw.FFTW(*arrays, (-1,), direction, (effort,), 1, _planning_seconds or None)
        self.executable = np.array(steps.executable(self._plan), np.uintp)
        if self.executable[2:].tolist() != [array.ctypes.data for array in arrays]:
            raise ImportError(f"fastcf cannot call the plans of pyFFTW {pyfftw.__version__}; install 0.15")

    def __del__(self) -> None:
        with self._lock:
            self._plan = None


_plan = planner(_Plan)


def _array_to_plan_on(shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The plan keeps it alive, and only measuring touches it."""
    extent = sum(length * stride for length, stride in zip(shape, strides, strict=True)) // dtype.itemsize
    return as_strided(aligned((extent if _planning_seconds else 1,), dtype), shape, strides)


def execute(job: Job, source: Operand, target: Operand, inverse: bool) -> None:
    """Transform the last axis, without normalising. Both are complex scratch, aligned to 16 bytes."""
    plan = _plan((source.shape, source.strides), (target.shape, target.strides), source.dtype, inverse)
    job.call(steps.kernel("execute", source.dtype), plan.executable, source, target, keep=plan)


def set_fft_planning(seconds: float) -> None:
    """Let FFTW measure for up to `seconds` a transform size; 0, the default, estimates at once.

    Measured plans can be faster, but they vary between runs, and with them the last bits of results.
    """
    global _planning_seconds
    with planner_lock:
        _planning_seconds = number("seconds", seconds)
        forget_plans()


def export_wisdom() -> str:
    """Return FFTW's measured plans as text."""
    with planner_lock:
        pyfftw = require("pyfftw")
        return "\f".join(part.decode() for part in pyfftw.export_wisdom())


def import_wisdom(wisdom: str) -> None:
    """Restore what `export_wisdom` returned on this machine."""
    parts = wisdom.encode().split(b"\f")
    with planner_lock:
        pyfftw = require("pyfftw")
        if len(parts) != 3 or not all(pyfftw.import_wisdom(parts)[:2]):
            raise ValueError("wisdom must be text from export_wisdom(), made with this build of FFTW")
        set_fft_planning(_planning_seconds)
