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
    outermost_fraction: float = 0.95  # and no single point may lie further out than this as a rule
    points_percentile: float = 98  # what "nearly all" means, so that a few wrong labels do not widen the crop
    most_reach: float = 2  # box sides from the centre; points further out belong to other boxes
    span_steps: int = 5  # a box; coarse, so that a first batch nearly always chooses what the whole set would
    # Where regressions follow, the filters need only be roughly right, so many points share a budget of pixels.
    coarse_sizes: tuple[int, ...] = (32, 36, 40, 48, 56, 64, 80, 96, 128)  # all quick to transform
    full_size_points: int = 12  # so many get the full size; 68 then get filters of 3.6 MB
    largest_coarse_size: int = 56  # up to here the channels are pooled; saved localisers rely on it
    coarse_points_fraction: float = 0.85  # a coarse crop has few pixels to spare for a margin
    most_lost: float = 0.05  # the fraction of a point's labels that `partial_fit` may find outside the crop


CROP = CropSettings()


def crop_of(box: np.ndarray, size: int, span: float) -> Grid:
    """A square grid over the box, widened to `span` times its width and height."""
    x0, y0, x1, y1 = box.tolist()
    width, height = span * (x1 - x0), span * (y1 - y0)
    return Grid(size, size, (x0 + x1 - width) / 2, (y0 + y1 - height) / 2, width / size, height / size)


def widened(box: np.ndarray, span: float) -> np.ndarray:
    """The box that the crop covers."""
    _, _, x, y, width, height = crop_of(box, 1, span)
    return np.array([x, y, x + width, y + height])


def coarse_size(full_size: int, n_points: int) -> int:
    """The side of the crop for filters that regressions follow."""
    most = full_size * min(math.sqrt(CROP.full_size_points / n_points), 1)
    return max((size for size in CROP.coarse_sizes if size <= most), default=CROP.coarse_sizes[0])


def offsets_in_boxes(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each of (N, L, 2) points from its box's centre, in box sides, so that the box runs from -0.5 to 0.5."""
    top_left, bottom_right = np.split(boxes[:, None], 2, axis=2)
    return (points + 0.5 - top_left) / (bottom_right - top_left) - 0.5


def in_crop(offsets: np.ndarray, span: float) -> np.ndarray:
    """Which of (N, L, 2) offsets are neither NaN nor beyond the crop, where a peak would wrap around."""
    return np.asarray((np.abs(offsets) < span / 2).all(axis=2))


def span_needed(offsets: np.ndarray, is_coarse: bool) -> float:
    """The side of a crop, in boxes, that holds nearly all of these (N, L, 2) offsets, of which some may be NaN."""
    reaches = np.abs(offsets).max(axis=2)
    labelled = ~np.isnan(reaches)
    if not labelled.any():
        return 0
    reach = float(np.percentile(reaches[labelled], CROP.points_percentile))
    # One point among many may lie far out in every sample, and it too must be in the crop.
    outermost = float(np.nanpercentile(reaches[:, labelled.any(axis=0)], CROP.points_percentile, axis=0).max())
    if reach > CROP.most_reach:
        raise ValueError(f"points must lie on or near their boxes, but reach {reach:.3g} box sides from the centre")
    fraction = CROP.coarse_points_fraction if is_coarse else CROP.points_fraction
    half_span = max(reach / fraction, min(outermost, CROP.most_reach) / CROP.outermost_fraction)
    return math.ceil(2 * half_span * CROP.span_steps) / CROP.span_steps
