"""Pascal VOC: one XML file per image, and lists in ``ImageSets`` that make the splits."""

import os
import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from fastcf.io.annotations import records, text
from fastcf.io.annotations.image_paths import ImageFinder, common_folder, split_name
from fastcf.io.annotations.records import CORNERS, Annotation, Export, Sample
from fastcf.io.annotations.splits import Subset, subsets_by_folder
from fastcf.io.annotations.text import clean, fold, parse_number, read_lines
from fastcf.io.images import IMAGE_SUFFIXES

_PRESENCE_FLAG = re.compile(r"\s+(-1|0|1)$")  # ends each line of a class's own list, such as cat_train.txt


def subsets(root: Path, files: list[Path]) -> list[Subset]:
    folders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    folders = {folder for folder in folders if folder.is_relative_to(root)}
    exports = [folder.parent for folder in sorted(folders) if folder.name.lower() == "annotations"]
    lists = [path for export in exports for path in _image_sets(export)]
    declared = [Subset("voc", path, path.stem, partial(read_image_set, path)) for path in lists]
    return declared or subsets_by_folder("voc", root, files, read)


def is_image_set(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and "ImageSets" in path.absolute().parts[-3:]


def read_image_set(path: Path, images: Path | None) -> Export:
    up = ".." if path.absolute().parent.name == "ImageSets" else "../.."
    export = Path(os.path.normpath(path.parent / up))
    folder = next(export.glob("[Aa]nnotations"), export / "Annotations")
    files = []
    for where, line in read_lines(path):
        name = "/".join(split_name(line))
        if not os.path.isfile(folder / f"{name}.xml"):
            name = _PRESENCE_FLAG.sub("", name)
            if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES:
                name = os.path.splitext(name)[0]
        if not os.path.isfile(file := folder / f"{name}.xml"):
            raise FileNotFoundError(f"{where}: it lists {line!r}, but there is no {file}")
        files.append(file)
    return read(list(dict.fromkeys(files)), images) if files else Export([])


def read(files: list[Path], images: Path | None) -> Export:
    folder = common_folder(files)
    finder = ImageFinder(folder, images, splits=[folder.name])
    samples = []
    for file in files:
        root = text.read_xml(file, "annotation")
        path = finder.find_for(file, *_image_names(root, file.relative_to(folder)))
        annotations = [
            records.deferring_errors(_annotation, f"{file}, object {n}", clean(element.findtext("name", "")), element)
            for n, element in enumerate(root.findall("object"), 1)
        ]
        size = records.stated_size(root.findtext("size/width"), root.findtext("size/height"))
        samples.append(Sample(path, annotations, size))
    return Export(samples)


def _image_sets(export: Path) -> list[Path]:
    """List the splits' files, without empty ones and those of single classes."""
    lists = sorted(export.glob("ImageSets/Main/[!.]*.txt")) or sorted(export.glob("ImageSets/[!.]*.txt"))
    lists = [path for path in lists if read_lines(path)]
    return [path for path in lists if "_" not in path.stem or not _PRESENCE_FLAG.search(read_lines(path)[0][1])]


def _image_names(root: Element, file: Path) -> list[str]:
    """Trust the XML file's own name first: renaming an image and its file leaves <filename> stale."""
    own = str(file.with_suffix(""))
    if not (parts := split_name(root.findtext("filename", ""))):
        return [own]
    stated = os.path.join(file.parent, *parts)
    if fold(os.path.splitext(parts[-1])[0]) == fold(file.stem):
        return [os.path.join(file.parent, parts[-1]), stated, own]
    return [own, stated]


def _annotation(where: str, label: str, element: Element) -> Annotation:
    if element.find("bndbox") is None:
        if element.find("robndbox") is not None:
            raise ValueError(f"{where}: this is a rotated box from roLabelImg, not Pascal VOC; {text.ORIENTED_ADVICE}")
        raise ValueError(f"{where}: it has no <bndbox>, so this is not Pascal VOC; {text.EXPORT_ADVICE}")
    # Corners are taken as written: labelling tools do not count from 1 as the original challenge did.
    x0, y0, x1, y1 = (parse_number(element.findtext(f"bndbox/{name}"), name, where) for name in CORNERS)
    from_cvat = {each.findtext("name", ""): each.findtext("value", "") for each in element.iterfind("attributes/*")}
    box = records.rotated_bounds((x0, y0, x1, y1), parse_number(from_cvat.get("rotation") or 0, "rotation", where))
    return Annotation(where, label, box, text.is_ignored({child.tag: child.text or "" for child in element}, where))
