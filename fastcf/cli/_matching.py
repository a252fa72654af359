"""One image's detections, sorted into hits and false boxes, and its true boxes into found and missed."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastcf.cli._finders import Found
from fastcf.geometry import judge_boxes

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
    """`found` comes best first."""
    is_hit, is_false, claimed = judge_boxes(found.boxes, truth.boxes, truth.ignore, iou)
    return Matches(found[is_hit], found[is_false], claimed, np.delete(truth.boxes, claimed, axis=0))
