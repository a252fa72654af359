"""CVAT's own XML for images, whose shapes give their bounding boxes."""

from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from fastcf.io.annotations import records
from fastcf.io.annotations.image_paths import ImageFinder
from fastcf.io.annotations.records import Annotation, Box, Export, Sample
from fastcf.io.annotations.splits import Subset
from fastcf.io.annotations.text import clean, is_ignored, parse_number, read_xml, required_attribute


def subsets(path: Path, split_in_name: str | None) -> list[Subset]:
    """A project's export gives each image a ``subset``."""
    root = read_xml(path, "annotations")
    if root.find("track") is not None:
        raise ValueError(f'{path}: it holds video tracks; in CVAT, export as "CVAT for images" with the images')
    classes = [clean(name.text or "") for name in root.iterfind("meta//labels/label/name")]
    groups: dict[str, list[Element]] = {}
    for image in root.iterfind("image"):
        groups.setdefault(image.get("subset") or "default", []).append(image)
    if groups.keys() <= {"default"}:
        return [Subset("cvat", path, split_in_name or "default", partial(_read, path, root.findall("image"), classes))]
    return [Subset("cvat", path, split, partial(_read, path, group, classes)) for split, group in groups.items()]


def _read(path: Path, elements: list[Element], classes: list[str], images: Path | None) -> Export:
    finder = ImageFinder(path.parent, images, splits=list({image.get("subset", "") for image in elements}))
    return Export(records.merge_by_image(_sample(image, finder, path) for image in elements), classes)


def _sample(image: Element, finder: ImageFinder, path: Path) -> Sample:
    name = required_attribute(image, "name", str(path))
    shapes = [shape for shape in image if shape.tag != "tag"]  # a tag labels the whole image
    annotations = [
        records.deferring_errors(_annotation, f"{path}, {name}, shape {n}", clean(shape.get("label", "")), shape)
        for n, shape in enumerate(shapes, 1)
    ]
    return Sample(
        finder.find(str(path), name), annotations, records.stated_size(image.get("width"), image.get("height"))
    )


def _annotation(where: str, label: str, shape: Element) -> Annotation:
    degrees = parse_number(shape.get("rotation", 0), "rotation", where)
    box = records.rotated_bounds(_box(shape, where), degrees, is_ellipse=shape.tag == "ellipse")
    attributes = {each.get("name", ""): each.text or "" for each in shape.iterfind("attribute")}
    return Annotation(where, label, box, is_ignored(attributes, where))


def _box(shape: Element, where: str) -> Box:
    def numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name), name, where) for name in names]

    if shape.tag == "box":
        x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
        return x0, y0, x1, y1
    if shape.tag == "ellipse":
        x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
        return records.box_from_centre(x, y, 2 * x_radius, 2 * y_radius)
    if shape.tag == "mask":
        return records.box_from_size(*numbers("left", "top", "width", "height"))
    if shape.tag == "polygon":
        coordinates = required_attribute(shape, "points", where).replace(";", ",").split(",")
        return records.polygon_bounds([parse_number(each, "a point", where) for each in coordinates], where)
    if shape.tag in ("points", "polyline", "skeleton"):
        return records.NO_AREA
    raise ValueError(f"{where}: a <{shape.tag}> gives no box; draw a rectangle, polygon, ellipse or mask")
