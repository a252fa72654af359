"""Checks and rearrangements of Toeplitz and circulant covariances."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._checks import check_magnitude, numeric, plane_shape
from fastcf._memory import frozen
from fastcf._threads import run_ranges
from fastcf.solvers import _vector as v
from fastcf.solvers._spectra import largest
from fastcf.solvers._vector import kernel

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
    peak = largest(lags)
    check_magnitude(name, peak, 1e30 if lags.dtype == np.float32 else 1e300)
    if _asymmetry(frozen(lags)) > _ASYMMETRY * peak:
        raise ValueError(f"{name} must be a symmetric covariance: {name}[p, q] at lag d equals {name}[q, p] at -d")


@kernel
def _asymmetry(lags: Any) -> float:
    channels, count, step = len(lags), lags.shape[2] * lags.shape[3], v.width(lags)
    worst, flat, tail = v.splat(lags, 0), lags.reshape(-1), 0.0
    for p in range(channels):
        for q in range(p + 1):
            start, end = (p * channels + q) * count, (q * channels + p + 1) * count
            for d in range(0, count - step + 1, step):
                mirrored = v.load(lags, end - d - step)
                worst = v.larger_magnitude(worst, v.load(lags, start + d) - v.reverse(mirrored))
            for d in range(count - count % step, count):
                tail = max(tail, abs(flat[start + d] - flat[end - d - 1]))
    return max(tail, v.largest_lane(worst))


def triangle_planes(channels: int) -> np.ndarray:
    """For each entry (i, j) of the kernels' triangle, the flat index of the plane g[j, i] that gives it."""
    i, j = np.nonzero(np.tri(channels, dtype=bool))
    return j * channels + i


def wrapped(g: np.ndarray, planes: np.ndarray, shape: tuple[int, int], *, tapered: bool) -> np.ndarray:
    """Add each lag of the chosen planes at its position modulo `shape`.

    If `tapered`, a lag is weighted by the share of a window's cells that have it: the nearest circulant.
    """
    y_weights, x_weights = (
        (1 - tapered * np.abs(np.arange(-(size // 2), size // 2 + 1)) / (size // 2 + 1)).astype(g.dtype)
        for size in g.shape[2:]
    )
    out, lags = np.zeros((len(planes), *shape), g.dtype), frozen(g)
    run_ranges(lambda *span: _wrap(lags, planes, y_weights, x_weights, out, *span), len(planes), 0.2 * g.size)
    return out


@kernel
def _wrap(g: Any, planes: Any, y_weights: Any, x_weights: Any, out: Any, start: int, stop: int) -> None:
    lag_rows, lag_columns = g.shape[2:]
    _, rows, columns = out.shape
    top, left, step = lag_rows // 2, lag_columns // 2, v.width(g)
    for p in range(start, stop):
        # Lags from 0 on, then the negative ones. Apart, the two passes never wait on each other's stores.
        for first, count, to in ((left, left + 1, 0), (0, left, columns - left)):
            for x in range(0, count, step):
                weights = v.load_within(x_weights, first + x, count - x)
                for y in range(lag_rows):
                    source = (planes[p] * lag_rows + y) * lag_columns + first + x
                    at = (p * rows + (y - top if y >= top else y - top + rows)) * columns + to + x
                    value = v.load_within(g, source, count - x) * weights * v.splat(g, y_weights[y])
                    v.store_within(out, at, count - x, v.load_within(out, at, count - x) + value)
