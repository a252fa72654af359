"""Desired responses, and the windows that hide a patch's borders from the FFT."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastcf._runtime import check_finite, check_memory, number, numeric, plane_shape


def _float_type(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"dtype must be a floating-point type, got {np.dtype(dtype)}")
    return np.dtype(dtype)


def gaussian_response(
    shape: tuple[int, int], center: ArrayLike, sigma: ArrayLike = 2.0, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Return a Gaussian of height 1. It wraps around the edges, so a peak at the origin is whole.

    Parameters
    ----------
    shape : (H, W)
    center : (x, y), or array (..., 2)
    sigma : float, or (x, y)
        Standard deviation in pixels, for both axes or for each.
    dtype : float type

    Returns
    -------
    array, (..., H, W)
    """
    rows, columns = plane_shape("shape", shape)
    centers = numeric("center", center, dict.fromkeys(range(1, 8), "(..., 2)"))
    sigmas = [number("sigma", each, above=True) for each in (sigma if np.iterable(sigma) else (sigma, sigma))]
    dtype = _float_type(dtype)
    if len(sigmas) != 2:
        raise ValueError(f"sigma must be a number or (x, y), got a sequence of {len(sigmas)}")
    if centers.shape[-1] != 2:
        raise ValueError(f"center must be (x, y) or of shape (..., 2), got shape {centers.shape}")
    check_finite("center", centers)
    check_memory("the responses", centers.size // 2 * rows * columns * dtype.itemsize)

    def profile(size: int, coordinate: int) -> np.ndarray:
        distance = (np.arange(size) - centers[..., coordinate, None] + size / 2) % size - size / 2
        values = np.exp(-0.5 * (distance / sigmas[coordinate]) ** 2)
        values[values <= 1e-15] = 0  # products must not be slow denormals
        return values.astype(dtype)

    return profile(rows, 1)[..., :, None] * profile(columns, 0)[..., None, :]


def cosine_window(shape: tuple[int, int], dtype: DTypeLike = np.float32, taper: float = 1.0) -> np.ndarray:
    """Return a Hann window that reaches zero just outside the array, so no pixel is lost.

    Parameters
    ----------
    shape : (H, W)
    dtype : float type
    taper : float
        The fraction of each axis that slopes. Below 1 the middle is flat: a Tukey window.

    Returns
    -------
    array, (H, W)
    """
    rows, columns = plane_shape("shape", shape)
    taper = number("taper", taper, most=1, above=True)
    check_memory("the window", 8 * rows * columns)

    def profile(size: int) -> np.ndarray:
        from_edge = np.minimum(np.arange(1, size + 1), np.arange(size, 0, -1)) / (size + 1)
        return np.sin(np.pi * np.minimum(from_edge / taper, 0.5)) ** 2

    return np.outer(profile(rows), profile(columns)).astype(_float_type(dtype))
