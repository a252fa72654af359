"""Reading responses: where their peaks are, and how far those stand out."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    SimdModule,
    ceil_div,
    check_finite,
    contiguous,
    finite_result,
    flag,
    number,
    numeric,
    one_of,
    precision,
    run_ranges,
    whole_number,
)
from fastcf.geometry import best_first

if TYPE_CHECKING:
    from fastcf.correlation import _peaks as peak_kernels
else:
    peak_kernels = SimdModule("fastcf.correlation._peaks")

_ROUNDING_NOISE = 16  # machine epsilons; correlating constants through FFTs leaves about 3
_NOT_FINITE = "response must be finite, but holds NaN or infinity; mask pixels with -inf"
_LOWEST = {4: float(np.finfo(np.float32).min), 8: float(np.finfo(np.float64).min)}  # by item size
_FITS = ("parabola", "gaussian")
_STACK_LAYOUTS = dict.fromkeys(range(2, 9), "(..., H, W)")


class _PointsAndValues(NamedTuple):
    points: np.ndarray
    values: np.ndarray


class Peaks(_PointsAndValues):
    """Local maxima, plane by plane and best first. It unpacks as ``points, values``.

    Attributes
    ----------
    points : float64 array, (n, 2)
        ``(x, y)`` to a fraction of a pixel, with the first pixel's centre at (0, 0).
    values : array, (n,)
        The response at each peak's own pixel.
    planes : integer array, (n,)
        The plane of the stack that each lies in, counted in C order.
    """

    planes: np.ndarray

    def __repr__(self) -> str:
        if not len(self.values):
            return "Peaks(none)"
        x, y = self.points[self.values.argmax()]
        return f"Peaks({len(self.values)}, the best {self.values.max():.3g} at ({x:.1f}, {y:.1f}))"


def find_peaks(
    response: ArrayLike,
    threshold: float | None = None,
    max_peaks: int | None = None,
    circular: bool = False,
    *,
    fit: str = "parabola",
) -> Peaks:
    """Find the local maxima of a response, or of each in a stack.

    A peak is a pixel that none of its eight neighbours exceeds. Of equal neighbours, only the first in reading
    order counts. A parabola through the peak and its neighbours along each axis places it between pixels.

    Parameters
    ----------
    response : array, (..., H, W)
        Pixels of ``-inf`` are masked out.
    threshold : float, optional
        The least value of a peak.
    max_peaks : int, optional
        Return only the best so many of each plane.
    circular : bool
        Treat opposite borders as neighbours, as in a circular correlation. Points then lie from -0.5 to
        the size less 0.5. Otherwise a peak on a border is not refined across it.
    fit : {"parabola", "gaussian"}
        The second fits the parabola to logarithms where all three values are positive. It is exact for a
        Gaussian peak, and draws narrow ones less towards whole pixels.

    Returns
    -------
    Peaks
        Equal peaks are in reading order.

    Examples
    --------
    >>> find_peaks([[0, 0, 0, 0], [0, 2, 2, 0], [0, 0, 0, 0]], threshold=1).points.tolist()
    [[1.5, 1.0]]
    """
    stack = _as_stack(numeric("response", response, _STACK_LAYOUTS))
    least = _LOWEST[stack.itemsize]
    if threshold is not None and threshold != -np.inf:
        least = max(number("threshold", threshold, -math.inf), least)
    most = None if max_peaks is None else whole_number("max_peaks", max_peaks, least=0)
    circular, is_gaussian = flag("circular", circular), one_of("fit", fit, _FITS) == "gaussian"

    def search(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        some = stack[start:stop]
        positions = _highest(some, least) if most == 1 else _best_peaks(some, least, most, circular)
        points, values = np.empty((len(positions), 2)), some.take(positions)
        peak_kernels.locate_peaks(some, positions, start, circular, is_gaussian, points)
        return points, values, positions  # which have become the planes

    parts = run_ranges(search, len(stack), 0.2 * stack.size)
    points, values, planes = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    peaks = Peaks(points, values)
    peaks.planes = planes
    return peaks


def _highest(stack: np.ndarray, least: float) -> np.ndarray:
    """The flat positions of each plane's best peak, which is its first maximum."""
    positions = stack.reshape(len(stack), -1).argmax(axis=1) + np.arange(0, stack.size, stack[0].size)
    values = stack.take(positions)
    if not values.max() < np.inf:
        raise ValueError(_NOT_FINITE)
    return positions[values.astype(np.float64) >= least]


