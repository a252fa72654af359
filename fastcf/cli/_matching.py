"""One image's detections, sorted into hits and false boxes, and its true boxes into found and missed."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastcf.cli._finders import Found
from fastcf.geometry import inside_any, match_boxes
from fastcf.metrics import box_iou

if TYPE_CHECKING:
    from fastcf import Dataset


class Truth(NamedTuple):
    """One class in one image."""

    boxes: np.ndarray
    ignore: np.ndarray


class Matches(NamedTuple):
    hits: Found
    false: Found  # without those in ignore regions
    claimed: np.ndarray  # for each hit, the index of its true box
    missed: np.ndarray  # (n, 4)


def truth_of(dataset: "Dataset", index: int, name: str) -> Truth:
    """An ignore region without a class holds for every class."""
    is_object = np.array([label == name for label in dataset.labels[index]], bool)
    is_region = np.array([label in (name, None) for label in dataset.ignore_labels[index]], bool)
    return Truth(dataset.boxes[index][is_object], dataset.ignore[index][is_region])


def match(found: Found, truth: Truth, iou: float) -> Matches:
    """Match as `metrics.precision_recall` does. `found` comes best first."""
    min_iou = min(iou, 1 - 1e-10)  # rounding must not spoil an exact match
    is_hit = match_boxes(found.boxes, truth.boxes, min_iou)
    is_false = ~is_hit & ~inside_any(found.boxes, truth.ignore, min_iou)
    is_free = np.ones(len(truth.boxes), bool)
    claimed = []
    for box in found.boxes[is_hit]:
        claimed.append(np.argmax(box_iou(box, truth.boxes)[0] * is_free))
        is_free[claimed[-1]] = False
    return Matches(found[is_hit], found[is_false], np.array(claimed, np.intp), truth.boxes[is_free])
