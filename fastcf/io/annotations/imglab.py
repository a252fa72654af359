"""dlib's imglab XML: boxes as ``left, top, width, height``, with named parts."""

from pathlib import Path
from xml.etree.ElementTree import Element

from fastcf.io.annotations import records
from fastcf.io.annotations.image_paths import ImageFinder
from fastcf.io.annotations.records import Annotation, Export, Point, Sample
from fastcf.io.annotations.text import clean, is_ignored, parse_number, read_xml, required_attribute
from fastcf.io.images import read_header


def read(path: Path, images: Path | None) -> Export:
    finder = ImageFinder(path.parent, images)
    root = read_xml(path, "dataset", "utf-8")  # dlib writes UTF-8, though it declares ISO-8859-1
    elements = enumerate(root.iter("image"), 1)
    samples = records.merge_by_image(_sample(image, finder, f"{path}, image {n}") for n, image in elements)
    for sample in samples:
        _turn_upright(sample)
    return Export(samples, point_names=records.sorted_point_names(samples))


def _sample(image: Element, finder: ImageFinder, where: str) -> Sample:
    path = finder.find(where, required_attribute(image, "file", where))
    annotations = [
        records.deferring_errors(_annotation, f"{where}, box {n}", clean(box.findtext("label", "")), box)
        for n, box in enumerate(image.findall("box"), 1)
    ]
    return Sample(path, annotations, records.stated_size(image.get("width"), image.get("height")))


def _annotation(where: str, label: str, box: Element) -> Annotation:
    numbers = (parse_number(box.get(name), name, where) for name in ("left", "top", "width", "height"))
    return Annotation(where, label, records.box_from_size(*numbers), is_ignored(box.attrib, where), _points(box, where))


def _points(box: Element, where: str) -> dict[str, Point]:
    points = {}
    for part in box.findall("part"):
        name = clean(required_attribute(part, "name", where))
        if name in points:
            raise ValueError(f"{where}: two parts are named {name!r}")
        x, y = (parse_number(part.get(axis), f"{axis} of part {name}", where) for axis in "xy")
        points[name] = (x, y)
    return points


def _turn_upright(sample: Sample) -> None:
    """dlib ignores EXIF orientation, so its coordinates refer to the pixels as they are stored."""
    try:
        (width, height), turn, _ = read_header(sample.path)
    except (OSError, ValueError):  # whoever reads the pixels will name it
        return
    if turn.transposes and sample.size:
        if sample.size == (width, height) != (height, width):  # another tool wrote it, for the upright image
            return
        sample.size = sample.size[::-1]
    for annotation in sample.annotations:
        x0, y0, x1, y1 = annotation.box
        points = annotation.points
        if turn.transposes:
            x0, y0, x1, y1 = y0, x0, y1, x1
            points = {name: (y, x) for name, (x, y) in points.items()}
        if turn.flips_x:
            x0, x1 = width - x1, width - x0
            points = {name: (width - 1 - x, y) for name, (x, y) in points.items()}
        if turn.flips_y:
            y0, y1 = height - y1, height - y0
            points = {name: (x, height - 1 - y) for name, (x, y) in points.items()}
        annotation.box = x0, y0, x1, y1
        annotation.points = points
