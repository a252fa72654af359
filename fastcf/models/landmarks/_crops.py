"""The square crop around an object's box, in which its points are sought."""

import math
from dataclasses import dataclass

import numpy as np

from fastcf.geometry import Grid


@dataclass(frozen=True)
class CropSettings:
    size_limits: tuple[int, int] = (16, 512)  # pixels; less leaves no sidelobe, and more takes gigabytes
    span_limits: tuple[float, float] = (0.01, 100)  # boxes; keeps the geometry finite
    size_without_boxes: int = 128  # the object may fill only a part of the image
    points_fraction: float = 0.75  # of the crop, where the window is high; nearly all points must lie in it
    points_percentile: float = 98  # what "nearly all" means, so that a few wrong labels do not widen the crop
    most_reach: float = 2  # box sides from the centre; points further out belong to other boxes
    span_steps: int = 5  # a box; coarse, so that a first batch nearly always chooses what the whole set would


CROP = CropSettings()


def crop_of(box: np.ndarray, size: int, span: float) -> Grid:
    """A square grid over the box, widened to `span` times its width and height."""
    x0, y0, x1, y1 = box.tolist()
    width, height = span * (x1 - x0), span * (y1 - y0)
    return Grid(size, size, (x0 + x1 - width) / 2, (y0 + y1 - height) / 2, width / size, height / size)


def offsets_in_boxes(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each of (N, L, 2) points from its box's centre, in box sides, so that the box runs from -0.5 to 0.5."""
    top_left, bottom_right = np.split(boxes[:, None], 2, axis=2)
    return (points + 0.5 - top_left) / (bottom_right - top_left) - 0.5


def span_needed(offsets: np.ndarray) -> float:
    """The side of a crop, in boxes, that holds nearly all of these (n, 2) offsets."""
    if not len(offsets):
        return 0
    reach = float(np.percentile(np.abs(offsets).max(axis=1), CROP.points_percentile))
    if reach > CROP.most_reach:
        raise ValueError(f"points must lie on or near their boxes, but reach {reach:.3g} box sides from the centre")
    return math.ceil(2 * reach / CROP.points_fraction * CROP.span_steps) / CROP.span_steps