def _best_peaks(stack: np.ndarray, least: float, most: int | None, circular: bool) -> np.ndarray:
    count, height, width = stack.shape
    capacity = ceil_div(height, 2) * ceil_div(width, 2)  # no two peaks touch
    positions, values = np.empty(count * capacity, np.intp), np.empty(count * capacity)
    found = peak_kernels.list_peaks(stack, least, min(most or 0, capacity), circular, positions, values)
    if found < 0:
        raise ValueError(_NOT_FINITE)
    positions = positions[best_first(values[:found])]
    if count == 1:
        return positions[:most]
    positions = positions[np.argsort(positions // (height * width), kind="stable")]
    planes = positions // (height * width)
    ranks = np.arange(found) - np.searchsorted(planes, planes)
    return positions if most is None else positions[ranks < most]


def local_maxima(response: np.ndarray, least: float, start: int, stop: int, out: np.ndarray) -> int:
    """Write (x, y, value, row, column) for the peaks of at least `least` in rows `start:stop`; count them.

    This is `find_peaks` for a band of a contiguous float32 response, unchecked and in reading order.
    `out` needs a row for each 2x2 block of `response`.
    """
    return peak_kernels.local_maxima(response, least, start, stop, out)


def psr(response: ArrayLike, exclude: int = 5) -> np.ndarray:
    """Return the peak-to-sidelobe ratio, ``(peak - mean) / std``, over the last two axes.

    Parameters
    ----------
    response : array, (..., H, W)
    exclude : int
        The sidelobe is everything further than this from the peak along either axis. Distances wrap round
        the borders, so a circular shift of the response leaves the ratio alone.

    Returns
    -------
    scalar or array, (...)
        0 for a response that is constant up to the rounding noise of its type.
    """
    responses = numeric("response", response, _STACK_LAYOUTS)
    exclude = whole_number("exclude", exclude, least=0)
    if max(responses.shape[-2:]) <= 2 * exclude + 1:
        raise ValueError(f"exclude={exclude} leaves no sidelobe in a response of size {responses.shape[-2:]}; lower it")
    stack = _as_stack(responses)
    check_finite("response", stack)
    if stack.dtype == np.float64:  # so that squares stay in range; float32 is squared in float64
        stack = np.ldexp(stack, -np.frexp(np.abs(stack).max(axis=(1, 2), keepdims=True))[1])
    noise = _ROUNDING_NOISE * float(np.finfo(stack.dtype).eps)
    ratios = finite_result(describe_peaks(stack, exclude, wrap=True, noise=noise)[:, 2], response=responses)
    return ratios.astype(stack.dtype).reshape(responses.shape[:-2])[()]


def describe_peaks(
    stack: np.ndarray, exclude: int, peaks: np.ndarray | None = None, *, wrap: bool = False, noise: float = 0.0
) -> np.ndarray:
    """Rows of (x, y, peak-to-sidelobe ratio) for each plane's maximum, or for the flat indices `peaks`.

    With `wrap`, the excluded zone continues past the borders. A sidelobe within the fraction `noise` of the
    peak gives a ratio of 0. The scores of saved models depend on both defaults.
    """
    if peaks is None:
        peaks = stack.reshape(len(stack), -1).argmax(axis=1)
    out = np.empty((len(stack), 3))
    peak_kernels.describe(stack, np.ascontiguousarray(peaks, np.intp), exclude, wrap, noise, out)
    return out


def _as_stack(responses: np.ndarray) -> np.ndarray:
    return contiguous(responses, precision(responses)).reshape(-1, *responses.shape[-2:])
