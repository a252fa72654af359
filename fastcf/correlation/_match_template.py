"""Zero-mean normalised correlation of an image with a template."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import ceil_div, check_memory, flag, numeric, round_up
from fastcf._runtime.jobs import Job, Operand, Varying, compiled
from fastcf.correlation._algorithm import correlate_kernels
from fastcf.correlation._filter_bank import paired_responses
from fastcf.features import checked_values, image_view, pixel_array

# A float32 response is off by about 1e-7 of the image's peak, so a window needs this norm to be right to 1e-4.
_LEAST_FLOAT32_NORM = 1.5e-3
_FLOAT32_PEAKS = (1e-12, 1e12)  # within which squared norms fit float32
_MOST_BYTES_SUMMED = 2**31 // 255**2  # whose squares fit in int32
_TINY = 1e-300
_LAYOUTS = {2: "(H, W)", 3: "(H, W, 1|3|4)"}
_PAIRED_LAYOUTS = {3: "(N, H, W)", 4: "(N, H, W, 1|3|4)"}
_STRIP_COLUMNS, _BAND_ROWS = 256, 16


def match_template(image: ArrayLike, template: ArrayLike, *, paired: bool = False) -> np.ndarray:
    """Return the correlation coefficient of the template with each window of the image that it fits in.

    This is scikit-image's `match_template`, and OpenCV's ``TM_CCOEFF_NORMED``: each colour loses its own mean,
    and the colours are summed.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4)
        Of any real type, within +-1e12. Alpha is ignored.
    template : array, (m, n) or (m, n, 1|3|4)
        No larger than the image, and in colour if that is.
    paired : bool
        Both have a further first axis, and so has the result: ``image[i]`` is matched with ``template[i]`` alone.

    Returns
    -------
    array, (H-m+1, W-n+1)
        From -1 to 1, at the window's top-left corner. A flat window or template gives 0. It is float32 if both
        inputs are float32 or unsigned integers of up to 16 bits, and otherwise float64.
    """
    paired = flag("paired", paired)
    pixels, pattern = _as_stack("image", image, paired), _as_stack("template", template, paired)
    if len(pattern) != len(pixels):
        raise ValueError(f"template must have one entry for each of the {len(pixels)} images, got {len(pattern)}")
    if pattern.shape[1] != pixels.shape[1]:
        raise ValueError(f"template must have the {pixels.shape[1]} colours of the image, got {pattern.shape[1]}")
    if pattern.shape[2] > pixels.shape[2] or pattern.shape[3] > pixels.shape[3]:
        raise ValueError(
            f"template must be no larger than the image, {pixels.shape[2:]}, got {pattern.shape[2:]}; "
            "the image comes first"
        )
    check_memory("matching in this image", 8 * pixels.size)
    dtype = np.float64 if np.float64 in (pixels.dtype, pattern.dtype) else np.float32
    coefficients = _coefficients(pixels, _unit_norm(pattern), dtype)
    return coefficients if paired else coefficients[0]


def _as_stack(name: str, value: ArrayLike, paired: bool) -> np.ndarray:
    """An (N, C, H, W) view. The result does not depend on the range, so signed integers are welcome here."""
    if paired:
        stack = numeric(name, value, _PAIRED_LAYOUTS)
        stack = pixel_array(stack.astype(np.float64) if stack.dtype.kind == "i" else stack, name)
        view = image_view(stack[..., None] if stack.ndim == 3 else stack, name, batch_ok=True)
    else:
        if isinstance(value, list | tuple) or getattr(getattr(value, "dtype", None), "kind", "") == "i":
            value = numeric(name, value, _LAYOUTS).astype(np.float64)
        view = image_view(pixel_array(value, name), name)[None]
    return checked_values(view, name).transpose(0, 3, 1, 2)


def _unit_norm(templates: np.ndarray) -> np.ndarray:
    """Less each colour's mean, and scaled to a norm of 1. A flat template gives zeros."""
    centred = np.subtract(templates, templates[:, :, :1, :1], dtype=np.float64, order="C")
    rows = centred.reshape(len(centred), -1)
    if templates.dtype == np.float64:  # so that squares stay in range
        np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1], out=rows)
    centred -= centred.mean(axis=(2, 3), keepdims=True)
    rows *= 1 / np.sqrt(np.einsum("ni,ni->n", rows, rows) + _TINY)[:, None]
    return centred


