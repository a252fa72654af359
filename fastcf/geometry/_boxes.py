"""Boxes as rows ``(x0, y0, x1, y1)`` on pixel edges: validation and overlap."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf._runtime import check_memory
from fastcf.geometry import _overlaps
from fastcf.geometry._inputs import as_floats

Boxes = NDArray[np.float64]

# Of a box, in pixels. Far past these, the geometry overflows.
LEAST_SIDE = 1e-3
MOST_SIDE = 1e9
_MAX_COORDINATE = 1e150  # areas still fit in float64
_LAYOUT = "an (n, 4) array of (x0, y0, x1, y1)"


def as_boxes(value: ArrayLike | None, name: str, *, limit: float = _MAX_COORDINATE) -> Boxes:
    """Return a validated ``(n, 4)`` float64 copy of no boxes, one box or many; errors mention `name`."""
    boxes = as_floats(name, [] if value is None else value, _LAYOUT)
    if boxes.shape in ((0,), (4,)):
        boxes = boxes.reshape(-1, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"{name} must be {_LAYOUT}, got shape {boxes.shape}")
    index = _overlaps.first_invalid(boxes, limit)
    if index >= 0:
        raise ValueError(f"{name}: box {index}, {tuple(boxes[index].tolist())}, {_fault(boxes[index], limit)}")
    return boxes


def as_scores(value: object, count: int, name: str) -> NDArray[np.float64]:
    """Return a validated float64 copy of the scores of `count` boxes."""
    scores = np.atleast_1d(as_floats(name, value))
    if scores.shape != (count,):
        raise ValueError(f"{name} must have one score a box, got shape {scores.shape} for {count} boxes")
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} must have finite scores, but holds NaN or infinity")
    return scores


def as_scored_boxes(value: object, name: str) -> tuple[Boxes, NDArray[np.float64]]:
    """Return validated boxes and scores from an object with those attributes, or from a pair."""
    if hasattr(value, "boxes") and hasattr(value, "scores"):
        value = (value.boxes, value.scores)
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} must have .boxes and .scores or be a (boxes, scores) pair, got {type(value).__name__}")
    boxes = as_boxes(value[0], name)
    return boxes, as_scores(value[1], len(boxes), name)


def check_inside(boxes: np.ndarray, shape: tuple[int, ...], image_name: str) -> None:
    """Refuse boxes that miss an image of this shape, or whose sides are out of range."""
    for index, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
        if x1 <= 0 or y1 <= 0 or x0 >= shape[1] or y0 >= shape[0]:
            raise ValueError(
                f"box {index}, {(x0, y0, x1, y1)}, lies outside {image_name}, which is "
                f"{shape[1]} pixels wide and {shape[0]} tall"
            )
        if not (LEAST_SIDE <= x1 - x0 <= MOST_SIDE and LEAST_SIDE <= y1 - y0 <= MOST_SIDE):
            raise ValueError(
                f"box {index} of {image_name}, {(x0, y0, x1, y1)}, must have sides from {LEAST_SIDE:g} to "
                f"{MOST_SIDE:g} pixels"
            )


def check_in_pixels(coordinates: np.ndarray, name: str = "boxes") -> None:
    """Refuse boxes or points given as fractions of the image, from which a model would learn or find nothing."""
    if len(coordinates) and coordinates.max() < 1.5 and coordinates.min() > -0.5:
        raise ValueError(f"{name} must be in pixels, but reach only {coordinates.max():g}; scale by the image's size")


def whole_image(shape: tuple[int, ...]) -> Boxes:
    return np.array([[0.0, 0.0, shape[1], shape[0]]])


def iou(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Return the ``(n, m)`` intersection over union of every box of `a` with every box of `b`."""
    out = _table(a, b)
    _overlaps.fill_iou(contiguous(a), contiguous(b), out)
    return out


def covered(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Return the ``(n, m)`` fraction of each box of `a` that lies inside each box of `b`."""
    out = _table(a, b)
    _overlaps.fill_covered(contiguous(a), contiguous(b), out)
    return out


def inside_any(boxes: Boxes, regions: Boxes, fraction: float) -> NDArray[np.bool_]:
    """Which boxes have at least `fraction`, which is above 0, inside one of the regions."""
    inside = np.zeros(len(boxes), np.uint8)
    _overlaps.mark_inside(contiguous(boxes), contiguous(regions), fraction, inside)
    return inside.view(np.bool_)


def contiguous(boxes: np.ndarray) -> Boxes:
    """Boxes as the kernels read them, which is four values a row without looking."""
    return np.ascontiguousarray(boxes, np.float64).reshape(len(boxes), 4)


def _table(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    check_memory("the overlaps of all pairs of boxes", 8 * len(a) * len(b))
    return np.empty((len(a), len(b)))


def _fault(box: np.ndarray, limit: float) -> str:
    if not np.isfinite(box).all():
        return "is not finite"
    if np.abs(box).max() >= limit:
        return f"must have all its sides within {limit:g} pixels of the origin"
    return "is empty or inverted; (x0, y0, x1, y1) needs x0 < x1 and y0 < y1"
