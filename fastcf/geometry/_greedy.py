"""Visiting boxes in order of score, to suppress their neighbours."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf._runtime import number, refuse_masked
from fastcf.geometry import _overlaps
from fastcf.geometry._boxes import as_boxes, as_scores


def nms(boxes: ArrayLike, scores: ArrayLike, iou: float = 0.5, labels: ArrayLike | None = None) -> NDArray[np.intp]:
    """Return the indices of the boxes that greedy non-maximum suppression keeps.

    In order of score, each box that is left removes those that overlap it too much. Only neighbours are
    compared, so time and memory are nearly linear in the number of boxes that are spread over an image.

    Parameters
    ----------
    boxes : array, (n, 4)
        Rows of ``(x0, y0, x1, y1)``. There may be none.
    scores : array, (n,)
        Higher is better. Of equal scores, the earlier box goes first.
    iou : float
        A box is removed if its intersection over union with a kept box is above this, from 0 to 1.
    labels : array of integers or strings, (n,), optional
        Boxes with different labels never remove each other.

    Returns
    -------
    integer array, (kept,)
        Best first.

    Examples
    --------
    >>> nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], [0.8, 0.9, 0.7]).tolist()
    [1, 2]
    """
    boxes = as_boxes(boxes, "boxes")
    scores = as_scores(scores, len(boxes), "scores")
    max_iou = number("iou", iou, most=1)
    classes = None if labels is None else _class_numbers(labels, len(boxes))
    order = best_first(scores)
    count = _overlaps.keep_greedily(boxes, classes, max_iou, order, np.zeros(len(boxes), np.uint8))
    return order[:count].copy()


def best_first(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """The order of falling score, with ties in their given order."""
    negated = np.negative(scores, dtype=np.float64)
    order = negated.argsort()  # several times faster than NumPy's stable sort
    _overlaps.order_ties(negated, order)
    return order


def _class_numbers(labels: ArrayLike, count: int) -> NDArray[np.intp]:
    refuse_masked("labels", labels)
    labels = np.asarray(labels)
    if labels.shape != (count,):
        raise ValueError(f"labels must have one label a box, got shape {labels.shape} for {count} boxes")
    if labels.dtype.kind in "iub":
        return labels.astype(np.intp)
    try:
        return np.unique(labels, return_inverse=True)[1].astype(np.intp)
    except TypeError:
        raise TypeError("labels must be all integers or all strings") from None
