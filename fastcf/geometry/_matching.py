"""Matching found boxes with true ones, as COCO does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcf.geometry import _overlaps
from fastcf.geometry._boxes import Boxes, contiguous, inside_any

_HIGHEST_IOU = 1 - 1e-10  # rounding must not spoil an exact match


class Verdicts(NamedTuple):
    """What became of n found boxes. One in an ignore region is neither a hit nor false."""

    is_hit: NDArray[np.bool_]  # (n,)
    is_false: NDArray[np.bool_]  # (n,)
    claimed: NDArray[np.intp]  # for each hit, the index of its true box


def judge_boxes(found: Boxes, truth: Boxes, ignore: Boxes, iou: float) -> Verdicts:
    """Match as `match_boxes` does, and excuse the other boxes that have the fraction `iou` inside one of `ignore`."""
    min_iou = min(iou, _HIGHEST_IOU)
    claims = _claims(found, truth, min_iou)
    is_hit = claims >= 0
    is_false = ~is_hit & ~inside_any(found, ignore, min_iou)
    return Verdicts(is_hit, is_false, claims[is_hit])


def match_boxes(found: Boxes, truth: Boxes, min_iou: float) -> NDArray[np.bool_]:
    """Which of `found`, taken in turn, claim a true box: the free one that they overlap most, by `min_iou` or more."""
    return _claims(found, truth, min_iou) >= 0


def _claims(found: Boxes, truth: Boxes, min_iou: float) -> NDArray[np.intp]:
    taken = np.zeros(len(truth), np.uint8)
    claims = np.empty(len(found), np.intp)
    _overlaps.match_greedily(contiguous(found), contiguous(truth), min_iou, taken, claims)
    return claims
