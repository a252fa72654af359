"""Checks and rearrangements of Toeplitz and circulant covariances."""

from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_finite, check_values, frozen, numeric, plane_shape, transpose_advice
from fastcf._runtime.jobs import Job, Operand, compiled, numbers
from fastcf.solvers._kernels.lags import require_symmetry, wrap_lags
from fastcf.spectral import Blocks, Shape, fft_of, new_spectra

_ASYMMETRY = 1e-4  # of two channels' deviations multiplied; a float32 estimate stays far below it
_NEGLIGIBLE = 1e-14  # of the largest variance, for a channel that holds nothing but rounding errors


def as_toeplitz(g: ArrayLike, shape: Shape) -> tuple[np.ndarray, Shape]:
    """Check the shapes, and return the lags of `g` that a window of `shape` uses."""
    g = numeric("g", g, {4: "(K, K, 2M-1, 2N-1)"})
    m, n = plane_shape("shape", shape)
    if g.shape[0] != g.shape[1] or g.shape[2] % 2 == 0 or g.shape[3] % 2 == 0:
        raise ValueError(f"g must have shape (K, K, 2M-1, 2N-1), got {g.shape}")
    y = g.shape[2] // 2
    x = g.shape[3] // 2
    if m > y + 1 or n > x + 1:
        advice = "; shapes are (rows, columns)" if n <= y + 1 and m <= x + 1 else ""
        raise ValueError(f"g serves windows up to {(y + 1, x + 1)}, but the window's shape is {(m, n)}{advice}")
    return g[:, :, y - m + 1 : y + m, x - n + 1 : x + n], (m, n)


def as_windows(name: str, value: ArrayLike, channels: int) -> np.ndarray:
    windows = numeric(name, value, {3: "(K, m, n)", 4: "(R, K, m, n)"})
    if windows.shape[-3] != channels:
        advice = transpose_advice(name, windows.shape, (channels, None, None))
        raise ValueError(f"{name} must have the covariance's {channels} channels, got shape {windows.shape}{advice}")
    return windows


def check_symmetric(name: str, lags: np.ndarray, variances: np.ndarray) -> None:
    """Raise unless `lags` is finite, and each plane [p, q] is plane [q, p] reversed."""
    check_values(name, variances, 1e30 if lags.dtype == np.float32 else 1e300)
    deviations = np.sqrt(np.abs(variances), dtype=np.float64)
    tolerances = _ASYMMETRY * np.outer(deviations, deviations) + _NEGLIGIBLE * deviations.max() ** 2
    if not _is_symmetric(frozen(lags).reshape(len(lags), len(lags), -1), tolerances):
        check_finite(name, lags)
        raise ValueError(f"{name} must be a symmetric covariance: {name}[p, q] at lag d equals {name}[q, p] at -d")


@compiled
def _is_symmetric(job: Job, lags: Operand, tolerances: Operand) -> None:
    with job.shared(lags, 0.1 * lags.size, 1) as row:
        job.call(require_symmetry, lags, tolerances, numbers(len(lags))[row])


@lru_cache(16)
def triangle_planes(channels: int) -> np.ndarray:
    """For each entry (i, j) of the kernels' triangle, the flat index of the plane g[j, i] that gives it."""
    i, j = np.tril_indices(channels)
    return (j * channels + i).astype(np.intp)


def wrapped_spectra(g: np.ndarray, shape: Shape, *, tapered: bool) -> Blocks:
    """The spectra of the triangle of planes of `g`, wrapped to `shape`."""
    spectra = new_spectra(shape, len(triangle_planes(len(g))), g.dtype)
    _transform_wrapped(g, shape, tapered, spectra)
    return spectra


@compiled
def _transform_wrapped(job: Job, g: Operand, shape: Shape, tapered: bool, spectra: Operand) -> None:
    fft_of(job, partial(wrap, job, g, tapered), job.operand(triangle_planes(len(g))), shape, shape, spectra)


def wrap(job: Job, g: Operand, tapered: bool, planes: Operand, out: Operand) -> None:
    """Add each lag of these planes of `g` at its position modulo the shape of `out`.

    If `tapered`, a lag is weighted by the fraction of a window's cells that have it: the nearest circulant.
    """
    weights = [np.bartlett(lags + 2)[1:-1] if tapered else np.ones(lags) for lags in g.shape[2:]]
    job.call(wrap_lags, g, planes, *(each.astype(g.dtype) for each in weights), out)
