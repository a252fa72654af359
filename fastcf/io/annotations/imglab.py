"""dlib's imglab XML: boxes as ``left, top, width, height``, with named parts."""

from pathlib import Path
from xml.etree.ElementTree import Element

from fastcf.io.annotations.image_paths import ImageFinder
from fastcf.io.annotations.records import (
    IGNORE_FLAGS,
    AnnotatedImage,
    Annotation,
    Export,
    Point,
    box_from_size,
    merge_repeats,
    stated_size,
)
from fastcf.io.annotations.text import clean, parse_flag, parse_number, read_xml


def read_imglab(path: Path, images: Path | None) -> Export:
    finder = ImageFinder(path.parent, images)
    elements = enumerate(read_xml(path, "dataset").iter("image"), 1)
    annotated = merge_repeats(_image(element, finder, f"{path}, image {n}") for n, element in elements)
    names = {name for image in annotated for annotation in image.annotations for name in annotation.points}
    # Sorted, so that training and test files agree; padded, so that part 2 precedes part 10.
    return Export(annotated, point_names=sorted(names, key=lambda n: (n.zfill(9) if n.isdigit() else n, n)))


def _image(image: Element, finder: ImageFinder, where: str) -> AnnotatedImage:
    boxes = enumerate(image.findall("box"), 1)
    path = finder.find(where, _required(image, "file", where))
    size = stated_size(image.get("width"), image.get("height"))
    return AnnotatedImage(path, [_annotation(box, f"{where}, box {n}") for n, box in boxes], size)


def _annotation(box: Element, where: str) -> Annotation:
    numbers = (parse_number(box.get(name), name, where) for name in ("left", "top", "width", "height"))
    ignore = any(parse_flag(box.get(name, ""), name, where) for name in IGNORE_FLAGS)
    label = clean(box.findtext("label", ""))
    return Annotation(where, box_from_size(*numbers), label, ignore, _points(box, where))


def _points(box: Element, where: str) -> dict[str, Point]:
    points = {}
    for part in box.findall("part"):
        name = clean(_required(part, "name", where))
        if name in points:
            raise ValueError(f"{where}: two parts are named {name!r}")
        x, y = (parse_number(part.get(axis), f"{axis} of part {name}", where) for axis in "xy")
        points[name] = (x, y)
    return points


def _required(element: Element, attribute: str, where: str) -> str:
    if not (value := element.get(attribute)):
        raise ValueError(f"{where}: <{element.tag}> has no {attribute} attribute")
    return value
