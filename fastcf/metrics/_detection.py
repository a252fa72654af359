"""Accuracy of detectors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf import geometry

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

    @property
    def average_precision(self) -> float:
        """The mean of the interpolated precision at 101 recalls, as in COCO."""
        # The appended zero serves the recalls that are never reached.
        best_from_here = np.maximum.accumulate(np.append(self.precision, 0)[::-1])[::-1]
        return float(best_from_here[np.searchsorted(self.recall, _RECALL_POINTS)].mean())


class BestF1(NamedTuple):
    """The point of a precision-recall curve with the highest F1.

    Attributes
    ----------
    f1 : float
        The harmonic mean of precision and recall.
    threshold : float or None
        The least score to accept. None if no detection is a hit.
    """

    f1: float
    threshold: float | None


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
    return precision_recall(detections, boxes, ignore, iou).average_precision


def best_f1(curve: PrecisionRecall) -> BestF1:
    """The highest F1 that any threshold gives, and that threshold.

    The threshold lies midway to the next lower score, or to 0 if there is none, so it still serves once rounded.

    Parameters
    ----------
    curve : PrecisionRecall
        From `precision_recall`.

    Returns
    -------
    BestF1
        ``f1`` and ``threshold``.

    Examples
    --------
    >>> best_f1(precision_recall([([[0, 0, 10, 20], [30, 0, 40, 20]], [0.75, 0.25])], [[[1, 0, 10, 20]]]))
    BestF1(f1=1.0, threshold=0.5)
    """
    precision, recall, scores = curve
    if not recall.any():
        return BestF1(0.0, None)
    f1 = np.divide(2 * precision * recall, precision + recall, out=np.zeros_like(recall), where=recall > 0)
    f1[:-1][scores[:-1] == scores[1:]] = 0  # no threshold separates equal scores
    next_scores = np.append(scores[1:], min(scores[-1], 0))
    best = f1.argmax()
    return BestF1(float(f1[best]), float(scores[best] + next_scores[best]) / 2)


def count_error(predicted: ArrayLike, truth: ArrayLike) -> float:
    """The mean absolute difference between predicted and true counts.

    Parameters
    ----------
    predicted, truth : array_like, shape (N,)
        The number of objects in each image.

    Returns
    -------
    float
        In objects an image.

    Examples
    --------
    >>> count_error([3, 10], [4, 8])
    1.5
    """
    predicted = geometry.as_floats("predicted", predicted)
    truth = geometry.as_floats("truth", truth)
    if truth.ndim != 1 or truth.size == 0 or predicted.shape != truth.shape:
        raise ValueError(f"predicted and truth must both have shape (N,), N > 0, got {predicted.shape}, {truth.shape}")
    if not np.isfinite([predicted, truth]).all():
        raise ValueError("predicted and truth must be finite")
    return float(np.abs(predicted - truth).mean())


def _boxes_per_image(values: Iterable[ArrayLike | None], name: str, count: int) -> list[_Floats]:
    boxes = [geometry.as_boxes(value, f"{name}[{i}]") for i, value in enumerate(values)]
    if len(boxes) != count:
        raise ValueError(f"{name} must have one entry an image, {count} as in detections, got {len(boxes)}")
    return boxes


def _match(found: _Floats, scores: _Floats, truth: _Floats, regions: _Floats, iou: float) -> tuple[_Floats, _Flags]:
    """Return the scores of one image's detections that count, and which of them are hits."""
    order = geometry.best_first(scores)
    is_hit, is_false, _ = geometry.judge_boxes(found[order], truth, regions, iou)
    counted = is_hit | is_false
    return scores[order][counted], is_hit[counted]
