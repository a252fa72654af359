"""YOLO: one text file per image, with a line ``class cx cy width height`` a box, in fractions of the image."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from fastcf.io.annotations.image_paths import ImageFinder, common_folder, split_name, swap_folder
from fastcf.io.annotations.records import AnnotatedImage, Annotation, Box, Export, Point
from fastcf.io.annotations.splits import check_yolo_splits
from fastcf.io.annotations.text import parse_number, read_text
from fastcf.io.annotations.yolo_classes import Classes, find_classes, is_class_file, read_classes
from fastcf.io.images import IMAGE_SUFFIXES, image_size, list_files, list_images

_NOT_LABELS = re.compile(r"(?i)readme.*|licen[cs]e|notes|requirements|train|val|valid|trainval|test")
_LABEL_LINE = re.compile(rb"(?m)^(\xef\xbb\xbf)?[ \t]*\d[\d.]*([ \t]+[-\d.,eE]+){4}")
_LARGEST_FRACTION = 2  # a box may overhang its image, but beyond this the numbers are pixels


def label_files(files: list[Path]) -> list[Path]:
    """Pick the label files from among an export's files."""
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_class_file(file)]
    return [file for file in texts if not _NOT_LABELS.fullmatch(file.stem) or has_labels(file)]


def has_labels(path: Path) -> bool:
    with path.open("rb") as file:
        return _LABEL_LINE.search(file.read(1024)) is not None


def read_yolo_file(path: Path, images: Path | None) -> Export:
    """Read one label file, the images that a list names, or the export around a class or ``.data`` file."""
    if is_class_file(path) or path.suffix.lower() == ".data":
        classes = read_classes(path) if is_class_file(path) else None
        if not (files := label_files(list_files(path.parent, [".txt"]))):
            raise ValueError(f"{path}: there are no YOLO label files in its folder or below")
        return read_yolo(path, files, images, classes)
    names = [line for _, line in _lines(path)]
    if names and os.path.splitext(names[0])[1].lower() in IMAGE_SUFFIXES:
        return _read_listed(names, path, images)
    return _read_labels([path], images, find_classes(path.parent))


def read_yolo(source: Path, files: list[Path], images: Path | None, classes: Classes | None = None) -> Export:
    """Read a whole export. In an images/ and labels/ layout, an image without a label file has no objects."""
    classes = classes or find_classes(common_folder(files))
    check_yolo_splits(source, files, classes)
    export = _read_labels(files, images, classes)
    labelled = {image.path for image in export.annotated}
    pairs = {(file.parent, image.path.parent) for file, image in zip(files, export.annotated, strict=True)}
    for labels, folder in sorted(pairs):
        label_parts, image_parts = (Path(os.path.abspath(each).lower()).parts for each in (labels, folder))
        if label_parts != image_parts == swap_folder(label_parts):
            export.annotated += [
                AnnotatedImage(p) for p in list_images(folder) if p.parent == folder and p not in labelled
            ]
    export.annotated.sort(key=lambda image: image.path.parts)
    return export


def _read_labels(files: list[Path], images: Path | None, classes: Classes | None) -> Export:
    folder = common_folder(files)
    finder = ImageFinder(folder, images, splits=[folder.name])
    annotated = []
    for file in files:
        path = finder.find(str(file), str(file.relative_to(folder).with_suffix("")))
        annotated.append(_image(path, file, classes))
    return _export(annotated, classes)


def _read_listed(names: list[str], path: Path, images: Path | None) -> Export:
    files = [_listed_label_file(name, path.parent) for name in names]
    if not (present := [file for file in files if file]):
        raise ValueError(f"{path}: none of the images that it lists has a label file")
    finder, classes = ImageFinder(path.parent, images), find_classes(common_folder(present))
    paths = dict(zip((finder.find(str(path), name) for name in names), files, strict=True))
    return _export([_image(p, file, classes) if file else AnnotatedImage(p) for p, file in paths.items()], classes)


def _listed_label_file(image_name: str, folder: Path) -> Path | None:
    parts = split_name(os.path.splitext(image_name)[0] + ".txt")
    tails = (parts[start:] for start in range(len(parts)))
    options = (option for tail in tails for option in (tail, swap_folder(tail, ("images", "jpegimages"), "labels")))
    return next(filter(os.path.isfile, (folder.joinpath(*option) for option in options)), None)


def _export(annotated: list[AnnotatedImage], classes: Classes | None) -> Export:
    has_points = any(annotation.points for image in annotated for annotation in image.annotations)
    point_count = classes.keypoint_shape[0] if classes and has_points else 0
    return Export(annotated, list(classes.names.values()) if classes else [], list(map(str, range(point_count))))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return ((number, line) for number, line in lines if line and not line.startswith("#"))


def _image(path: Path, file: Path, classes: Classes | None) -> AnnotatedImage:
    lines = list(_lines(file))
    size = image_size(path) if lines else (0, 0)
    return AnnotatedImage(path, [_annotation(line, size, classes, f"{file}, line {n}") for n, line in lines])


def _annotation(line: str, size: tuple[int, int], classes: Classes | None, where: str) -> Annotation:
    fields = line.split()
    if len(fields) < 5:
        raise ValueError(f"{where}: wanted `class cx cy width height` separated by spaces, got {line[:80]!r}")
    label = _label(parse_number(fields[0], "the class", where), classes, where)
    values = [parse_number(field, "a coordinate", where) for field in fields[1:]]
    (x0, y0, x1, y1), points = _shape(values, classes, where)
    if max(values[:4]) > _LARGEST_FRACTION:
        raise ValueError(f"{where}: YOLO coordinates are fractions of the image, 0 to 1; got {line[:80]!r}")
    width, height = size
    # Fractions run between pixel edges, and points count from the first pixel's centre.
    points = {name: (x * width - 0.5, y * height - 0.5) for name, (x, y) in points.items()}
    return Annotation(where, (x0 * width, y0 * height, x1 * width, y1 * height), label, points=points)


def _label(index: float, classes: Classes | None, where: str) -> str:
    if index < 0 or not index.is_integer():
        raise ValueError(f"{where}: the class must be a whole number from 0, got {index:g}")
    if classes and index not in classes.names:
        raise ValueError(f"{where}: class {index:g} is not among the {len(classes.names)} in {classes.source}")
    return classes.names[int(index)] if classes else str(int(index))


def _shape(values: list[float], classes: Classes | None, where: str) -> tuple[Box, dict[str, Point]]:
    """Read a box, a box with keypoints, or a polygon's bounds."""
    count, step = classes.keypoint_shape if classes else (0, 2)
    if len(values) in (4, 4 + count * step):
        x, y, width, height = values[:4]
        rows = enumerate(values[start : start + step] for start in range(4, len(values), step))
        points = {str(i): (row[0], row[1]) for i, row in rows if (row[2] > 0 if step == 3 else max(row) > 0)}
        return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), points
    if classes and classes.is_ultralytics and not count and len(values) % 2 == 0:
        return (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])), {}
    raise ValueError(
        f"{where}: {len(values) + 1} fields, but a box is `class cx cy width height`; "
        "polygons need a data.yaml, and keypoints a matching kpt_shape in it"
    )
