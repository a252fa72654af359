"""YOLO exports: which images make each split, and which label file goes with each."""

import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from fastcf.io.annotations import yolo_config
from fastcf.io.annotations.image_paths import ImageFinder, absolute, common_folder, labels_for, split_name
from fastcf.io.annotations.records import Export
from fastcf.io.annotations.splits import Subset, split_in, subsets_by_folder
from fastcf.io.annotations.text import fold, read_lines
from fastcf.io.annotations.yolo_config import Config, find_config, is_config, is_image_list
from fastcf.io.annotations.yolo_labels import read_labels
from fastcf.io.images import list_files, list_images

LabelFiles = dict[Path, Path | None]  # by image

SUFFIXES = (".txt", *yolo_config.YAML_SUFFIXES, ".names", ".data", ".labels")
_USUAL_LISTS = ("train", "val", "valid", "trainval", "test")
_NOT_LABELS = re.compile("(?i)readme.*|licen[cs]e|notes|requirements|" + "|".join(_USUAL_LISTS))
_LABEL_LINE = re.compile(r"(?m)^[ \t]*\d[\d.]*([ \t]+[-\d.,eE]+){4}")


def file_subsets(path: Path) -> list[Subset]:
    """`path` is a file of settings or class names, a list of images, or one label file."""
    if not is_config(path):
        if _NOT_LABELS.fullmatch(path.stem) and not read_lines(path):
            raise ValueError(f"{path}: the file is empty; it should list the images, one a line")
        if is_image_list(path):
            return [Subset("yolo", path, split_in(Path(path.name)), partial(_read_list, path, None))]
        return [Subset("yolo", path, None, partial(_read_one, path))]
    config = yolo_config.read_config(path)
    if config is None:
        raise ValueError(f"{path}: found no class names in it; a YAML file needs names or nc, and obj.data needs names")
    if config.splits:
        if subsets := _declared_subsets(config):
            return subsets
        entries = ", ".join(os.path.join(config.root, entries[0]) for entries in config.splits.values())
        raise FileNotFoundError(f"{path}: none of its splits exists ({entries}); correct its paths")
    return _undeclared_subsets(path.parent, _label_files(list_files(path.parent, [".txt"])), config)


def folder_subsets(folder: Path, files: list[Path], needs_boxes: bool) -> list[Subset]:
    """With `needs_boxes`, text files count only if one holds a box, since the folder has another export too."""
    configs = yolo_config.configs_among([file for file in files if file.suffix.lower() != ".txt"])
    if subsets := [subset for config in configs for subset in _declared_subsets(config)]:
        return subsets
    labels = _label_files(files)
    if not labels and not needs_boxes:  # a split may be named by its folder of images
        folder = labels_for(folder)
        labels = _label_files(list_files(folder, [".txt"]))
    if needs_boxes and not any(map(_has_boxes, labels)):
        return []
    return _undeclared_subsets(folder, labels, None)


def _declared_subsets(config: Config) -> list[Subset]:
    """Exports often declare a split that they leave out, or give every split the same images."""
    present = {split: entries for split, entries in config.splits.items() if any(map(config.locate, entries))}
    is_one_set = len({tuple(map(config.locate, entries)) for entries in present.values()}) == 1
    return [Subset("yolo", config.source, split, partial(_read_split, config, split), is_one_set) for split in present]


def _undeclared_subsets(folder: Path, labels: list[Path], config: Config | None) -> list[Subset]:
    usual = [folder / f"{split}.txt" for split in _USUAL_LISTS]
    lists = [path for path in dict.fromkeys(usual + labels) if path.parent == folder and is_image_list(path)]
    labels = [path for path in labels if path not in lists]
    if labels and len(lists) > 1:
        return [Subset("yolo", path, path.stem, partial(_read_list, path, config)) for path in lists]
    return subsets_by_folder("yolo", folder, labels, partial(_read_files, config))


def _read_split(config: Config, split: str, images: Path | None) -> Export:
    label_files: LabelFiles = {}
    for entry in config.splits[split]:
        if not (place := config.locate(entry)):
            raise FileNotFoundError(f"{config.source}: {split} lists {entry!r}, which does not exist")
        label_files |= _pair_listed(place, images) if place.is_file() else _pair_folder(place, images)
    if not any(label_files.values()):
        raise ValueError(f"{config.source}: no image of the split {split} has a label file")
    return read_labels(dict(sorted(label_files.items())), config)


def _read_list(path: Path, config: Config | None, images: Path | None) -> Export:
    label_files = _pair_listed(path, images)
    if not (present := list(filter(None, label_files.values()))):
        raise ValueError(f"{path}: none of the images that it lists has a label file")
    return read_labels(label_files, config or find_config(common_folder(present)))


def _read_files(config: Config | None, files: list[Path], images: Path | None) -> Export:
    return read_labels(_pair_files(files, images), config or find_config(common_folder(files)))


def _read_one(file: Path, images: Path | None) -> Export:
    image = ImageFinder(file.parent, images, splits=[file.parent.name]).find(str(file), file.stem)
    return read_labels({image: file}, find_config(file.parent))


def _pair_folder(folder: Path, images: Path | None) -> LabelFiles:
    """Every image of a declared folder counts, and a label file without an image does not."""
    if images is None and folder.is_dir() and (found := list_images(folder)):
        return dict(zip(found, map(_label_finder(), found), strict=True))
    files = _label_files(list_files(labels_for(folder), [".txt"]))
    return _pair_files(files, images) if files else {}


def _pair_listed(path: Path, images: Path | None) -> LabelFiles:
    finder = ImageFinder(path.parent, images)
    find_labels = _label_finder()
    label_files = {}
    for where, name in read_lines(path):
        image = finder.find(where, name)
        # An export without its images has the labels where the list says that the images are.
        parts = split_name(name)
        places = [image, *(path.parent.joinpath(*parts[start:]) for start in range(len(parts)))]
        label_files[image] = next(filter(None, map(find_labels, places)), None)
    return label_files


def _pair_files(files: list[Path], images: Path | None) -> LabelFiles:
    """In an images/ and labels/ layout, the images without a label file count too."""
    folder = common_folder(files)
    finder = ImageFinder(folder, images, splits=[folder.name])
    labelled = {finder.find_for(file, str(file.relative_to(folder).with_suffix(""))): file for file in files}
    label_files: LabelFiles = dict(labelled)
    for image_folder, label_folder in {(image.parent, file.parent) for image, file in labelled.items()}:
        if absolute(image_folder) != absolute(label_folder) == absolute(labels_for(image_folder)):
            siblings = [image for image in list_images(image_folder) if image.parent == image_folder]
            label_files = dict.fromkeys(siblings) | label_files
    return dict(sorted(label_files.items()))


def _label_finder() -> Callable[[Path], Path | None]:
    """Return what finds an image's label file, in labels/ or beside it, in any letter case."""

    @cache
    def by_stem(folder: Path) -> dict[str, Path]:
        exact = {file.stem: file for place in (folder, labels_for(folder)) for file in place.glob("*.[Tt][Xx][Tt]")}
        return {fold(stem): file for stem, file in exact.items()} | exact

    return lambda image: by_stem(image.parent).get(image.stem) or by_stem(image.parent).get(fold(image.stem))


def _label_files(files: list[Path]) -> list[Path]:
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_config(file)]
    return [file for file in texts if not _NOT_LABELS.fullmatch(file.stem) or _has_boxes(file)]


def _has_boxes(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:  # it may be any program's text, of any length
        return _LABEL_LINE.search(file.read(1024)) is not None
