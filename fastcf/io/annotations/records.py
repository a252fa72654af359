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
class AnnotatedImage:
    """One image file and its boxes. `size` is the width and height that they were drawn on, if stated."""

    path: Path
    annotations: list[Annotation] = field(default_factory=list)
    size: tuple[int, int] | None = None


@dataclass
class Export:
    """The images, and what the files declare about them."""

    annotated: list[AnnotatedImage]
    classes: list[str] = field(default_factory=list)
    point_names: list[str] = field(default_factory=list)
    image_ids: list[int | str] | None = None
    category_ids: dict[str, int] = field(default_factory=dict)


def box_from_size(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools that do not know an image's size write 0, -1, a word or nothing."""
    try:
        size = round(float(str(width))), round(float(str(height)))
    except (ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def merge_repeats(annotated: Iterable[AnnotatedImage]) -> list[AnnotatedImage]:
    """Gather the boxes of an image that is listed several times, at its first place."""
    merged: dict[Path, AnnotatedImage] = {}
    for image in annotated:
        first = merged.setdefault(image.path, AnnotatedImage(image.path))
        first.annotations += image.annotations
        first.size = first.size or image.size
    return list(merged.values())