def _coefficients(pixels: np.ndarray, weights: np.ndarray, dtype: type) -> np.ndarray:
    # Sums of whole numbers are exact; others gain a rounding error with each row.
    rounding = math.ulp(1) * (4 if pixels.dtype.kind == "u" else weights.shape[2] + 8)
    # A window of bytes that is not flat is never too faint for their whole range, so they need no pass of their own.
    low, high = (0, 255) if pixels.itemsize == 1 else (float(pixels.min()), float(pixels.max()))
    offset = low if high <= 2 * low else 0  # within a factor of two, subtraction is exact
    peak = max(high - offset, offset - low)
    if dtype is np.float32 and _FLOAT32_PEAKS[0] < peak < _FLOAT32_PEAKS[1]:
        is_ready = not offset and (pixels.itemsize > 1 or weights[0].size <= _MOST_BYTES_SUMMED)
        planes = np.ascontiguousarray(pixels) if is_ready else np.subtract(pixels, offset, dtype=np.float32, order="C")
        response, is_accurate = _normalised(planes, weights.astype(np.float32), rounding, _LEAST_FLOAT32_NORM * peak)
        if is_accurate:
            return response
    # An offset would cost digits. Unlike the mean, the median is not dragged away by a few bright pixels.
    sampled = pixels[:, :, :: pixels.shape[2] // 32 + 1, :: pixels.shape[3] // 32 + 1]
    planes = np.subtract(pixels, np.median(sampled, axis=(2, 3), keepdims=True), dtype=np.float64, order="C")
    peaks = np.ptp(planes, axis=(1, 2, 3), keepdims=True) if len(planes) > 1 else peak
    np.ldexp(planes, -np.frexp(peaks)[1], out=planes)
    return _normalised(planes, weights, rounding, 0)[0].astype(dtype, copy=False)


def _normalised(planes: np.ndarray, weights: np.ndarray, rounding: float, least_norm: float) -> tuple[np.ndarray, bool]:
    """The coefficients, and whether every window is flat or has a norm of at least `least_norm`."""
    response = paired_responses(planes, weights, "valid", weights.dtype)
    size_bits = (len(planes).bit_length(), planes.size.bit_length())
    arrays = Varying(planes.reshape(-1, *planes.shape[2:])), Varying(response)
    return response, _normalise(weights.shape[1:], size_bits, *arrays, (rounding, float(least_norm**2)))


@compiled
def _normalise(job: Job, template: tuple, size_bits: tuple, planes: Operand, response: Operand, limits: tuple) -> None:
    colours, m, n = template
    width = max(_STRIP_COLUMNS, 3 * (n - 1))  # narrow enough for the kernel's rows of sums to stay in L1
    count, nanoseconds = (2**bits // 2 for bits in size_bits)
    with (
        job.shared(response, nanoseconds if count > 1 else 0, ceil_div(count, 16)) as some,
        job.each(response[some]) as image,
        job.shared(response, nanoseconds, round_up(_BAND_ROWS, m), axis=1) as band,
        job.each(response, width, 2) as strip,
    ):
        rows, columns = band._replace(length=band.step + m - 1), strip._replace(length=width + n - 1)
        pixels = planes[some.times(colours)][image.times(colours), rows, columns]
        shape = ((m + 3) * (colours + 1) + 1, round_up(width + n, 16) + 16)
        work = job.scratch(shape, np.int32 if planes.itemsize == 1 else np.float64)
        kernel = correlate_kernels.kernel("normalise", response.dtype)
        job.call(kernel, pixels, response[some][image, band, strip], *limits, work)
