"""``fastcf predict``."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from fastcf._runtime import progress
from fastcf.cli._console import Failures, note
from fastcf.cli._drawing import marked, save_picture
from fastcf.cli._finders import Finder, Found, Result, find_in_each, finder_for
from fastcf.cli._frames import Frame, clips_among, frames_of
from fastcf.cli._inputs import HELD_OUT_SPLITS, files_behind, images_in, load_kind, read_dataset, refuse_options
from fastcf.cli._outputs import check_dataset_folder, guard_outputs, plan_copies
from fastcf.cli._results import as_coco, as_csv, as_labelled_images, write_text
from fastcf.io import VIDEO_SUFFIXES, Dataset, write_coco_dataset, write_yolo_dataset, writing_video

_FORMAT_BY_SUFFIX = {"": "csv", ".csv": "csv", ".json": "coco"}
_DATASET_WRITERS = {"coco-dataset": write_coco_dataset, "yolo": write_yolo_dataset}
_FILE_SUFFIXES = (".csv", ".json", ".txt", ".yaml", ".yml", ".zip")


def run(model_path: Path, sources: Sequence[Path], output: Path | None, draw: Path | None, **options: Any) -> None:
    output = None if output == Path("-") else output
    force, form = options["force"], options["form"] or _format_for(output)
    dataset, images = _images(sources, options)
    # Annotations describe only the first page of a stack.
    clips = {} if dataset else clips_among(images, set(sources), options["start"], options["end"], options["fps"])
    if not clips:
        refuse_options(["start", "end", "fps"], "needs a video or a stack")
    finder = finder_for(load_kind(model_path, "Detector", "LandmarkLocalizer"), dataset, options)

    video, folder = (draw, None) if draw and draw.suffix.lower() in VIDEO_SUFFIXES else (None, draw)
    if video and len(images) > 1:
        raise ValueError(f"--draw {video} takes one video or stack; for {len(images):,} files, name a folder")
    copies = plan_copies(images, clips, sources, folder) if folder else {}
    files = [file for image, copy in copies.items() for file in (copy.glob("[0-9]*.jpg") if image in clips else [copy])]
    inputs = [model_path, options["detector"], *(files_behind(options["annotations"], dataset) if dataset else images)]
    if form in _DATASET_WRITERS:
        _check_dataset(form, output, draw, inputs, force)
    table = None if form in _DATASET_WRITERS else output
    outputs = guard_outputs([table, video, *files], inputs, force, folder=folder)

    failures = Failures()
    if folder:
        for each in [folder, table.parent] if table else [folder]:
            each.resolve().mkdir(parents=True, exist_ok=True)
        finder = _drawing(finder, copies, failures)
    results = find_in_each(finder, frames_of(images, clips), failures)
    if output or not sys.stdout.isatty():  # rows on a terminal are their own progress
        lengths = [clips[image].length() if image in clips else 1 for image in images]
        results = progress(results, sum(lengths) if all(lengths) else 0, "predicting")
    with outputs, ExitStack() as film:
        if video:
            append = film.enter_context(writing_video(video, clips[images[0]].rate() if clips else None))
            results = _filming(results, finder.classes, append, film.close)
        if output and form in _DATASET_WRITERS:
            _DATASET_WRITERS[form](output, as_labelled_images(results), finder.classes, finder.point_names, force)
            note(f"Wrote {output}. Correct its boxes in a labelling tool, then give it to fastcf train.")
        elif form == "coco":
            write_text(as_coco(results, finder, dataset, output), output)
        else:
            write_text(as_csv(results, finder, bool(clips), output), output)
    failures.finish(len(images))


def _format_for(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else ""
    if suffix not in _FORMAT_BY_SUFFIX:
        raise ValueError(f"{output}: results cannot be written as {suffix}; use .csv or .json, or give --format")
    return _FORMAT_BY_SUFFIX[suffix]


def _images(sources: Sequence[Path], options: dict[str, Any]) -> tuple[Dataset | None, list[Path]]:
    if not (annotations := options["annotations"]):
        refuse_options(["images", "split"], "needs --annotations")
        if not sources:
            raise click.UsageError("give IMAGES or --annotations")
        return None, images_in(sources, VIDEO_SUFFIXES)
    dataset = read_dataset(annotations, options, HELD_OUT_SPLITS)
    if len(set(dataset.images)) < len(dataset):
        raise ValueError(f"{annotations} gives one image several ids, so results could not be told apart")
    if not sources:
        return dataset, dataset.images
    known = {image.resolve(): image for image in dataset.images}
    images = images_in(sources)
    if unlisted := [image for image in images if image.resolve() not in known]:
        raise ValueError(f"{unlisted[0]} is not in {annotations}; leave out IMAGES to run on those that are")
    return dataset, list(dict.fromkeys(known[image.resolve()] for image in images))


def _check_dataset(form: str, output: Path | None, draw: Path | None, inputs: list[Path | None], force: bool) -> None:
    if output is None or output.suffix.lower() in _FILE_SUFFIXES:
        raise click.UsageError(f"--format {form} writes a folder of images and labels; name a new one with -o FOLDER")
    if draw and draw.resolve().is_relative_to(output.resolve()):
        raise ValueError(f"--draw {draw} would put drawings in the data set; choose a place outside {output}")
    check_dataset_folder(output, inputs, force)


def _drawing(finder: Finder, copies: Mapping[Path, Path], failures: Failures) -> Finder:
    def find(frame: Frame, pixels: np.ndarray) -> Found:
        found = finder.find(frame, pixels)
        copy = copies[frame.path] if frame.number is None else copies[frame.path] / f"{frame.number:06d}.jpg"
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            save_picture(marked(pixels, found, finder.classes), copy)
        except (OSError, ValueError) as error:  # the numbers are still good
            failures.report(error)
        return found

    return replace(finder, find=find)


def _filming(results: Iterable[Result], classes: Sequence[str], append: Callable, finish: Callable) -> Iterator[Result]:
    """Pass the results on, adding each to a video. It is finished first, so that its failure stops a data set too."""
    for result in results:
        append(marked(result.pixels, result.found, classes), result.frame.time)
        yield result
    finish()
