"""Accuracy of detectors, landmark localizers and patch classifiers."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf import geometry
from fastcf._runtime import refuse_masked

__all__ = [
    "PrecisionRecall",
    "RocCurve",
    "average_precision",
    "box_iou",
    "detection_rate",
    "landmark_errors",
    "landmark_rate",
    "precision_recall",
    "roc_curve",
]

_Floats = NDArray[np.float64]
_Flags = NDArray[np.bool_]
_RECALL_POINTS = np.linspace(0, 1, 101)


class PrecisionRecall(NamedTuple):
    """A precision-recall curve, with one point a detection, best first.

    Attributes
    ----------
    precision, recall : ndarray, shape (n,)
        The values when this detection and all before it are kept.
    thresholds : ndarray, shape (n,)
        The detections' scores.
    """

    precision: _Floats
    recall: _Floats
    thresholds: _Floats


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


def box_iou(a: ArrayLike, b: ArrayLike) -> _Floats:
    """Intersection over union of every pair of boxes.

    Parameters
    ----------
    a : array_like, shape (n, 4) or (4,)
        Boxes as ``(x0, y0, x1, y1)``.
    b : array_like, shape (m, 4) or (4,)
        Likewise.

    Returns
    -------
    ndarray, shape (n, m)
    """
    return geometry.iou(geometry.as_boxes(a, "a"), geometry.as_boxes(b, "b"))


def precision_recall(
    detections: Iterable[Any],
    boxes: Iterable[ArrayLike | None],
    ignore: Iterable[ArrayLike | None] | None = None,
    iou: float = 0.5,
) -> PrecisionRecall:
    """Precision and recall of detections over a set of images.

    Matching is COCO's: in order of score, each detection takes the unclaimed true box that it
    overlaps most. Every detection counts, whereas COCO's summary keeps only 100 an image.

    Parameters
    ----------
    detections : sequence
        One entry an image: an object with ``.boxes`` and ``.scores``, or a ``(boxes, scores)`` pair.
    boxes : sequence of array_like, each of shape (n, 4)
        The true boxes of each image, as ``(x0, y0, x1, y1)``.
    ignore : sequence of array_like, each of shape (m, 4), optional
        Regions of each image, like COCO's crowds. A detection that matches no true box is left out
        if at least the fraction `iou` of it lies inside one.
    iou : float
        The least intersection over union that makes a match.

    Returns
    -------
    PrecisionRecall
        ``precision``, ``recall`` and ``thresholds``, without interpolation.
    """
    if not 0 < iou <= 1:
        raise ValueError(f"iou must be above 0 and at most 1, got {iou}")
    found = [geometry.as_scored_boxes(entry, f"detections[{i}]") for i, entry in enumerate(detections)]
    truth = _boxes_per_image(boxes, "boxes", len(found))
    regions = _boxes_per_image([None] * len(found) if ignore is None else ignore, "ignore", len(found))
    total = sum(map(len, truth))
    if total == 0:
        raise ValueError("boxes must hold at least one box, or recall has no meaning")

    matches = [_match(*found[i], truth[i], regions[i], iou) for i in range(len(found))]
    scores, hits = map(np.concatenate, zip(*matches, strict=True))
    order = geometry.best_first(scores)
    hits_so_far = np.cumsum(hits[order])
    return PrecisionRecall(hits_so_far / np.arange(1, len(order) + 1), hits_so_far / total, scores[order])


def average_precision(
    detections: Iterable[Any],
    boxes: Iterable[ArrayLike | None],
    ignore: Iterable[ArrayLike | None] | None = None,
    iou: float = 0.5,
) -> float:
    """Average precision as COCO defines it: interpolated precision at 101 recalls.

    Parameters
    ----------
    detections, boxes, ignore, iou
        As for `precision_recall`.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> average_precision([([[0, 0, 10, 20]], [0.9])], [[[1, 0, 10, 20]]])
    1.0
    """
    precision, recall, _ = precision_recall(detections, boxes, ignore, iou)
    # The appended zero serves the recalls that are never reached.
    best_from_here = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return float(best_from_here[np.searchsorted(recall, _RECALL_POINTS)].mean())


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
    positive = as_positive(labels)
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


def _boxes_per_image(values: Iterable[ArrayLike | None], name: str, count: int) -> list[_Floats]:
    boxes = [geometry.as_boxes(value, f"{name}[{i}]") for i, value in enumerate(values)]
    if len(boxes) != count:
        raise ValueError(f"{name} must have one entry an image, {count} as in detections, got {len(boxes)}")
    return boxes


def _match(found: _Floats, scores: _Floats, truth: _Floats, regions: _Floats, iou: float) -> tuple[_Floats, _Flags]:
    """Return the scores of one image's detections that count, and which of them are hits."""
    min_iou = min(iou, 1 - 1e-10)  # rounding must not spoil an exact match
    order = geometry.best_first(scores)
    found = found[order]
    hits = geometry.match_boxes(found, truth, min_iou)
    counted = hits | ~geometry.inside_any(found, regions, min_iou)
    return scores[order][counted], hits[counted]


def as_positive(labels: ArrayLike) -> _Flags:
    """Which of the labels of two classes are positive."""
    refuse_masked("labels", labels)
    classes = np.unique(np.asarray(labels)).tolist()
    if classes not in ([0, 1], [-1, 1]):
        raise ValueError(f"labels must hold both classes, as booleans, 0 and 1 or -1 and 1, got {classes[:5]}")
    return np.asarray(labels) > 0


def _fraction_at_least(scores: _Floats, thresholds: _Floats) -> _Floats:
    return (len(scores) - np.searchsorted(np.sort(scores), thresholds)) / len(scores)
