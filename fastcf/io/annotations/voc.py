"""Pascal VOC: one XML file per image."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element

from fastcf.io.annotations.image_paths import ImageFinder, common_folder, split_name
from fastcf.io.annotations.records import CORNERS, IGNORE_FLAGS, AnnotatedImage, Annotation, Export, stated_size
from fastcf.io.annotations.splits import check_split_folders
from fastcf.io.annotations.text import clean, fold, parse_flag, parse_number, read_xml


def read_voc(files: list[Path], images: Path | None) -> Export:
    folder = common_folder(files)
    check_split_folders(folder, files)
    finder = ImageFinder(folder, images, splits=[folder.name])
    annotated, owners = [], dict[Path, Path]()
    for file in files:
        root = read_xml(file, "annotation")
        path = finder.find(str(file), *_image_names(root, file.relative_to(folder)))
        if owners.setdefault(path, file) != file:
            raise ValueError(f"{file}: it describes {path}, and so does {owners[path]}; keep one of them")
        objects = enumerate(root.findall("object"), 1)
        size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        annotated.append(
            AnnotatedImage(path, [_annotation(element, f"{file}, object {n}") for n, element in objects], size)
        )
    return Export(annotated)


def _image_names(root: Element, file: Path) -> list[str]:
    """Trust the XML file's own name first: renaming an image and its file leaves <filename> stale."""
    own = str(file.with_suffix(""))
    if not (parts := split_name(root.findtext("filename", ""))):
        return [own]
    stated = os.path.join(file.parent, *parts)
    if fold(os.path.splitext(parts[-1])[0]) == fold(file.stem):
        return [os.path.join(file.parent, parts[-1]), stated, own]
    return [own, stated]


def _annotation(element: Element, where: str) -> Annotation:
    # Corners are taken as written: labelling tools do not count from 1 as the original challenge did.
    x0, y0, x1, y1 = (parse_number(element.findtext(f"bndbox/{name}"), name, where) for name in CORNERS)
    ignore = any(parse_flag(element.findtext(name, ""), name, where) for name in IGNORE_FLAGS)
    return Annotation(where, (x0, y0, x1, y1), clean(element.findtext("name", "")), ignore)
