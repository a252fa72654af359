"""Zero-mean normalised correlation of an image with a template."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_memory, numeric, round_up
from fastcf._runtime.jobs import Job, Operand, Varying, compiled
from fastcf.correlation._algorithm import correlate_kernels
from fastcf.correlation._filter_bank import correlate_as
from fastcf.features import as_image

# A float32 response is off by about 1e-7 of the image's peak, so a window needs this norm to be right to 1e-4.
_LEAST_FLOAT32_NORM = 1.5e-3
_FLOAT32_PEAKS = (1e-12, 1e12)  # within which squared norms fit float32
_MOST_BYTES_SUMMED = 2**31 // 255**2  # whose squares fit in int32
_STRIP_COLUMNS, _BAND_ROWS = 256, 16


def match_template(image: ArrayLike, template: ArrayLike) -> np.ndarray:
    """Return the correlation coefficient of the template with each window of the image that it fits in.

    This is scikit-image's `match_template`, and OpenCV's ``TM_CCOEFF_NORMED``: each colour loses its own mean,
    and the colours are summed.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4)
        Of any real type, within +-1e12. Alpha is ignored.
    template : array, (m, n) or (m, n, 1|3|4)
        No larger than the image, and in colour if that is.

    Returns
    -------
    array, (H-m+1, W-n+1)
        From -1 to 1, at the window's top-left corner. A flat window or template gives 0. It is float32 if both
        inputs are float32 or unsigned integers of up to 16 bits, and otherwise float64.
    """
    pixels = _as_planes("image", image)
    pattern = _as_planes("template", template)
    if len(pattern) != len(pixels):
        raise ValueError(f"template must have the {len(pixels)} colours of the image, got {len(pattern)}")
    if pattern.shape[1] > pixels.shape[1] or pattern.shape[2] > pixels.shape[2]:
        raise ValueError(
            f"template must be no larger than the image, {pixels.shape[1:]}, got {pattern.shape[1:]}; "
            "the image comes first"
        )
    dtype = np.float64 if np.float64 in (pixels.dtype, pattern.dtype) else np.float32
    check_memory("matching in this image", 8 * pixels.size)
    weights = _unit_norm(pattern)
    low, high = float(pixels.min()), float(pixels.max())
    offset = low if high <= 2 * low else 0  # within a factor of two, subtraction is exact
    peak = max(high - offset, offset - low)
    # Sums of whole numbers are exact; others gain a rounding error with each row.
    rounding = math.ulp(1) * (4 if pixels.dtype.kind == "u" else weights.shape[1] + 8)
    if dtype is np.float32 and _FLOAT32_PEAKS[0] < peak < _FLOAT32_PEAKS[1]:
        is_ready = not offset and (pixels.itemsize > 1 or weights.size <= _MOST_BYTES_SUMMED)
        planes = np.ascontiguousarray(pixels) if is_ready else np.subtract(pixels, offset, dtype=np.float32, order="C")
        response, is_accurate = _normalised(planes, weights.astype(np.float32), rounding, _LEAST_FLOAT32_NORM * peak)
        if is_accurate:
            return response
    # An offset would cost digits. Unlike the mean, the median is not dragged away by a few bright pixels.
    centres = np.median(pixels[:, :: pixels.shape[1] // 32 + 1, :: pixels.shape[2] // 32 + 1], axis=(1, 2))
    planes = np.subtract(pixels, centres[:, None, None], dtype=np.float64, order="C")
    np.ldexp(planes, -math.frexp(peak)[1], out=planes)
    return _normalised(planes, weights, rounding, 0)[0].astype(dtype, copy=False)


def _as_planes(name: str, value: ArrayLike) -> np.ndarray:
    """A (C, H, W) view. The result does not depend on the range, so signed integers are welcome here."""
    if isinstance(value, list | tuple) or getattr(getattr(value, "dtype", None), "kind", "") == "i":
        value = numeric(name, value, {2: "(H, W)", 3: "(H, W, 1|3|4)"}).astype(np.float64)
    return as_image(value, name).transpose(2, 0, 1)


def _unit_norm(template: np.ndarray) -> np.ndarray:
    """Less each colour's mean, and scaled to a norm of 1. A flat template gives zeros."""
    centred = np.subtract(template, template[:, :1, :1], dtype=np.float64, order="C")
    if not centred.any():
        return centred
    centred /= np.abs(centred).max()
    centred -= centred.mean(axis=(1, 2), keepdims=True)
    return centred / np.sqrt(np.einsum("cij,cij->", centred, centred))


def _normalised(planes: np.ndarray, weights: np.ndarray, rounding: float, least_norm: float) -> tuple[np.ndarray, bool]:
    """The coefficients, and whether every window is flat or has a norm of at least `least_norm`."""
    response = correlate_as(planes, weights)
    limits = (rounding, float(least_norm**2))
    return response, _normalise(weights.shape, planes.size.bit_length(), Varying(planes), Varying(response), limits)


@compiled
def _normalise(job: Job, template: tuple, size_bits: int, planes: Operand, response: Operand, limits: tuple) -> None:
    colours, m, n = template
    width = max(_STRIP_COLUMNS, 3 * (n - 1))  # narrow enough for the kernel's rows of sums to stay in L1
    with job.shared(response, 2**size_bits / 2, round_up(_BAND_ROWS, m)) as band, job.each(response, width, 1) as strip:
        pixels = planes[:, band._replace(length=band.step + m - 1), strip._replace(length=width + n - 1)]
        shape = ((m + 3) * (colours + 1) + 1, round_up(width + n, 16) + 16)
        work = job.scratch(shape, np.int32 if planes.itemsize == 1 else np.float64)
        job.call(correlate_kernels.kernel("normalise", response.dtype), pixels, response[band, strip], *limits, work)
