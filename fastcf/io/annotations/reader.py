"""Telling which format a file or folder holds."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fastcf.io.annotations.coco import is_coco, read_coco
from fastcf.io.annotations.dataset import Dataset, build_dataset
from fastcf.io.annotations.image_paths import common_folder
from fastcf.io.annotations.imglab import read_imglab
from fastcf.io.annotations.records import Export
from fastcf.io.annotations.table import is_table, read_table
from fastcf.io.annotations.voc import read_voc
from fastcf.io.annotations.yolo import has_labels, label_files, read_yolo, read_yolo_file
from fastcf.io.images import StrPath, list_files

Reader = Callable[[Path | None], Export]

_FORMATS = "COCO JSON, Pascal VOC XML, YOLO labels, imglab XML or CSV"
_YOLO_SUFFIXES = (".txt", ".yaml", ".yml", ".names", ".data", ".labels")
_MOST_LISTED = 8


def read_annotations(path: StrPath, images: StrPath | None = None, label: str | None = None) -> Dataset:
    """Read a labelling tool's export: COCO JSON, Pascal VOC XML, YOLO labels, imglab XML or CSV.

    Parameters
    ----------
    path : str or path-like
        An annotation file, or a folder that holds one export.
    images : str or path-like, optional
        The folder of images, if they are not where the annotations say or in a usual place beside them.
    label : str, optional
        The one class to keep, in any letter case. Images without it stay, with no boxes.
        By default every box is kept.

    Returns
    -------
    Dataset
        The image paths, with their boxes, ignore regions, classes and points.

    Raises
    ------
    ValueError
        If a file is malformed or ambiguous, a box is empty, inverted or not finite, `label` is unknown,
        a folder holds several splits, or an image is not of the size that its annotations state.
    OSError
        If an annotation file or an image is missing.
    """
    if not isinstance(label, str | None):
        raise TypeError(f"label must be a class name as a string, or None, got {label!r}")
    source, folder = Path(path), None if images is None else Path(images)
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such annotation file or folder")
    if folder and not folder.is_dir():
        raise NotADirectoryError(f"images must be the folder that holds the images; {folder} is not a folder")
    read = _folder_reader(source) if source.is_dir() else _file_reader(source)
    return build_dataset(read(folder), label, source)


def _file_reader(path: Path) -> Reader:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return partial(read_coco, path)
    if suffix == ".xml":
        return partial(read_imglab, path) if _xml_root(path) == "dataset" else partial(read_voc, [path])
    if suffix in (".csv", ".tsv") or (suffix == ".txt" and is_table(path)):
        return partial(read_table, path)
    if suffix in _YOLO_SUFFIXES:
        return partial(read_yolo_file, path)
    raise ValueError(f"{path}: not a known kind of annotation file; export or save it as {_FORMATS}")


def _folder_reader(folder: Path) -> Reader:
    files = list_files(folder, (".json", ".xml", ".csv", ".tsv", ".txt"))
    roots = {file: _xml_root(file) for file in files if file.suffix.lower() == ".xml"}
    whole = [file for file in files if roots.get(file) == "dataset" or _is_coco_or_table(file)]
    readers = {str(file): _file_reader(file) for file in whole}
    # A damaged file among VOC files must be reported, so its neighbours decide what it is.
    voc_folders = {file.parent for file, root in roots.items() if root == "annotation"}
    if voc := [file for file, root in roots.items() if file.parent in voc_folders and root != "dataset"]:
        readers[f"Pascal VOC in {common_folder(voc)}"] = partial(read_voc, voc)
    if (yolo := label_files(files)) and (not readers or any(map(has_labels, yolo))):
        readers[f"YOLO in {common_folder(yolo)}"] = partial(read_yolo, folder, yolo)
    if not readers and len(files) == 1:  # its own reader can say what is wrong with it
        return _file_reader(files[0])
    if not readers:
        raise ValueError(f"{folder}: found no {_FORMATS} in it")
    if len(readers) > 1:
        listed = "; ".join(list(readers)[:_MOST_LISTED])
        raise ValueError(f"{folder}: it holds {len(readers)} sets of annotations, so name one: {listed}")
    return readers.popitem()[1]


def _is_coco_or_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    return is_coco(path) if suffix == ".json" else suffix in (".csv", ".tsv") and is_table(path)


def _xml_root(path: Path) -> str:
    """Return the first tag's name, without parsing the file."""
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"")  # tags are ASCII, also in UTF-16
    tag = re.search(rb"<(?:\w+:)?(\w+)", re.sub(rb"(?s)<!--.*?-->", b"", head))
    return tag[1].decode().lower() if tag else ""
