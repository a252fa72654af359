"""Boxes, grids, matching and suppression."""

from fastcf.geometry._boxes import (
    LEAST_SIDE,
    MOST_SIDE,
    as_boxes,
    as_scored_boxes,
    check_in_pixels,
    check_inside,
    covered,
    inside_any,
    iou,
    whole_image,
)
from fastcf.geometry._greedy import best_first, nms
from fastcf.geometry._grid import Grid
from fastcf.geometry._inputs import as_floats
from fastcf.geometry._matching import judge_boxes, match_boxes
from fastcf.geometry._overlaps import suppress

__all__ = [
    "LEAST_SIDE",
    "MOST_SIDE",
    "Grid",
    "as_boxes",
    "as_floats",
    "as_scored_boxes",
    "best_first",
    "check_in_pixels",
    "check_inside",
    "covered",
    "inside_any",
    "iou",
    "judge_boxes",
    "match_boxes",
    "nms",
    "suppress",
    "whole_image",
]
