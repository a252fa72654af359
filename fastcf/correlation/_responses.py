"""Desired responses, windows, and reading peaks from responses."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastcf._runtime import (
    check_finite,
    check_memory,
    finite_result,
    number,
    numeric,
    plane_shape,
    precision,
    whole_number,
)
from fastcf.correlation import _peaks


def _float_type(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"dtype must be a floating-point type, got {np.dtype(dtype)}")
    return np.dtype(dtype)


def gaussian_response(
    shape: tuple[int, int], center: ArrayLike, sigma: float = 2.0, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Return a Gaussian of height 1. It wraps around the edges, so a peak at the origin is whole.

    Parameters
    ----------
    shape : (H, W)
    center : (x, y), or array (..., 2)
    sigma : float
        Standard deviation in pixels.
    dtype : float type

    Returns
    -------
    array, (..., H, W)
    """
    rows, columns = plane_shape("shape", shape)
    centers = numeric("center", center, dict.fromkeys(range(1, 8), "(..., 2)"))
    sigma, dtype = number("sigma", sigma, above=True), _float_type(dtype)
    if centers.shape[-1] != 2:
        raise ValueError(f"center must be (x, y) or of shape (..., 2), got shape {centers.shape}")
    check_finite("center", centers)
    check_memory("the responses", centers.size // 2 * rows * columns * dtype.itemsize)

    def profile(size: int, peak: np.ndarray) -> np.ndarray:
        distance = (np.arange(size) - peak[..., None] + size / 2) % size - size / 2
        values = np.exp(-0.5 * (distance / sigma) ** 2)
        return np.where(values > 1e-15, values, 0).astype(dtype)  # products must not be slow denormals

    return profile(rows, centers[..., 1])[..., :, None] * profile(columns, centers[..., 0])[..., None, :]


def cosine_window(shape: tuple[int, int], dtype: DTypeLike = np.float32, taper: float = 1.0) -> np.ndarray:
    """Return an (H, W) Hann window that reaches zero just outside the array, so no pixel is lost.

    With `taper` below 1, only that share of each axis slopes and the middle is flat: a Tukey window.
    """
    rows, columns = plane_shape("shape", shape)
    taper = number("taper", taper, most=1, above=True)
    check_memory("the window", 8 * rows * columns)

    def profile(size: int) -> np.ndarray:
        from_edge = np.minimum(np.arange(1, size + 1), np.arange(size, 0, -1)) / (size + 1)
        return np.sin(np.pi * np.minimum(from_edge / taper, 0.5)) ** 2

    return np.outer(profile(rows), profile(columns)).astype(_float_type(dtype))


def psr(response: ArrayLike, exclude: int = 5) -> np.ndarray:
    """Return the peak-to-sidelobe ratio, ``(peak - mean) / std``, over the last two axes.

    Parameters
    ----------
    response : array, (..., H, W)
    exclude : int
        The sidelobe is everything further than this from the peak along either axis.

    Returns
    -------
    scalar or array, (...)
        0 for a constant response.
    """
    responses = numeric("response", response, dict.fromkeys(range(2, 9), "(..., H, W)"))
    exclude = whole_number("exclude", exclude, least=0)
    if max(responses.shape[-2:]) <= 2 * exclude + 1:
        raise ValueError(f"exclude={exclude} may leave no sidelobe in a response of size {responses.shape[-2:]}")
    check_finite("response", responses)
    stack = np.ascontiguousarray(responses, precision(responses)).reshape(-1, *responses.shape[-2:])
    ratios = finite_result(describe_peaks(stack, exclude)[:, 2], response=responses)
    return ratios.astype(stack.dtype).reshape(responses.shape[:-2])[()]


def describe_peaks(stack: np.ndarray, exclude: int, peaks: np.ndarray | None = None) -> np.ndarray:
    """Rows of (x, y, peak-to-sidelobe ratio) for each plane's maximum, or for the flat indices `peaks`."""
    out = np.empty((len(stack), 3))
    peaks = stack.reshape(len(stack), -1).argmax(axis=1) if peaks is None else peaks
    _peaks.describe(stack, peaks, exclude, np.empty((2, stack.shape[2])), out)
    return out
