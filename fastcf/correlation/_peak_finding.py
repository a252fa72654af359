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
    check_memory,
    finite_result,
    flag,
    frozen,
    number,
    numeric,
    precision,
    whole_number,
)
from fastcf.geometry import best_first

if TYPE_CHECKING:
    from fastcf.correlation import _peaks as peak_kernels
else:
    peak_kernels = SimdModule("fastcf.correlation._peaks")

_ROUNDING_NOISE = 16  # machine epsilons; correlating constants through FFTs leaves about 3
_PLANE_LAYOUTS = dict.fromkeys(range(9), "(H, W)")  # any rank passes, to be refused with a hint
_STACK_LAYOUTS = dict.fromkeys(range(2, 9), "(..., H, W)")


class Peaks(NamedTuple):
    """Local maxima of a response, best first.

    Attributes
    ----------
    points : float64 array, (n, 2)
        ``(x, y)`` to a fraction of a pixel, with the first pixel's centre at (0, 0).
    values : array, (n,)
        The response at each peak's own pixel.
    """

    points: np.ndarray
    values: np.ndarray

    def __repr__(self) -> str:
        if not len(self.values):
            return "Peaks(none)"
        x, y = self.points[0]
        return f"Peaks({len(self.values)}, the best {self.values[0]:.3g} at ({x:.1f}, {y:.1f}))"


def find_peaks(
    response: ArrayLike, threshold: float | None = None, max_peaks: int | None = None, circular: bool = False
) -> Peaks:
    """Find the local maxima of a response.

    A peak is a pixel that none of its eight neighbours exceeds. Of equal neighbours, only the first in reading
    order counts. A parabola through the peak and its neighbours along each axis places it between pixels.

    Parameters
    ----------
    response : array, (H, W)
    threshold : float, optional
        The least value of a peak.
    max_peaks : int, optional
        Return only the best so many.
    circular : bool
        Treat opposite borders as neighbours, as in a circular correlation. Points then lie from -0.5 to
        the size less 0.5. Otherwise a peak on a border is not refined across it.

    Returns
    -------
    Peaks
        ``points``, (n, 2), and ``values``, (n,), best first. Equal peaks are in reading order.

    Examples
    --------
    >>> find_peaks([[0, 0, 0, 0], [0, 2, 2, 0], [0, 0, 0, 0]], threshold=1).points.tolist()
    [[1.5, 1.0]]
    """
    plane = _as_plane(response)
    least = -math.inf if threshold is None or threshold == -np.inf else number("threshold", threshold, -math.inf)
    if max_peaks is not None:
        max_peaks = whole_number("max_peaks", max_peaks, least=0)
    circular = flag("circular", circular)

    capacity = ceil_div(plane.shape[0], 2) * ceil_div(plane.shape[1], 2)  # no two peaks touch
    positions = np.empty(capacity, np.intp)
    values = np.empty(capacity)
    count = peak_kernels.list_peaks(plane, least, circular, positions, values)
    if count < 0:
        raise ValueError("response must be finite, but holds NaN or infinity")
    best = _best(values[:count], max_peaks)
    points = np.empty((len(best), 2))
    peak_kernels.locate_peaks(plane, positions[best], circular, points)
    return Peaks(points, values[best].astype(plane.dtype))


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
    stack = _as_floats(responses).reshape(-1, *responses.shape[-2:])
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


def _as_plane(response: ArrayLike) -> np.ndarray:
    array = numeric("response", response, _PLANE_LAYOUTS)
    if array.ndim != 2:
        fix = "pass response[None] for a signal" if array.ndim < 2 else "pass one plane at a time, such as response[0]"
        raise ValueError(f"response must have shape (H, W), got {array.shape}; {fix}")
    return _as_floats(array)


def _as_floats(responses: np.ndarray) -> np.ndarray:
    dtype = np.dtype(precision(responses))
    check_memory("the response", responses.size * dtype.itemsize)
    return frozen(responses, dtype)


def _best(values: np.ndarray, count: int | None) -> np.ndarray:
    """The indices of the `count` highest values, best first."""
    if count is None or not 0 < count < len(values):
        return best_first(values)[:count]
    contenders = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return contenders[best_first(values[contenders])[:count]]
