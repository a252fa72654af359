"""Checks and rearrangements of Toeplitz and circulant covariances."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_magnitude, frozen, numeric, plane_shape, run_ranges
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.vector import kernel

_ASYMMETRY = 1e-4  # of the largest value; a float32 estimate stays far below it


def as_toeplitz(g: ArrayLike, shape: Any) -> tuple[np.ndarray, tuple[int, int]]:
    """Check the shapes, and return the lags of `g` that a window of `shape` uses."""
    g = numeric("g", g, {4: "(K, K, 2M-1, 2N-1)"})
    m, n = plane_shape("shape", shape)
    if g.shape[0] != g.shape[1] or g.shape[2] % 2 == 0 or g.shape[3] % 2 == 0:
        raise ValueError(f"g must have shape (K, K, 2M-1, 2N-1), got {g.shape}")
    y, x = g.shape[2] // 2, g.shape[3] // 2
    if m > y + 1 or n > x + 1:
        raise ValueError(f"g serves windows up to {(y + 1, x + 1)}, but the window's shape is {(m, n)}")
    return g[:, :, y - m + 1 : y + m, x - n + 1 : x + n], (m, n)


def as_windows(name: str, value: ArrayLike, channels: int | None = None) -> np.ndarray:
    windows = numeric(name, value, {3: "(K, m, n)", 4: "(R, K, m, n)"})
    if channels not in (None, windows.shape[-3]):
        raise ValueError(f"{name} must have the covariance's {channels} channels, got shape {windows.shape}")
    return windows


def check_symmetric(name: str, lags: np.ndarray) -> None:
    """Raise unless `lags` is finite, and each plane [p, q] is plane [q, p] reversed."""
    peak, asymmetry = _peak_and_asymmetry(frozen(lags))
    check_magnitude(name, peak, 1e30 if lags.dtype == np.float32 else 1e300)
    if asymmetry > _ASYMMETRY * peak:
        raise ValueError(f"{name} must be a symmetric covariance: {name}[p, q] at lag d equals {name}[q, p] at -d")


@kernel
def _peak_and_asymmetry(lags: Any) -> tuple[float, float]:
    channels, count, step = len(lags), lags.shape[2] * lags.shape[3], v.width(lags)
    peak = worst = v.splat(lags, 0)
    for p in range(channels):
        for q in range(p + 1):
            start, end = (p * channels + q) * count, (q * channels + p + 1) * count
            for d in range(0, count, step):
                direct = v.load_within(lags, start + d, count - d)
                mirrored = v.reverse(v.load_between(lags, end - d - step, step - (count - d), step))
                peak = v.larger_magnitude(peak, v.larger_magnitude(direct, mirrored))
                worst = v.larger_magnitude(worst, direct - mirrored)
    return v.largest_lane(peak), v.largest_lane(worst)


@lru_cache(16)
def triangle_planes(channels: int) -> np.ndarray:
    """For each entry (i, j) of the kernels' triangle, the flat index of the plane g[j, i] that gives it."""
    i, j = np.nonzero(np.tri(channels, dtype=bool))
    return j * channels + i


@lru_cache(64)
def _lag_weights(lags: int, tapered: bool, dtype: np.dtype) -> np.ndarray:
    return (np.bartlett(lags + 2)[1:-1] if tapered else np.ones(lags)).astype(dtype)


def wrapped(g: np.ndarray, planes: np.ndarray, shape: tuple[int, int], *, tapered: bool) -> np.ndarray:
    """Add each lag of the chosen planes at its position modulo `shape`.

    If `tapered`, a lag is weighted by the share of a window's cells that have it: the nearest circulant.
    """
    y_weights, x_weights = (_lag_weights(size, tapered, g.dtype) for size in g.shape[2:])
    out, lags = np.empty((len(planes), *shape), g.dtype), frozen(g)
    run_ranges(lambda *span: _wrap(lags, planes, y_weights, x_weights, out, *span), len(planes), 0.2 * g.size)
    return out


@kernel
def _wrap(g: Any, planes: Any, y_weights: Any, x_weights: Any, out: Any, start: int, stop: int) -> None:
    # Output (y, x) takes the lags y and y - rows, by x and x - columns, wherever those exist.
    lag_rows, lag_columns = g.shape[2:]
    _, rows, columns = out.shape
    top, left, zero = lag_rows // 2, lag_columns // 2, v.splat(g, 0)
    for p in range(start, stop):
        for x in range(0, columns, v.width(g)):
            ahead, behind = left + x, left + x - columns  # the lag columns of this vector's first lane
            ahead_room, behind_room = lag_columns - ahead, columns - x
            ahead_weights = v.load_within(x_weights, ahead, ahead_room)
            behind_weights = v.load_between(x_weights, behind, -behind, behind_room)
            for y in range(rows):
                total = zero
                for lag_row in (top + y, top + y - rows):
                    if 0 <= lag_row < lag_rows:
                        at = (planes[p] * lag_rows + lag_row) * lag_columns
                        both = v.load_within(g, at + ahead, ahead_room) * ahead_weights
                        both = both + v.load_between(g, at + behind, -behind, behind_room) * behind_weights
                        total = total + both * v.splat(g, y_weights[lag_row])
                v.store_within(out, (p * rows + y) * columns + x, columns - x, total)
