"""What every format's reader returns."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Box = tuple[float, float, float, float]
Point = tuple[float, float]

CORNERS = ("xmin", "ymin", "xmax", "ymax")
NO_AREA = (0.0, 0.0, 0.0, 0.0)  # the box of a point or a line


@dataclass(slots=True)
class Annotation:
    """One box. `where` is its file and place, for messages; `label` is empty if it has no class."""

    where: str
    label: str
    box: Box
    ignore: bool = False
    points: dict[str, Point] = field(default_factory=dict)
    error: ValueError | None = None  # why it could not be read


@dataclass(slots=True)
class Sample:
    """One image file and its boxes. `size` is the width and height that they were drawn on, if stated."""

    path: Path
    annotations: list[Annotation] = field(default_factory=list)
    size: tuple[int, int] | None = None


@dataclass
class Export:
    """The samples, and what the files declare about them."""

    samples: list[Sample]
    classes: list[str] = field(default_factory=list)
    point_names: list[str] = field(default_factory=list)
    image_ids: list[int | str] | None = None
    category_ids: dict[str, int] = field(default_factory=dict)


def deferring_errors(parse: Callable[..., Annotation], where: str, label: str, *arguments: object) -> Annotation:
    """Call `parse`, and hold back its error, which matters only if the class is kept."""
    try:
        return parse(where, label, *arguments)
    except ValueError as error:
        return Annotation(where, label, NO_AREA, error=error)


def box_from_size(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


def box_from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def polygon_bounds(coordinates: Sequence[float], where: str) -> Box:
    """Return the box around ``x, y, x, y, ...``."""
    if not coordinates or len(coordinates) % 2 or not all(map(math.isfinite, coordinates)):
        raise ValueError(f"{where}: the points must be pairs of finite numbers")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def rotated_bounds(box: Box, degrees: float, is_ellipse: bool = False) -> Box:
    """Return the upright box around `box`, or the ellipse in it, turned about its centre as CVAT does."""
    x0, y0, x1, y1 = box
    if degrees == 0 or x1 <= x0 or y1 <= y0:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = x1 - x0, y1 - y0
    if is_ellipse:
        size = math.hypot(width * cos, height * sin), math.hypot(width * sin, height * cos)
    else:
        size = width * cos + height * sin, width * sin + height * cos
    return box_from_centre((x0 + x1) / 2, (y0 + y1) / 2, *size)


def sorted_point_names(samples: Iterable[Sample]) -> list[str]:
    """Sorted, so that training and test files agree; padded, so that point 2 precedes point 10."""
    names = {name for sample in samples for annotation in sample.annotations for name in annotation.points}
    return sorted(names, key=lambda name: (name.zfill(9) if name.isdigit() else name, name))


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools that do not know an image's size write 0, -1, a word or nothing."""
    try:
        size = round(float(str(width))), round(float(str(height)))
    except (ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def merge_by_image(samples: Iterable[Sample]) -> list[Sample]:
    """Gather the boxes of an image that is listed several times, at its first place."""
    merged: dict[Path, Sample] = {}
    for sample in samples:
        first = merged.setdefault(sample.path, Sample(sample.path))
        first.annotations += sample.annotations
        first.size = first.size or sample.size
    return list(merged.values())
