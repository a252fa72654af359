"""YOLO label files: a line ``class cx cy width height`` per box, in fractions of the image."""

from collections.abc import Mapping
from pathlib import Path

from fastcf.io.annotations import records
from fastcf.io.annotations.records import Annotation, Export, Sample
from fastcf.io.annotations.text import Line, parse_number, read_lines
from fastcf.io.annotations.yolo_config import Config
from fastcf.io.annotations.yolo_extras import EXTRA_FIELDS, check_polygons, keypoints_in
from fastcf.io.images import image_size

_MAX_FRACTION = 2  # a box may overhang its image, but beyond this the numbers are pixels
_MAX_VERTEX = 1.5  # beyond this, a polygon's number is a visibility flag or a track id


def read_labels(label_files: Mapping[Path, Path | None], config: Config | None) -> Export:
    """Read each image's label file. An image without one has no objects."""
    keypoint_shape = config.keypoint_shape if config else (0, 2)
    samples = []
    polygons = {}
    for image, file in label_files.items():
        samples.append(Sample(image))
        lines = read_lines(file) if file else []
        size = image_size(image) if lines else (0, 0)
        for line in lines:
            index, *values = _numbers(line)
            label = _label(index, config, line.where)
            annotation = records.deferring_errors(_annotation, line.where, label, values, keypoint_shape, size)
            samples[-1].annotations.append(annotation)
            if len(values) > 4 and not keypoint_shape[0] and not annotation.error:
                polygons[line.where] = values
    check_polygons(polygons)
    has_points = any(annotation.points for sample in samples for annotation in sample.annotations)
    point_names = list(map(str, range(keypoint_shape[0]))) if has_points else []
    return Export(samples, list(config.names.values()) if config else [], point_names)


def _numbers(line: Line) -> list[float]:
    fields = line.text.split()
    if len(fields) < 5:
        raise ValueError(f"{line.where}: wanted `class cx cy width height` separated by spaces, got {line.text[:80]!r}")
    return [parse_number(field, "each field", line.where) for field in fields]


def _label(index: float, config: Config | None, where: str) -> str:
    if index < 0 or not index.is_integer():
        raise ValueError(f"{where}: the class must be a whole number from 0, got {index:g}")
    if config and index not in config.names:
        raise ValueError(f"{where}: class {index:g} is not among the {len(config.names)} in {config.source}")
    return config.names[int(index)] if config else str(int(index))


def _annotation(
    where: str, label: str, values: list[float], keypoint_shape: tuple[int, int], size: tuple[int, int]
) -> Annotation:
    """Read a box, a box with keypoints, or a polygon's bounds."""
    if max(values[:4]) > _MAX_FRACTION:
        raise ValueError(f"{where}: YOLO coordinates are fractions of the image, 0 to 1; got {max(values[:4]):g}")
    count, step = keypoint_shape
    points = {}
    if len(values) in (4, 4 + count * step):
        x0, y0, x1, y1 = records.box_from_centre(*values[:4])
        points = keypoints_in(values[4:], step)
    elif not count and len(values) % 2 == 0 and max(values) <= _MAX_VERTEX:
        x0, y0, x1, y1 = records.polygon_bounds(values, where)
    else:
        raise ValueError(f"{where}: it has {len(values) + 1} fields, and {EXTRA_FIELDS}")
    width, height = size
    # Fractions run between pixel edges, and points count from the first pixel's centre.
    points = {name: (x * width - 0.5, y * height - 0.5) for name, (x, y) in points.items()}
    return Annotation(where, label, (x0 * width, y0 * height, x1 * width, y1 * height), points=points)
