"""Boxes, grids and suppression."""

from fastcf.geometry._boxes import (
    LEAST_SIDE,
    MOST_SIDE,
    as_boxes,
    as_scored_boxes,
    check_in_pixels,
    check_inside,
    covered,
    iou,
    whole_image,
)
from fastcf.geometry._grid import Grid
from fastcf.geometry._suppression import suppress

__all__ = [
    "LEAST_SIDE",
    "MOST_SIDE",
    "Grid",
    "as_boxes",
    "as_scored_boxes",
    "check_in_pixels",
    "check_inside",
    "covered",
    "iou",
    "suppress",
    "whole_image",
]
