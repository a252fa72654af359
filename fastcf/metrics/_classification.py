"""Accuracy of patch classifiers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf import geometry
from fastcf._runtime import refuse_masked

_Floats = NDArray[np.float64]


class RocCurve(NamedTuple):
    """A receiver operating characteristic, from (0, 0) to (1, 1).

    Attributes
    ----------
    false_positive_rate, true_positive_rate : ndarray, shape (n,)
        The fractions of negatives and of positives that score at least the threshold.
    thresholds : ndarray, shape (n,)
        Infinity, then each distinct score, falling.
    """

    false_positive_rate: _Floats
    true_positive_rate: _Floats
    thresholds: _Floats


def roc_curve(scores: ArrayLike, labels: ArrayLike) -> RocCurve:
    """True against false positive rate, at every threshold.

    Parameters
    ----------
    scores : array_like, shape (N,)
        Higher means more likely positive.
    labels : array_like, shape (N,)
        True or 1 for positives; False, 0 or -1 for negatives. Both classes must occur.

    Returns
    -------
    RocCurve
        ``false_positive_rate``, ``true_positive_rate`` and ``thresholds``.
    """
    scores = geometry.as_floats("scores", scores)
    positive = _as_positive(labels)
    if scores.ndim != 1 or scores.shape != positive.shape:
        raise ValueError(f"scores and labels must both have shape (N,), got {scores.shape}, {positive.shape}")
    if not np.isfinite(scores).all():
        raise ValueError("scores must be finite")
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    return RocCurve(
        _fraction_at_least(scores[~positive], thresholds),
        _fraction_at_least(scores[positive], thresholds),
        thresholds,
    )


def detection_rate(scores: ArrayLike, labels: ArrayLike, false_positive_rate: float = 0.1) -> float:
    """The best true positive rate that any threshold gives within a false positive rate.

    Parameters
    ----------
    scores, labels : array_like, shape (N,)
        As for `roc_curve`.
    false_positive_rate : float
        The greatest fraction of negatives that may pass.

    Returns
    -------
    float
        A point of the curve, without interpolation.
    """
    if not 0 <= false_positive_rate <= 1:
        raise ValueError(f"false_positive_rate must be from 0 to 1, got {false_positive_rate}")
    curve = roc_curve(scores, labels)
    return float(curve.true_positive_rate[curve.false_positive_rate <= false_positive_rate].max())


def _as_positive(labels: ArrayLike) -> NDArray[np.bool_]:
    """Which of the labels of two classes are positive."""
    refuse_masked("labels", labels)
    classes = np.unique(np.asarray(labels)).tolist()
    if classes not in ([0, 1], [-1, 1]):
        raise ValueError(f"labels must hold both classes, as booleans, 0 and 1 or -1 and 1, got {classes[:5]}")
    return np.asarray(labels) > 0


def _fraction_at_least(scores: _Floats, thresholds: _Floats) -> _Floats:
    return (len(scores) - np.searchsorted(np.sort(scores), thresholds)) / len(scores)
