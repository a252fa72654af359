"""LabelMe JSON: one file per image, whose shapes give their bounding boxes, and whose grouped points are landmarks."""

import math
from collections import defaultdict
from pathlib import Path

from fastcf.io.annotations import records, text
from fastcf.io.annotations.image_paths import ImageFinder, common_folder
from fastcf.io.annotations.records import Annotation, Box, Export, Sample
from fastcf.io.annotations.text import Record, get_list, get_text, parse_number

_WITHOUT_AREA = ("points", "line", "linestrip")


def read(files: list[Path], images: Path | None) -> Export:
    folder = common_folder(files)
    finder = ImageFinder(folder, images, splits=[folder.name])
    samples = []
    for file in files:
        document = text.read_json(file, "shapes")
        own_name = file.relative_to(folder).with_suffix("")
        stated_name = f"{own_name.parent}/{get_text(document, 'imagePath', str(file))}"
        size = records.stated_size(document.get("imageWidth"), document.get("imageHeight"))
        samples.append(Sample(finder.find_for(file, stated_name, str(own_name)), _annotations(document, file), size))
    return Export(samples, point_names=records.sorted_point_names(samples))


def _annotations(document: Record, file: Path) -> list[Annotation]:
    """Polygons with one label and one ``group_id`` are pieces of one object, and the points of a group are its own."""
    objects: dict[object, Annotation] = {}
    groups: dict[str, list[Annotation]] = defaultdict(list)
    points = []
    for index, shape in enumerate(get_list(document, "shapes", str(file), dict)):
        where = f"{file}, shapes[{index}]"
        piece = records.deferring_errors(_annotation, where, text.clean(get_text(shape, "label", where)), shape)
        kind, group = shape.get("shape_type"), "" if shape.get("group_id") is None else str(shape["group_id"])
        is_piece = kind == "polygon" and group and not piece.error
        whole = objects.setdefault((piece.label, group) if is_piece else index, piece)
        if whole is not piece:
            whole.box = records.polygon_bounds([*whole.box, *piece.box], where)
        elif kind == "point":
            points.append((index, group))
        elif group and kind not in _WITHOUT_AREA:
            groups[group].append(piece)
    for index, group in points:
        if len(groups[group]) == 1:
            _add_landmark(groups[group][0], objects.pop(index))
    return list(objects.values())


def _add_landmark(owner: Annotation, point: Annotation) -> None:
    owner.error = owner.error or point.error
    if point.label in owner.points:
        owner.error = ValueError(f"{point.where}: its group has two points named {point.label!r}; rename one")
    x, y, _, _ = point.box
    owner.points[point.label] = x - 0.5, y - 0.5  # from pixel edges to pixel centres


def _annotation(where: str, label: str, shape: Record) -> Annotation:
    return Annotation(where, label, _box(shape, where), text.is_ignored(text.with_nested(shape, "flags"), where))


def _box(shape: Record, where: str) -> Box:
    if shape.get("shape_type") in _WITHOUT_AREA:
        return records.NO_AREA
    points = get_list(shape, "points", where, list)
    coordinates = [parse_number(value, "a point", where) for point in points for value in point]
    x0, y0, x1, y1 = records.polygon_bounds(coordinates, where)
    if shape.get("shape_type") == "mask":  # its corners are its first and last pixels
        return x0, y0, x1 + 1, y1 + 1
    if shape.get("shape_type") != "circle":
        return x0, y0, x1, y1
    if len(coordinates) != 4:
        raise ValueError(f"{where}: a circle must have two points, its centre and one on its rim")
    x, y, rim_x, rim_y = coordinates
    diameter = 2 * math.hypot(rim_x - x, rim_y - y)
    return records.box_from_centre(x, y, diameter, diameter)
