"""Moving a filter from the frame that it was trained in to the one that it slides in."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_finite, numeric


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
        raise ValueError(f"center must be (x, y) in whole pixels, got {center!r:.80}")
    check_finite("h", h)
    x, y = point.astype(int)
    return np.roll(h, (y, x), axis=(-2, -1))
