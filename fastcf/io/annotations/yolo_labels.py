"""YOLO label files: a line ``class cx cy width height`` per box, in fractions of the image."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fastcf.io.annotations import records
from fastcf.io.annotations.records import Annotation, Export, Sample
from fastcf.io.annotations.text import ORIENTED_ADVICE, parse_number, read_lines
from fastcf.io.annotations.yolo_config import Config
from fastcf.io.images import image_size

_MAX_FRACTION = 2  # a box may overhang its image, but beyond this the numbers are pixels
_MAX_VERTEX = 1.5  # beyond this, a polygon's number is a visibility flag or a track id
_MAX_KEYPOINTS = 1000  # longer lines are outlines, and comparing their edges would be slow
_KEYPOINT_REACH = 0.55  # from a box's centre, as a fraction of its size: keypoints may lie on its edge
_MAX_SKEW = 0.25  # of an oriented box that was rounded, clipped or drawn by hand, as a fraction of its length
_DOTA_LINE = re.compile(r"imagesource:|gsd:|(?:[-\d.]+\s+){8}[^-\d.\s]")
_ADVICE = "remove scores and track ids, and declare keypoints with a matching kpt_shape in data.yaml"


def read_labels(label_files: Mapping[Path, Path | None], config: Config | None) -> Export:
    """Read each image's label file. An image without one has no objects."""
    keypoint_shape = config.keypoint_shape if config else (0, 2)
    samples = []
    polygons = {}
    for image, file in label_files.items():
        samples.append(Sample(image))
        lines = read_lines(file) if file else []
        size = image_size(image) if lines else (0, 0)
        for where, line in lines:
            index, *values = _numbers(line, where)
            label = _label(index, config, where)
            annotation = records.deferring_errors(_annotation, where, label, values, keypoint_shape, size)
            samples[-1].annotations.append(annotation)
            if len(values) > 4 and not keypoint_shape[0] and not annotation.error:
                polygons[where] = values
    # Extras give every line the same length, which traced outlines seldom have.
    if len(set(map(len, polygons.values()))) == 1:
        doubtful = [where for where, values in polygons.items() if _fits_box(values) and not _is_outline(values)]
        if len(doubtful) >= len(polygons) / 4:
            raise ValueError(
                f"{doubtful[0]}: the long lines all have one length, and could be boxes with further fields; "
                f"{_ADVICE}; if they are polygons, export them as COCO JSON"
            )
    has_points = any(annotation.points for sample in samples for annotation in sample.annotations)
    point_names = list(map(str, range(keypoint_shape[0]))) if has_points else []
    return Export(samples, list(config.names.values()) if config else [], point_names)


def _numbers(line: str, where: str) -> list[float]:
    if _DOTA_LINE.match(line):
        raise ValueError(f"{where}: this is DOTA's format, not YOLO's; {ORIENTED_ADVICE}")
    if len(fields := line.split()) < 5:
        raise ValueError(f"{where}: wanted `class cx cy width height` separated by spaces, got {line[:80]!r}")
    return [parse_number(field, "each field", where) for field in fields]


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
    if len(values) in (4, 4 + count * step):
        x0, y0, x1, y1 = records.box_from_centre(*values[:4])
    elif not count and len(values) % 2 == 0 and max(values) <= _MAX_VERTEX:
        x0, y0, x1, y1 = records.polygon_bounds(values, where)
    else:
        raise ValueError(f"{where}: it has {len(values) + 1} fields, which make neither a box nor a polygon; {_ADVICE}")
    width, height = size
    points = {}
    for index, start in enumerate(range(4, len(values), step) if count else ()):
        x, y, *visibility = values[start : start + step]
        # A missing point is negative, or has visibility 0; where there is no visibility, it is (0, 0).
        if min(x, y) >= 0 and max(visibility or (x, y)) > 0:
            points[str(index)] = x * width - 0.5, y * height - 0.5  # from pixel edges to pixel centres
    return Annotation(where, label, (x0 * width, y0 * height, x1 * width, y1 * height), points=points)


def _fits_box(values: list[float]) -> bool:
    """Whether a line reads as a box with most of its keypoints in it, or with a score and a track id."""
    pairs = np.reshape(values, (-1, 2))
    centre, size, extras = pairs[0], pairs[1], pairs[2:]
    for points in (extras.reshape(-1, step)[:, :2] for step in (2, 3) if extras.size % step == 0):
        is_inside = (np.abs(points - centre) <= _KEYPOINT_REACH * size).all(axis=1)
        is_missing = (points <= 0).all(axis=1)
        if np.mean(is_inside | is_missing) > 0.5:
            return True
    return len(extras) == 1 and values[-1].is_integer()


def _is_outline(values: list[float]) -> bool:
    """Whether a line has a shape that a box's numbers and its keypoints seldom make. Any three make a triangle."""
    starts = np.array(values).view(complex)
    edges = np.roll(starts, -1) - starts
    if len(starts) <= 4:  # a rectangle in pixels is a parallelogram in fractions of the image
        return len(starts) == 4 and abs(edges[0] + edges[2]) <= _MAX_SKEW * abs(edges).max()
    if len(starts) > _MAX_KEYPOINTS:
        return True
    has_spike = abs(edges[:2]).min() > abs(edges[2:]).max()  # out to the box's (width, height) and back
    sides = (edges.conj()[:, None] * (starts - starts[:, None])).imag  # of vertex j, seen along edge i
    straddles = sides * np.roll(sides, -1, axis=1) < -1e-15  # edges that only touch must not count, for all rounding
    return not (has_spike or (straddles & straddles.T).any())
