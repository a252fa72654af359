"""Running a model over many images."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import get_num_threads, stream
from fastcf.cli._classes import UNNAMED, class_names, landmark_classes
from fastcf.cli._console import Failures, note
from fastcf.cli._frames import Frame
from fastcf.cli._inputs import chosen, load_kind, refuse_options
from fastcf.geometry import check_inside, whole_image
from fastcf.io import Dataset
from fastcf.models import Detector, LandmarkLocalizer

_DETECTION_SETTINGS = ("threshold", "renames", "min_size", "max_size", "scale_step", "max_detections")


@dataclass(frozen=True)
class Found:
    """One image's n objects."""

    boxes: np.ndarray  # (n, 4)
    labels: np.ndarray  # (n,)
    scores: np.ndarray | None = None  # (n,), if a detector gave the boxes
    angles: np.ndarray | None = None  # (n,), if it searched rotations
    points: np.ndarray | None = None  # (n, L, 2)
    point_scores: np.ndarray | None = None  # (n, L)

    def __getitem__(self, index: Any) -> "Found":
        fields: dict[str, Any] = {name: value[index] for name, value in vars(self).items() if value is not None}
        return Found(**fields)


@dataclass(frozen=True)
class Finder:
    """A search of one frame, and what its results will hold."""

    find: Callable[[Frame, np.ndarray], Found]
    classes: Sequence[str]
    has_scores: bool = False
    has_angles: bool = False
    point_names: Sequence[str] = ()


class Result(NamedTuple):
    position: int  # among all the frames, those that failed included
    frame: Frame
    pixels: np.ndarray
    found: Found


def finder_for(model: Detector | LandmarkLocalizer, dataset: Dataset | None, options: Mapping[str, Any]) -> Finder:
    """A landmark model takes its boxes from a detector, else from the annotations, else uses the whole image."""
    if isinstance(model, Detector):
        refuse_options(["detector", "tolerance", "between"], "is for landmark models, but MODEL is a detector")
        return detecting(model, options, dataset)
    if options["detector"]:
        return _locating(model, detecting(load_kind(options["detector"], "Detector"), options, dataset))
    refuse_options(["iou", *_DETECTION_SETTINGS], "needs a detector")
    if dataset:
        return _locating(model, _annotated(dataset, options["labels"]))
    refuse_options(["labels"], "needs --annotations or a detector")
    note("Each whole image is taken as the object's box. For other boxes, give --detector or --annotations.")
    whole = Finder(lambda frame, pixels: Found(whole_image(pixels.shape), np.array([UNNAMED])), [UNNAMED])
    return _locating(model, whole)


def detecting(detector: Detector, options: Mapping[str, Any], dataset: Dataset | None = None) -> Finder:
    names = class_names(detector.classes_, options.get("labels", ()), options.get("renames", ()), dataset)
    settings = chosen(options, ["threshold", "min_size", "max_size", "scale_step"])
    has_angles = detector.rotations > 1
    detector.detect(np.zeros((1, 1), np.uint8), **settings)  # refuse bad settings once, not for every image

    def find(frame: Frame, pixels: np.ndarray) -> Found:
        detections = detector.detect(pixels, **settings)
        learned = detections.labels.tolist()
        labels = np.array([names.get(label, "") for label in learned], dtype=str)
        found = Found(detections.boxes, labels, detections.scores, detections.angles if has_angles else None)
        return found[np.flatnonzero([label in names for label in learned])[: options.get("max_detections")]]

    return Finder(find, list(dict.fromkeys(names.values())), True, has_angles)


def _annotated(dataset: Dataset, labels: Sequence[str]) -> Finder:
    """The annotated boxes, as the objects of a landmark model."""
    classes = landmark_classes(dataset, labels) or list(dataset.category_ids) or [UNNAMED]
    index_of = {path: index for index, path in enumerate(dataset.images)}

    def find(frame: Frame, pixels: np.ndarray) -> Found:
        index = index_of[frame.path]
        check_inside(dataset.boxes[index], pixels.shape, "the image")
        return Found(dataset.boxes[index], np.array(dataset.labels[index], dtype=str))

    return Finder(find, classes)


def _locating(localizer: LandmarkLocalizer, box_finder: Finder) -> Finder:
    names = list(localizer.point_names or map(str, range(len(localizer.filters_))))

    def find(frame: Frame, pixels: np.ndarray) -> Found:
        found = box_finder.find(frame, pixels)
        landmarks = [localizer.predict(pixels, box) for box in found.boxes]
        shape = (len(landmarks), len(names))
        points = np.reshape([each.points for each in landmarks], (*shape, 2))
        return replace(found, points=points, point_scores=np.reshape([each.scores for each in landmarks], shape))

    return replace(box_finder, find=find, point_names=names)


def find_in_each(finder: Finder, frames: Iterable[Frame], failures: Failures) -> Iterator[Result]:
    """Yield results in order. A frame that fails is reported and left out."""

    def attempt(numbered: tuple[int, Frame]) -> Result | Exception:
        position, frame = numbered
        try:
            pixels = frame.read()
        except (OSError, ValueError) as error:
            return error
        try:
            return Result(position, frame, pixels, finder.find(frame, pixels))
        except (ValueError, MemoryError) as error:
            return ValueError(f"{frame}: {error}")

    # One image per thread overlaps decoding with computing. With very few, each is faster on all the threads.
    remaining = enumerate(frames)
    few = get_num_threads() // 2
    first = list(islice(remaining, few + 1))
    for outcome in stream(attempt, chain(first, remaining)) if len(first) > few else map(attempt, first):
        if isinstance(outcome, Exception):
            failures.report(outcome)
        else:
            yield outcome
