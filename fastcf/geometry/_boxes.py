"""Boxes as rows ``(x0, y0, x1, y1)`` on pixel edges: validation and overlap."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[np.float64]

LEAST_SIDE, MOST_SIDE = 1e-3, 1e9  # of a box, in pixels; far past these, the geometry overflows


def as_boxes(value: ArrayLike | None, name: str) -> Boxes:
    """Return a validated ``(n, 4)`` float64 copy of no boxes, one box or many; errors mention `name`."""
    wanted = f"{name} must be an (n, 4) array of (x0, y0, x1, y1)"
    try:
        boxes = np.array([] if value is None else value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{wanted}: {error}") from None
    if boxes.shape in ((0,), (4,)):
        boxes = boxes.reshape(-1, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"{wanted}, got shape {boxes.shape}")
    _refuse(boxes, ~np.isfinite(boxes).all(axis=1), name, "is not finite")
    no_area = (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    _refuse(boxes, no_area, name, "is empty or inverted; (x0, y0, x1, y1) needs x0 < x1 and y0 < y1")
    return boxes


def as_scored_boxes(value: object, name: str) -> tuple[Boxes, NDArray[np.float64]]:
    """Return validated boxes and scores from an object with those attributes, or from a pair."""
    if hasattr(value, "boxes") and hasattr(value, "scores"):
        value = (value.boxes, value.scores)
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"{name} must have .boxes and .scores or be a (boxes, scores) pair, got {type(value).__name__}")
    boxes = as_boxes(value[0], name)
    scores = np.atleast_1d(np.asarray(value[1], dtype=np.float64))
    if scores.shape != (len(boxes),):
        raise ValueError(f"{name} must have one score a box, got shape {scores.shape} for {len(boxes)} boxes")
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} must have finite scores")
    return boxes, scores


def check_inside(boxes: np.ndarray, shape: tuple[int, ...], image_name: str) -> None:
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
    """Refuse boxes or points given as shares of the image, from which a model would learn or find nothing."""
    if len(coordinates) and coordinates.max() < 1.5 and coordinates.min() > -0.5:
        raise ValueError(f"{name} must be in pixels, but reach only {coordinates.max():g}; scale by the image's size")


def whole_image(shape: tuple[int, ...]) -> Boxes:
    return np.array([[0.0, 0.0, shape[1], shape[0]]])


def iou(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Return the ``(n, m)`` intersection over union of every box of `a` with every box of `b`."""
    shared = _intersection(a, b)
    return shared / (_area(a)[:, None] + _area(b) - shared)


def covered(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    """Return the ``(n, m)`` share of each box of `a` that lies inside each box of `b`."""
    return _intersection(a, b) / _area(a)[:, None]


def _refuse(boxes: Boxes, bad: NDArray[np.bool_] | np.bool_, name: str, problem: str) -> None:
    if bad.any():
        index = int(np.argmax(bad))
        raise ValueError(f"{name}: box {index}, {tuple(boxes[index].tolist())}, {problem}")


def _area(boxes: Boxes) -> NDArray[np.float64]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _intersection(a: Boxes, b: Boxes) -> NDArray[np.float64]:
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)
