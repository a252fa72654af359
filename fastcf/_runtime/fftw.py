"""FFTW's plans, through pyFFTW: making them, and their wisdom."""

import threading
from collections.abc import Callable

import numpy as np

from fastcf._dependencies import require
from fastcf._runtime.checks import number
from fastcf._runtime.forks import hold_across_forks

# FFTW has straight-line code for these lengths, which is twice as fast as its plans for others.
# It has one for 128 too, but that runs at a third of its speed in some processes, probably by outgrowing a CPU cache.
CODELET_LENGTHS = (*range(1, 17), 20, 25, 32, 64)

# pyFFTW takes a lock of its own to make or destroy a plan, and a child forked meanwhile would wait for it for ever.
planner_lock = hold_across_forks(threading.RLock())
_planning_seconds = 0.0
_generation = 0


def make_plan(source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], *, inverse: bool) -> Callable[[], None]:
    """Return a function that transforms `source` into `target`, without normalising. It may destroy `source`."""
    direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
    with planner_lock:
        pyfftw = require("pyfftw")  # slow to import, and detection never needs it
        if not _planning_seconds:
            return pyfftw.FFTW(source, target, axes, direction, ("FFTW_ESTIMATE",)).execute
        return pyfftw.FFTW(source, target, axes, direction, ("FFTW_MEASURE",), 1, _planning_seconds).execute


def planner_generation() -> int:
    """A number that changes whenever earlier plans should no longer be used."""
    return _generation


def set_fft_planning(seconds: float) -> None:
    """Let FFTW measure for up to `seconds` a transform size; 0, the default, estimates at once.

    Measured plans can be faster, but they vary between runs, and with them the last bits of results.
    """
    global _planning_seconds, _generation
    with planner_lock:
        _planning_seconds = number("seconds", seconds)
        _generation += 1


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
