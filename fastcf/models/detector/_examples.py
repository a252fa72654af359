"""A detector's training images, with their checked boxes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastcf._runtime import progress
from fastcf.geometry import check_inside, covered, iou
from fastcf.models._inputs import Images

_IGNORED_FRACTION = 0.5  # of a box, inside an ignore region


class LabelledImage(NamedTuple):
    """One of `source`'s images, still unread, with the boxes of its objects and of its ignore regions."""

    source: Images
    position: int
    shape: tuple[int, int]
    boxes: np.ndarray
    ignore: np.ndarray

    def pixels(self) -> np.ndarray:
        return self.source.pixels(self.position)

    def is_false(self, boxes: np.ndarray, overlap: float) -> np.ndarray:
        """Which boxes are neither on an object nor mostly inside an ignore region."""
        clear = (iou(boxes, self.boxes) < overlap).all(axis=1)
        if len(self.ignore):
            clear &= (covered(boxes, self.ignore) < _IGNORED_FRACTION).all(axis=1)
            clear &= (iou(boxes, self.ignore) < overlap).all(axis=1)
        return np.asarray(clear)


def label_images(source: Images, boxes: Iterable | None = None, ignore: Iterable | None = None) -> list[LabelledImage]:
    """Check every image's header and boxes, before any long work starts."""
    labels = zip(source.boxes(boxes, "boxes"), source.boxes(ignore, "ignore"), strict=True)
    images = [
        LabelledImage(source, index, source.shape(index), objects, regions)
        for index, (objects, regions) in enumerate(progress(labels, len(source), "checking"))
    ]
    for image in images:
        check_inside(image.boxes, image.shape, source.name(image.position))
    return images


def all_boxes(images: list[LabelledImage]) -> tuple[np.ndarray, np.ndarray]:
    """Every object's box, and the index of its image."""
    boxes = np.concatenate([image.boxes for image in images])
    return boxes, np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
