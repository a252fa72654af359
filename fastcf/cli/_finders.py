"""Running a model over many images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcf._runtime import get_num_threads, stream
from fastcf.cli._messages import Failures
from fastcf.geometry import check_inside, whole_image
from fastcf.io import read_image

if TYPE_CHECKING:
    from fastcf import Detector, LandmarkLocalizer


@dataclass(frozen=True)
class Found:
    """One image's n objects."""

    boxes: np.ndarray  # (n, 4)
    scores: np.ndarray | None = None  # (n,), if a detector gave the boxes
    points: np.ndarray | None = None  # (n, L, 2)
    point_scores: np.ndarray | None = None  # (n, L)


Finder = Callable[[Path, np.ndarray], Found]


def detecting(detector: "Detector", settings: dict[str, Any]) -> Finder:
    detector.detect(np.zeros((1, 1), np.uint8), **settings)  # refuse bad settings once, not for every image

    def find(path: Path, pixels: np.ndarray) -> Found:
        detections = detector.detect(pixels, **settings)
        return Found(detections.boxes, detections.scores)

    return find


def annotated(paths: Sequence[Path], boxes: Sequence[np.ndarray]) -> Finder:
    boxes_of = dict(zip(paths, boxes, strict=True))

    def find(path: Path, pixels: np.ndarray) -> Found:
        check_inside(boxes_of[path], pixels.shape, "the image")
        return Found(boxes_of[path])

    return find


def whole_image_box(path: Path, pixels: np.ndarray) -> Found:
    return Found(whole_image(pixels.shape))


def locating(localizer: "LandmarkLocalizer", find_boxes: Finder) -> Finder:
    def find(path: Path, pixels: np.ndarray) -> Found:
        found = find_boxes(path, pixels)
        landmarks = [localizer.predict(pixels, box) for box in found.boxes]
        shape = (len(landmarks), len(localizer.filters_))
        points = np.reshape([each.points for each in landmarks], (*shape, 2))
        point_scores = np.reshape([each.scores for each in landmarks], shape)
        return Found(found.boxes, found.scores, points, point_scores)

    return find


def point_names_of(localizer: "LandmarkLocalizer") -> list[str]:
    return list(localizer.point_names or map(str, range(len(localizer.filters_))))


def find_in_each(find: Finder, paths: Sequence[Path], failures: Failures) -> Iterator[Found | None]:
    """Yield results in order, and None for an image that failed."""

    def attempt(path: Path) -> Found | Exception:
        try:
            pixels = read_image(path)
        except (OSError, ValueError) as error:
            return error
        try:
            return find(path, pixels)
        except (ValueError, MemoryError) as error:
            return ValueError(f"{path}: {error}")

    # One image per thread overlaps decoding with computing. With very few, each is faster on all the threads.
    outcomes = stream(attempt, paths) if 2 * len(paths) > get_num_threads() else map(attempt, paths)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            failures.report(outcome)
        yield outcome if isinstance(outcome, Found) else None
