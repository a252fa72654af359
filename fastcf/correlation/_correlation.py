"""Correlating filters with channels. Nothing here needs Numba."""

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    check_finite,
    check_memory,
    fast_length,
    fast_rows,
    finite_result,
    frozen,
    numeric,
    one_of,
    precision,
    simd_variant,
)
from fastcf.correlation import _sliding


def correlate(x: ArrayLike, h: ArrayLike, mode: str = "valid") -> np.ndarray:
    """Compute ``response[u] = sum over k, v of h[k, v] * x[k, u + v]``.

    Parameters
    ----------
    x : array, (K, H, W)
    h : array, (K, m, n) or (R, K, m, n)
        One filter or a bank, no larger than `x`.
    mode : {"valid", "circular"}
        Keep the positions where the filter lies inside `x`, or let it wrap around.

    Returns
    -------
    array, (H-m+1, W-n+1) or (H, W), with a first axis of R for a bank
    """
    x, h = numeric("x", x, {3: "(K, H, W)"}), numeric("h", h, {3: "(K, m, n)", 4: "(R, K, m, n)"})
    circular = one_of("mode", mode, ("valid", "circular")) == "circular"
    (channels, height, width), (m, n) = x.shape, h.shape[-2:]
    if h.shape[-3] != channels or m > height or n > width:
        raise ValueError(f"h must have the channels of x, {x.shape}, and be no larger; got {h.shape}")
    dtype = precision(x, h)
    x, bank = frozen(x, dtype), frozen(h, dtype).reshape(-1, channels, m, n)
    rows, columns = (height, width) if circular else (height - m + 1, width - n + 1)
    check_memory("the responses", x.itemsize * len(bank) * rows * columns)
    shape = (height, width) if circular else (fast_rows(height), fast_length(width))
    if slide := _sliding.quickest(bank.shape, x.dtype, (rows, columns), shape, simd_variant()):
        responses = slide(np.pad(x, ((0, 0), (0, m - 1), (0, n - 1)), "wrap") if circular else x, bank)
    else:
        responses = _sliding.slide_by_fourier(x, bank, shape, (rows, columns))
    return finite_result(responses if h.ndim == 4 else responses[0], x=x, h=h)


def unwrap_filter(h: ArrayLike, center: tuple[int, int]) -> np.ndarray:
    """Turn a filter trained on a peak at `center` into one that looks like the object and can slide.

    Parameters
    ----------
    h : array, (K, H, W) or (R, K, H, W)
    center : (x, y)
        Where the desired response peaked, in whole pixels.

    Returns
    -------
    array shaped like `h`
        The filter that a peak at the origin would have given. Its ``"valid"`` response peaks at the
        top-left corner of the matching patch.
    """
    h = numeric("h", h, {3: "(K, H, W)", 4: "(R, K, H, W)"})
    point = numeric("center", center, {1: "(x, y)"})
    if point.shape != (2,) or not all(float(value).is_integer() for value in point):
        raise ValueError(f"center must be (x, y) in whole pixels, got {center!r}")
    check_finite("h", h)
    x, y = point.astype(int)
    return np.roll(h, (y, x), axis=(-2, -1))
