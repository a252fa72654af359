"""Accuracy of landmark localizers."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf import geometry

_Floats = NDArray[np.float64]


def landmark_errors(predicted: ArrayLike, truth: ArrayLike, scale: ArrayLike) -> _Floats:
    """Distances from predicted to true points, relative to each sample's scale.

    Parameters
    ----------
    predicted, truth : array_like, shape (N, L, 2)
        Points as ``(x, y)``. NaN in `truth` marks a missing point.
    scale : float or array_like, shape (N,)
        A length in pixels, such as the distance between the eyes.

    Returns
    -------
    ndarray, shape (N, L)
        NaN where the true point is missing.
    """
    predicted = geometry.as_floats("predicted", predicted)
    truth = geometry.as_floats("truth", truth)
    scale = geometry.as_floats("scale", scale)
    if truth.ndim != 3 or truth.shape[2] != 2:
        raise ValueError(f"truth must have shape (N, L, 2), got {truth.shape}")
    if predicted.shape != truth.shape:
        raise ValueError(f"predicted must have the shape of truth, {truth.shape}, got {predicted.shape}")
    if scale.shape not in ((), truth.shape[:1]):
        raise ValueError(f"scale must be a number or have shape {truth.shape[:1]}, got {scale.shape}")
    if not np.isfinite(predicted).all():
        raise ValueError("predicted must be finite")
    if np.isinf(truth).any():
        raise ValueError("truth must be finite, or NaN where a point is missing")
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise ValueError(f"scale must be positive and finite, got {scale.min()} to {scale.max()}")
    return np.linalg.norm(predicted - truth, axis=2) / scale[..., None]


def landmark_rate(
    predicted: ArrayLike, truth: ArrayLike, scale: ArrayLike, threshold: ArrayLike = 0.1
) -> float | _Floats:
    """The fraction of points whose relative error is at most a threshold.

    Parameters
    ----------
    predicted, truth, scale
        As for `landmark_errors`. Missing true points are left out.
    threshold : float or array_like
        The greatest error that counts as found. An array gives the cumulative error curve.

    Returns
    -------
    float or ndarray
        Shaped like `threshold`.
    """
    errors = landmark_errors(predicted, truth, scale)
    known = np.sort(errors[~np.isnan(errors)])
    if known.size == 0:
        raise ValueError("truth must hold at least one point that is not missing")
    limits = geometry.as_floats("threshold", threshold)
    if not (limits >= 0).all():
        raise ValueError(f"threshold must be at least 0, got {limits}")
    rate = np.searchsorted(known, limits, side="right") / known.size
    return rate if limits.ndim else float(rate)
