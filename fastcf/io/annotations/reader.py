"""Telling which format a file or folder holds. A new format joins `_file_subsets` and `_folder_subsets`."""

import io
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from fastcf.io.annotations import coco, cvat, imglab, labelme, table, voc, yolo
from fastcf.io.annotations.dataset import Dataset, build_dataset
from fastcf.io.annotations.splits import Subset, choose, split_in, subsets_by_folder
from fastcf.io.annotations.text import EXPORT_ADVICE
from fastcf.io.images import StrPath, list_files

_FORMATS = "COCO JSON, Pascal VOC XML, YOLO labels, LabelMe JSON, CVAT XML, imglab XML or CSV"
_SUFFIXES = (".json", ".xml", ".csv", ".tsv", *yolo.SUFFIXES)
_XML_FORMATS = {"annotation": "voc", "annotations": "cvat", "dataset": "imglab"}
_FORMAT_PREFIX = re.compile(r"(voc|yolo|labelme):(.+)")


def read_annotations(
    path: StrPath, images: StrPath | None = None, label: str | None = None, split: str | None = None
) -> Dataset:
    """Read a labelling tool's export: COCO, Pascal VOC, YOLO, LabelMe, CVAT, imglab or CSV.

    Boxes of no area and exact repeats are skipped, with one warning.

    Parameters
    ----------
    path : str or path-like
        An annotation file, or a folder that holds one export.
    images : str or path-like, optional
        The folder of images, if they are not where the annotations say or in a usual place beside them.
    label : str, optional
        The one class to keep, in any letter case. Images without it stay, with no boxes.
        By default every box is kept.
    split : str, optional
        The split to read, such as ``"train"``. Needed if the export has several.

    Returns
    -------
    Dataset
        The image paths, with their boxes, ignore regions, classes and points.

    Raises
    ------
    ValueError
        If a file is malformed or ambiguous, a box is inverted or not finite, `label` or `split` is unknown,
        or an image is not of the size that its annotations state.
    OSError
        If an annotation file or an image is missing.
    """
    for name, value in (("label", label), ("split", split)):
        if not isinstance(value, str | None):
            raise TypeError(f"{name} must be a name as a string, or None, got {value!r}")
    return read_preferring((), path, images, () if label is None else [label], split)


def read_preferring(
    preferred: Sequence[str], path: StrPath, images: StrPath | None, labels: Sequence[str], split: str | None
) -> Dataset:
    """As `read_annotations`, for any number of classes; without a `split`, take the first of `preferred` there is."""
    source, format = parse_source(path)
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such annotation file or folder")
    folder = None if images is None else Path(images)
    if folder and not folder.is_dir():
        raise NotADirectoryError(f"images must be the folder that holds the images; {folder} is not a folder")
    subsets = _folder_subsets(source) if source.is_dir() else _file_subsets(source, source.parent)
    subsets = [subset for subset in subsets if format in (None, subset.format)]
    if not subsets:
        raise ValueError(f"{source}: found no {format or _FORMATS} in it; {EXPORT_ADVICE}")
    subset = choose(subsets, source, split, preferred)
    return build_dataset(subset.read(folder), labels, source, subset.split)


def parse_source(path: StrPath) -> tuple[Path, str | None]:
    """Separate the path from the format in ``voc:folder``."""
    prefixed = _FORMAT_PREFIX.fullmatch(os.fspath(path))
    if prefixed and not os.path.exists(path):
        return Path(prefixed[2]), prefixed[1]
    return Path(path), None


def _file_subsets(path: Path, root: Path) -> list[Subset]:
    suffix = path.suffix.lower()
    format = _format_of(path)
    split = split_in(path.relative_to(root))
    if format == "labelme":
        return [Subset(format, path, None, partial(labelme.read, [path]))]
    if format == "cvat":
        return cvat.subsets(path, split)
    if format == "imglab":
        return [Subset(format, path, split, partial(imglab.read, path))]
    # A file of no known format goes to the likeliest reader, which can say what is wrong with it.
    if suffix == ".json":
        return [Subset("coco", path, split, partial(coco.read, path))]
    if suffix == ".xml":
        return [Subset("voc", path, None, partial(voc.read, [path]))]
    if suffix in (".csv", ".tsv") or (suffix == ".txt" and table.is_table(path)):
        return [Subset("csv", path, split, partial(table.read, path))]
    if voc.is_image_set(path):
        return [Subset("voc", path, path.stem, partial(voc.read_image_set, path))]
    if suffix in yolo.SUFFIXES:
        return yolo.file_subsets(path)
    raise ValueError(f"{path}: not a known kind of annotation file; unpack, export or save it as {_FORMATS}")


def _folder_subsets(folder: Path) -> list[Subset]:
    formats = {file: _format_of(file) for file in list_files(folder, _SUFFIXES)}
    whole = [file for file, format in formats.items() if format in ("coco", "cvat", "imglab", "csv")]
    subsets = [subset for file in whole for subset in _file_subsets(file, folder)]
    subsets += voc.subsets(folder, _per_image_files(formats, "voc", ".xml"))
    subsets += subsets_by_folder("labelme", folder, _per_image_files(formats, "labelme", ".json"), labelme.read)
    subsets += yolo.folder_subsets(folder, list(formats), needs_boxes=bool(subsets))
    if not subsets and len(formats) == 1:
        return _file_subsets(next(iter(formats)), folder)
    return subsets or voc.subsets(folder, [file for file in formats if file.suffix.lower() == ".xml"])  # to learn why


def _per_image_files(formats: dict[Path, str | None], format: str, suffix: str) -> list[Path]:
    """A damaged file must be reported, so one of no known format counts as its neighbours do."""
    folders = {file.parent for file in formats if formats[file] == format}
    neighbours = [file for file in formats if file.parent in folders and file.suffix.lower() == suffix]
    return [file for file in neighbours if formats[file] in (format, None)]


def _format_of(path: Path) -> str | None:
    """Recognise a JSON, XML or CSV file even if it is damaged further on."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        content = path.read_bytes()
        if b'"shapes"' in content and b'"imagePath"' in content:
            return "labelme"
        if b'"images"' in content and (b'"annotations"' in content or b'"file_name"' in content):
            return "coco"
    if suffix == ".xml":
        with suppress(ElementTree.ParseError, LookupError, ValueError):  # its reader will say what is wrong
            _, root = next(ElementTree.iterparse(io.BytesIO(path.read_bytes().lstrip()), ["start"]))
            return _XML_FORMATS.get(root.tag.rpartition("}")[2].lower())
    return "csv" if suffix in (".csv", ".tsv") and table.is_table(path) else None
