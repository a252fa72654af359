"""Images, annotations and models, from the paths on the command line."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastcf
from fastcf.cli._messages import counted, note

if TYPE_CHECKING:
    from fastcf import Dataset

TRAINING_SPLITS = ("train", "trainval")
HELD_OUT_SPLITS = ("val", "test")
_ANNOTATION_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".txt", ".yaml", ".yml", ".names")


def images_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the images below the folders named, each once."""
    from fastcf.io import list_images

    return _files_in(paths, list_images)


def footage_in(paths: Iterable[Path]) -> list[Path]:
    """As `images_in`, but a folder without images gives its videos."""
    from fastcf.io import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_video, list_files

    def list_footage(folder: Path) -> list[Path]:
        files = list_files(folder, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        images = [file for file in files if not is_video(file)]
        if 0 < len(images) < len(files):
            note(f"Passing over {counted(len(files) - len(images), 'video')} in {folder}; name videos to search them.")
        return images or files

    return _files_in(paths, list_footage)


def _files_in(paths: Iterable[Path], list_folder: Callable[[Path], list[Path]]) -> list[Path]:
    images: dict[str, Path] = {}
    empty = []
    for path in paths:
        if not (found := list_folder(path) if path.is_dir() else [path]):
            empty.append(str(path))
        for image in found:
            images.setdefault(os.path.abspath(image), image)
    if empty:
        problem = f"no images in {', '.join(empty)}"
        if not images:
            raise ValueError(problem)
        note(f"Warning: {problem}")
    return list(images.values())


def read_dataset(path: Path, options: dict[str, Any], default_splits: Sequence[str]) -> "Dataset":
    from fastcf.io import fold, read_preferring

    dataset = read_preferring(default_splits, path, options["images"], options["labels"], options["split"])
    if options["labels"]:  # a label keeps all its spellings, which are then one class
        spelling = {fold(name): name for name in classes_in(dataset)}
        dataset.labels = [[spelling[fold(label)] for label in labels] for labels in dataset.labels]
    return dataset


def require_one_class(classes: Sequence[str], reason: str) -> None:
    if len(classes) > 1:
        raise ValueError(f"{reason}, so choose one with --label: {', '.join(classes)}")


def landmark_classes(dataset: "Dataset", labels: Sequence[str]) -> list[str]:
    """Several classes share a landmark model only if the user names them."""
    classes = classes_in(dataset)
    if not labels:
        require_one_class(classes, f"a landmark model is for one kind of object, and there are {len(classes)} classes")
    return classes


def note_split(dataset: "Dataset") -> None:
    if dataset.split:
        note(f"Using the split {dataset.split}.")


def classes_in(dataset: "Dataset") -> list[str]:
    return sorted({label for labels in dataset.labels for label in labels})


def files_behind(path: Path, dataset: "Dataset") -> list[Path]:
    """Every file that the data set may have come from."""
    from fastcf.io import list_files, parse_source

    path, _ = parse_source(path)
    return [*(list_files(path, _ANNOTATION_SUFFIXES) if path.is_dir() else [path]), *dataset.images]


def load_kind(path: Path, *kinds: str) -> Any:
    loaded = fastcf.load(path)
    if (kind := type(loaded).__name__) not in kinds:
        raise ValueError(f"{path} holds a {kind}, but a {' or '.join(kinds)} is needed")
    return loaded
