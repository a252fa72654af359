"""The data set that users get, made from any reader's records."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastcf.geometry import check_in_pixels
from fastcf.io.annotations.records import Annotation, Export, Sample
from fastcf.io.annotations.text import fold
from fastcf.io.images import image_size

_DEFAULT_LABEL = "object"
_SIZE_TOLERANCE = 1.5  # a pixel in each direction is rounding


@dataclass(eq=False, repr=False)
class Dataset:
    """Annotated images, as `read_annotations` returns them. Its length is the number of images.

    Attributes
    ----------
    images : list of Path
        The image files.
    boxes : list of ndarray of shape (n, 4)
        Each image's objects, as float64 ``(x0, y0, x1, y1)`` on pixel edges.
    ignore : list of ndarray of shape (m, 4)
        Each image's ``difficult``, ``iscrowd`` and ``ignore`` regions.
    labels : list of list of str
        The class of each box, ``"object"`` where the file gives none.
    points : ndarray of shape (total boxes, L, 2), or None
        The ``(x, y)`` points of every box in order, NaN where missing. None if there are no points.
    point_names : list of str
        The L points' names.
    image_ids : list or None
        Each image's COCO id. None for other formats.
    category_ids : dict
        Each class name's COCO id. Empty for other formats.
    split : str or None
        The name of the split that was read, if it has one.
    ignore_labels : list of list
        The class of each ignore region, or None where it holds for every class.
    """

    images: list[Path]
    boxes: list[NDArray[np.float64]]
    ignore: list[NDArray[np.float64]]
    labels: list[list[str]]
    points: NDArray[np.float64] | None = None
    point_names: list[str] = field(default_factory=list)
    image_ids: list[int | str] | None = None
    category_ids: dict[str, int] = field(default_factory=dict)
    split: str | None = None
    ignore_labels: list[list[str | None]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return (
            f"<Dataset: {len(self)} images, {sum(map(len, self.boxes))} boxes, "
            f"{sum(map(len, self.ignore))} ignore regions, {len(self.point_names)} points per box>"
        )


def build_dataset(export: Export, labels: Sequence[str], source: Path, split: str | None) -> Dataset:
    """Keep the classes in `labels`, or all, check what is kept, and pack it into arrays."""
    if not export.samples:
        raise ValueError(f"{source}: it lists no images")
    kept = _select(export, labels, source)
    for sample, annotations in zip(export.samples, kept, strict=True):
        for annotation in annotations:
            _check(annotation, sample.path)
        if annotations:
            _check_size(sample, annotations[0].where)
    kept = _without_empty_and_repeated(export.samples, kept)
    objects = [[a for a in annotations if not a.ignore] for annotations in kept]
    every_object = [a for annotations in objects for a in annotations]
    check_in_pixels(_box_array(every_object), f"{source}: boxes")
    point_names = export.point_names if any(a.points for a in every_object) else []
    return Dataset(
        images=[sample.path for sample in export.samples],
        boxes=[_box_array(annotations) for annotations in objects],
        ignore=[_box_array([a for a in annotations if a.ignore]) for annotations in kept],
        labels=[[a.label or _DEFAULT_LABEL for a in annotations] for annotations in objects],
        points=_point_array(every_object, point_names) if point_names else None,
        point_names=point_names,
        image_ids=export.image_ids,
        category_ids=export.category_ids,
        split=split,
        ignore_labels=[[a.label or None for a in annotations if a.ignore] for annotations in kept],
    )


def _select(export: Export, labels: Sequence[str], source: Path) -> list[list[Annotation]]:
    groups = [sample.annotations for sample in export.samples]
    if not labels:
        return groups
    classes = {a.label or _DEFAULT_LABEL for group in groups for a in group if a.label or not a.ignore}
    classes.update(export.classes)
    wanted = set()
    for label in labels:
        if not (spellings := {name for name in classes if fold(name) == fold(label)}):
            raise ValueError(f"{source}: no label {label!r}; it has {', '.join(sorted(classes)) or 'none'}")
        wanted |= spellings

    def is_kept(annotation: Annotation) -> bool:
        # An ignore region with no class holds for every class.
        return annotation.label in wanted if annotation.label else annotation.ignore or _DEFAULT_LABEL in wanted

    return [list(filter(is_kept, group)) for group in groups]


def _check(annotation: Annotation, image: Path) -> None:
    if annotation.error:
        raise annotation.error
    x0, y0, x1, y1 = annotation.box
    if not all(map(math.isfinite, annotation.box)):
        problem = "is not finite"
    elif x1 < x0 or y1 < y0:
        problem = "is inverted; (x0, y0, x1, y1) needs x0 < x1 and y0 < y1"
    elif any(math.isinf(x) or math.isinf(y) for x, y in annotation.points.values()):
        problem = "has an infinite point"
    else:
        return
    raise ValueError(f"{annotation.where}: the box {annotation.box} in {image.name} {problem}")


def _check_size(sample: Sample, where: str) -> None:
    if sample.size is None:
        return
    try:
        actual = image_size(sample.path)
    except (OSError, ValueError):  # whoever reads the pixels will name it, and may go on without it
        return
    if math.dist(actual, sample.size) > _SIZE_TOLERANCE:
        is_turned = math.dist(actual, sample.size[::-1]) <= _SIZE_TOLERANCE
        cause = "labelled before it was turned upright" if is_turned else "resized after labelling"
        raise ValueError(
            f"{where}: the boxes are for an image of {sample.size[0]}x{sample.size[1]} pixels, but {sample.path} is "
            f"{actual[0]}x{actual[1]}; was it {cause}? Use the image as labelled, or correct the boxes and the size"
        )


def _without_empty_and_repeated(samples: list[Sample], groups: list[list[Annotation]]) -> list[list[Annotation]]:
    usable = []
    skipped = []
    for sample, annotations in zip(samples, groups, strict=True):
        unique: dict[object, Annotation] = {}
        for each in annotations:
            x0, y0, x1, y1 = each.box
            key = (each.box, each.label, each.ignore, *each.points.items())
            if x0 == x1 or y0 == y1 or unique.setdefault(key, each) is not each:
                skipped.append(f"{each.where}, in {sample.path.name}")
        usable.append(list(unique.values()))
    if skipped:
        message = f"boxes skipped for having no area or repeating another: {len(skipped):,}; the first is {skipped[0]}"
        warnings.warn(message, stacklevel=5)  # the caller of read_annotations
    return usable


def _box_array(annotations: list[Annotation]) -> NDArray[np.float64]:
    return np.array([a.box for a in annotations], dtype=np.float64).reshape(-1, 4)


def _point_array(objects: list[Annotation], names: list[str]) -> NDArray[np.float64]:
    missing = (math.nan, math.nan)
    return np.array([[a.points.get(name, missing) for name in names] for a in objects], dtype=np.float64)
