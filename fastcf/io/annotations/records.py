"""What every format's reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

Box = tuple[float, float, float, float]
Point = tuple[float, float]

CORNERS = ("xmin", "ymin", "xmax", "ymax")
IGNORE_FLAGS = ("difficult", "iscrowd", "ignore")


@dataclass(slots=True)
class Annotation:
    """One box. `where` is its file and place, for messages; `label` is empty if it has no class."""

    where: str
    box: Box
    label: str
    ignore: bool = False
    points: dict[str, Point] = field(default_factory=dict)


@dataclass(slots=True)
class Photo:
    """One image file and its boxes. `size` is the width and height that they were drawn on, if stated."""

    path: Path
    annotations: list[Annotation] = field(default_factory=list)
    size: tuple[int, int] | None = None


@dataclass
class Export:
    """The photos, and what the files declare about them."""

    photos: list[Photo]
    classes: list[str] = field(default_factory=list)
    point_names: list[str] = field(default_factory=list)
    image_ids: list[int | str] | None = None
    category_ids: dict[str, int] = field(default_factory=dict)


def box_from_size(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools that do not know a photo's size write 0, -1, a word or nothing."""
    try:
        size = round(float(str(width))), round(float(str(height)))
    except (ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def merge_repeats(photos: Iterable[Photo]) -> list[Photo]:
    """Gather the boxes of a photo that is listed several times, at its first place."""
    merged: dict[Path, Photo] = {}
    for photo in photos:
        first = merged.setdefault(photo.path, Photo(photo.path))
        first.annotations += photo.annotations
        first.size = first.size or photo.size
    return list(merged.values())
