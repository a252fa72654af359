"""Images, annotations and models, from the paths on the command line."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastcf
from fastcf.cli._messages import note

if TYPE_CHECKING:
    from fastcf import Dataset

TRAINING_SPLITS = ("train", "trainval")
HELD_OUT_SPLITS = ("val", "test")
_ANNOTATION_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".txt", ".yaml", ".yml", ".names")


def images_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the images below the folders named, each once."""
    from fastcf.io import list_images

    images: dict[str, Path] = {}
    empty = []
    for path in paths:
        if not (found := list_images(path) if path.is_dir() else [path]):
            empty.append(str(path))
        for image in found:
            images.setdefault(os.path.abspath(image), image)
    if empty:
        problem = f"no images in {', '.join(empty)}"
        if not images:
            raise ValueError(problem)
        note(f"Warning: {problem}")
    return list(images.values())


def read_one_class(path: Path, options: dict[str, Any], default_splits: Sequence[str]) -> "Dataset":
    """A model knows one kind of object, so mixing classes is never what was meant."""
    from fastcf.io import read_preferring

    label = options["label"]
    dataset = read_preferring(default_splits, path, options["images"], label, options["split"])
    if label is None and len(classes := classes_in(dataset)) > 1:
        raise ValueError(f"{path} has {len(classes)} classes; choose one with --label: {', '.join(classes)}")
    return dataset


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
