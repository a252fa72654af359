"""The training objects: their images, boxes and points, checked."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import numeric
from fastcf.geometry import check_in_pixels, check_inside, whole_image
from fastcf.models._inputs import Images, listed
from fastcf.models.landmarks._crops import CROP, in_crop


class Objects(NamedTuple):
    """The N objects in the training images."""

    images: Images
    image_indices: list[int]
    boxes: np.ndarray


def find_objects(images: Images, boxes: Iterable | None) -> Objects:
    """Check the boxes against their images. Without boxes, each whole image is one object."""
    shapes = [images.shape(index) for index in range(len(images))]
    by_image = [whole_image(shape) for shape in shapes] if boxes is None else images.boxes(boxes, "boxes")
    for index, shape in enumerate(shapes):
        check_inside(by_image[index], shape, images.name(index))
    every_box = np.concatenate(by_image)
    if boxes is not None:
        check_in_pixels(every_box)
    return Objects(images, [index for index, found in enumerate(by_image) for _ in found], every_box)


def is_labelled(points: np.ndarray) -> np.ndarray:
    """Which of (N, L, 2) points are not missing."""
    return np.asarray(~np.isnan(points).any(axis=2))


def as_points(value: Any, n_objects: int, n_points: int | None) -> np.ndarray:
    """Checked (N, L, 2) points, with NaN wherever they were masked."""
    points = numeric("points", _unmasked(listed(value)), {3: "(N, L, 2)"}).astype(np.float64)
    wanted = (n_objects, n_points or points.shape[1], 2)
    if points.shape != wanted:
        raise ValueError(f"points must have shape {wanted}, a row for each object, got {points.shape}")
    if np.isinf(points).any():
        raise ValueError("points must be finite, or NaN where missing, but holds infinity")
    return points


def _unmasked(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unmasked(part) for part in value]
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and value.dtype.kind in "fiu":
        return np.where(value.mask, np.nan, np.asarray(value))
    return value


def check_reach(offsets: np.ndarray, span: float, earlier_counts: np.ndarray | None) -> None:
    """Warn of a few labels that lie outside the crop. Refuse many, if an earlier call fixed the crop."""
    labelled = is_labelled(offsets)
    lost = labelled & ~in_crop(offsets, span)
    if not lost.any():
        return
    first_object, first_point = np.argwhere(lost)[0]
    enough = np.floor(2 * np.abs(offsets[lost]).max() * CROP.span_steps + 1) / CROP.span_steps
    message = (
        f"{lost.sum()} of the points lie outside the crop of span {span:g}, so the filters cannot learn from them; the "
        f"first is point {first_point} of object {first_object}. If the labels are right, train with span={enough:g}"
    )
    if earlier_counts is not None:
        counts = earlier_counts + labelled.sum(axis=0)
        if (lost.sum(axis=0) > CROP.most_lost * counts).any():
            raise ValueError(f"{message} from the first batch on; if not, mark them with NaN")
    warnings.warn(message, stacklevel=4)
