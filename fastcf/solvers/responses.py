"""Desired responses, windows, and reading peaks from responses."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastcf._checks import check_finite, check_memory, number, numeric, plane_shape, precision, whole_number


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


def cosine_window(shape: tuple[int, int], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an (H, W) Hann window that reaches zero just outside the array, so no pixel is lost."""
    rows, columns = plane_shape("shape", shape)
    check_memory("the window", 8 * rows * columns)
    return np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1]).astype(_float_type(dtype))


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
    stack = responses.reshape(-1, *responses.shape[-2:]).astype(precision(responses), copy=False)
    return sidelobe_ratios(stack, *highest_cells(stack), exclude).reshape(responses.shape[:-2])[()]


def highest_cells(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of the maximum of each (H, W) plane."""
    return np.divmod(stack.reshape(len(stack), -1).argmax(axis=1), stack.shape[2])


def sidelobe_ratios(stack: np.ndarray, rows: np.ndarray, columns: np.ndarray, exclude: int) -> np.ndarray:
    """How far the given cell of each plane stands above the cells more than `exclude` from it."""
    near_rows = np.abs(np.arange(stack.shape[1]) - rows[:, None]) <= exclude
    near_columns = np.abs(np.arange(stack.shape[2]) - columns[:, None]) <= exclude
    far = ~(near_rows[:, :, None] & near_columns[:, None, :])
    count = stack[0].size - near_rows.sum(axis=1) * near_columns.sum(axis=1)
    depth = stack[np.arange(len(stack)), rows, columns][:, None, None] - stack
    depth *= far
    mean = depth.sum(axis=(1, 2)) / count
    depth -= mean.astype(stack.dtype)[:, None, None]
    depth *= far
    spread = np.sqrt(np.einsum("nij,nij->n", depth, depth) / count)
    limits = np.finfo(stack.dtype)  # a flat sidelobe gives a large ratio, not an infinite one
    return (mean / np.maximum(spread, limits.eps * np.abs(mean) + limits.tiny)).astype(stack.dtype)
