"""What the command line names: images, annotations, models and settings."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import fastcf
from fastcf.cli._classes import classes_in
from fastcf.cli._console import counted, note
from fastcf.io import IMAGE_SUFFIXES, Dataset, fold, list_files, parse_source, read_preferring

TRAINING_SPLITS = ("train", "trainval")
HELD_OUT_SPLITS = ("val", "test")


def images_in(paths: Iterable[Path], video_suffixes: Collection[str] = ()) -> list[Path]:
    """The files named, and the images below the folders named, each once. A folder without images gives its videos."""
    found: dict[str, Path] = {}
    empty = []
    for path in paths:
        files = list_files(path, {*IMAGE_SUFFIXES, *video_suffixes}) if path.is_dir() else [path]
        images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES] or files
        if len(images) < len(files):
            note(f"Passing over {counted(len(files) - len(images), 'video')} in {path}; name videos to search them.")
        if not images:
            empty.append(str(path))
        for image in images:
            found.setdefault(os.path.abspath(image), image)
    if empty:
        problem = f"no images in {', '.join(empty)}"
        if not found:
            raise ValueError(problem)
        note(f"Warning: {problem}")
    return list(found.values())


def read_dataset(path: Path, options: dict[str, Any], default_splits: Sequence[str]) -> Dataset:
    dataset = read_preferring(default_splits, path, options["images"], options["labels"], options["split"])
    if options["labels"]:  # a label keeps all its spellings, which are then one class
        spelling = {fold(name): name for name in classes_in(dataset)}
        dataset.labels = [[spelling[fold(label)] for label in labels] for labels in dataset.labels]
    if dataset.split:
        note(f"Using the split {dataset.split}.")
    return dataset


def files_behind(path: Path, dataset: Dataset) -> list[Path]:
    return [parse_source(path)[0], *dataset.images]


def load_kind(path: Path, *kinds: str) -> Any:
    loaded = fastcf.load(path)
    if (kind := type(loaded).__name__) not in kinds:
        raise ValueError(f"{path} holds a {kind}, but a {' or '.join(kinds)} is needed")
    return loaded


def chosen(settings: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The named settings that have a value; the library's defaults serve for the others."""
    return {name: settings[name] for name in names if settings.get(name) is not None}


def refuse_options(names: Iterable[str], reason: str) -> None:
    """An option that would do nothing is a mistake, so say so."""
    context = click.get_current_context()
    for each in context.command.params:
        if each.name in names and context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{'/'.join([each.opts[-1], *each.secondary_opts])} {reason}")
