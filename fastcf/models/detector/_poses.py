"""Boxes that may be turned about their centres. Angles are in degrees, anticlockwise on screen."""

import numpy as np

from fastcf.geometry import MOST_SIDE

OFFSETS = 5  # from one pose to another: x and y in its own sides, the logs of width and height, and radians
# An object's outline is taken to lie between its box's ellipse (2) and the box itself (1).
_OUTLINE_NORM = 1.5


def box_sides(boxes: np.ndarray) -> np.ndarray:
    """The (n, 2) widths and heights of (n, 4) boxes."""
    return boxes[:, 2:] - boxes[:, :2]


def box_centres(boxes: np.ndarray) -> np.ndarray:
    """The (n, 2) centres of (n, 4) boxes."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """The root of each box's area."""
    return np.sqrt(box_sides(boxes).prod(axis=1))


def log_aspects(boxes: np.ndarray) -> np.ndarray:
    """The log of each box's width over its height."""
    width, height = box_sides(boxes).T
    return np.log(width / height)


def boxes_around(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The (n, 4) boxes with these centres, widths and heights."""
    half = np.minimum(sides, MOST_SIDE / 2) / 2
    return np.concatenate([centres - half, centres + half], axis=1)


def signed_angles(angles: np.ndarray) -> np.ndarray:
    """The same directions, above -180 and up to 180."""
    return 180 - (180 - angles) % 360


def turned(vectors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Turn (..., 2) vectors (x, y), in which y points down."""
    cos, sin = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    x, y = vectors[..., 0], vectors[..., 1]
    return np.stack([cos * x + sin * y, cos * y - sin * x], axis=-1)


def upright_sides(sides: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The (n, 2) width and height that objects of these sides span when they are turned."""
    along = np.abs(sides * np.cos(np.radians(angles))[:, None])
    across = np.abs(sides[:, ::-1] * np.sin(np.radians(angles))[:, None])
    return (along**_OUTLINE_NORM + across**_OUTLINE_NORM) ** (1 / _OUTLINE_NORM)


def upright_boxes(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The upright boxes of the objects in turned ones."""
    if not angles.any():
        return boxes
    return boxes_around(box_centres(boxes), upright_sides(box_sides(boxes), angles))


def moved(boxes: np.ndarray, angles: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and angles that (n, OFFSETS) offsets lead to."""
    sides = box_sides(boxes)
    centres = box_centres(boxes) + turned(offsets[:, :2] * sides, angles)
    return boxes_around(centres, sides * np.exp(offsets[:, 2:4])), angles + np.degrees(offsets[:, 4])


def offsets_to(targets: np.ndarray, boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The offsets with which `moved` reaches upright targets."""
    sides = box_sides(boxes)
    shifts = turned(box_centres(targets) - box_centres(boxes), -angles) / sides
    return np.column_stack([shifts, np.log(box_sides(targets) / sides), -np.radians(signed_angles(angles))])
