"""A detector's training images, with their checked boxes and labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fastcf._runtime import cached_property, progress
from fastcf.geometry import check_in_pixels, check_inside, inside_any, iou
from fastcf.models._inputs import Images
from fastcf.models.detector._candidates import Table
from fastcf.models.detector._detections import DEFAULT_LABEL
from fastcf.models.detector._poses import box_centres, box_sides

_IGNORED_FRACTION = 0.5  # of a box, inside an ignore region; as in COCO


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """One of `source`'s images, still unread, with its objects and its ignore regions."""

    source: Images
    position: int
    shape: tuple[int, int]
    boxes: np.ndarray
    classes: np.ndarray
    ignore: np.ndarray
    n_given: int  # the boxes that the user gave; any after them were found in training
    fold_cuts: tuple[float, ...] = ()  # the heights at which one fold ends and the next begins

    def pixels(self) -> np.ndarray:
        return self.source.pixels(self.position)

    @property
    def anchors(self) -> np.ndarray:
        """A different height for each object, by which it belongs to one strip of the image."""
        return np.clip(box_centres(self.boxes)[:, 1], 0, self.shape[0]) + 1e-6 * np.arange(len(self.boxes))

    def folds_at(self, heights: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.fold_cuts, heights, side="right")

    def nearest_objects(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each box, the object that it overlaps most (-1 if none), and their IoU."""
        if not len(boxes) or not len(self.boxes):
            return np.full(len(boxes), -1), np.zeros(len(boxes))
        # Only the objects beside the boxes are compared, so that the strips of a crowded image take linear time.
        near = np.flatnonzero((self.boxes[:, 3] > boxes[:, 1].min()) & (self.boxes[:, 1] < boxes[:, 3].max()))
        overlaps = np.column_stack([np.zeros(len(boxes)), iou(boxes, self.boxes[near])])
        return np.append(-1, near)[overlaps.argmax(axis=1)], overlaps.max(axis=1)

    def is_ignored(self, boxes: np.ndarray) -> np.ndarray:
        return inside_any(boxes, self.ignore, _IGNORED_FRACTION)


@dataclass(frozen=True)
class Objects(Table):
    """The labelled objects of all the images, in order."""

    boxes: np.ndarray
    classes: np.ndarray
    images: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The labelled images, followed by any background images."""

    images: list[LabelledImage]
    classes: tuple[str, ...]

    @property
    def n_folds(self) -> int:
        return len(self.images[0].fold_cuts) + 1

    @cached_property
    def objects(self) -> Objects:
        return Objects(
            boxes=np.concatenate([image.boxes for image in self.images]),
            classes=np.concatenate([image.classes for image in self.images]),
            images=np.repeat(np.arange(len(self.images)), [len(image.boxes) for image in self.images]),
            folds=np.concatenate([image.folds_at(image.anchors) for image in self.images]),
        )

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.objects.classes, minlength=len(self.classes))

    @cached_property
    def image_sides(self) -> np.ndarray:
        """The width and height of each object's image."""
        return np.array([image.shape[::-1] for image in self.images])[self.objects.images]

    @cached_property
    def room(self) -> np.ndarray:
        """How many times wider and taller each object's box could be before it left its image."""
        centres = box_centres(self.objects.boxes)
        return 2 * np.minimum(centres, self.image_sides - centres) / box_sides(self.objects.boxes)

    def with_images(self, images: Iterable[LabelledImage]) -> "TrainingSet":
        return replace(self, images=list(images))


def training_set(images: Any, boxes: Any, ignore: Any, labels: Any, background: Any) -> TrainingSet:
    """Check every image's header, boxes and labels, before any long work starts."""
    source = Images(images)
    boxes = source.boxes(boxes, "boxes")
    names = _label_names(labels, boxes, source)
    classes = tuple(sorted({name for each in names for name in each}))
    numbers = {name: index for index, name in enumerate(classes)}
    labelled = _labelled(source, boxes, [[numbers[name] for name in each] for each in names], ignore)
    if not classes:
        raise ValueError("boxes must hold at least one box, but every image has none")
    check_in_pixels(np.concatenate(boxes))
    if background is not None:
        source = Images(background, "background")
        labelled += _labelled(source, source.boxes(None, "boxes"), [[]] * len(source), None)
    return TrainingSet(labelled, classes)


def _labelled(source: Images, boxes: list[np.ndarray], classes: list[list[int]], ignore: Any) -> list[LabelledImage]:
    entries = zip(boxes, classes, source.boxes(ignore, "ignore"), strict=True)
    images = []
    for index, (objects, numbers, regions) in enumerate(progress(entries, len(source), "checking")):
        shape = source.shape(index)
        check_inside(objects, shape, source.name(index))
        images.append(LabelledImage(source, index, shape, objects, np.array(numbers, np.intp), regions, len(objects)))
    return images


def _label_names(labels: Any, boxes: list[np.ndarray], source: Images) -> list[list[str]]:
    if labels is None:
        return [[DEFAULT_LABEL] * len(each) for each in boxes]
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a sequence with one list of names an image, got {labels!r}")
    entries: list[Any] = [[] if entry is None else entry for entry in labels]
    if len(entries) != len(boxes):
        raise ValueError(f"labels must have one entry for each of the {len(boxes)} images, got {len(entries)}")
    return [_names(entry, len(boxes[index]), f"labels of {source.name(index)}") for index, entry in enumerate(entries)]


def _names(entry: Any, count: int, what: str) -> list[str]:
    if isinstance(entry, str) or not isinstance(entry, Iterable):
        raise TypeError(f"{what} must be a list with one name a box, got {entry!r}")
    names = list(entry)
    if len(names) != count:
        raise ValueError(f"{what} must have one name for each of its {count} boxes, got {len(names)}")
    for name in names:
        if not isinstance(name, str | Integral):
            raise TypeError(f"{what} must be strings or whole numbers, got {name!r}")
    return [str(name) for name in names]


def grouped(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each value of `keys`, in rising order of value."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
