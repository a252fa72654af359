"""``fastcf predict``."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fastcf.cli._inputs import (
    HELD_OUT_SPLITS,
    classes_in,
    files_behind,
    images_in,
    load_kind,
    note_split,
    read_one_class,
)
from fastcf.cli._messages import Failures, note
from fastcf.cli._options import PATH, SCAN_SETTINGS, annotation_options, chosen, refuse_options, scan_options
from fastcf.cli._outputs import check_distinct, check_outputs, check_writable

if TYPE_CHECKING:
    from fastcf import Dataset
    from fastcf.cli._finders import Finder

_DETECTION_SETTINGS = ("threshold", *SCAN_SETTINGS)
_FORMAT_BY_SUFFIX = {"": "csv", ".csv": "csv", ".json": "coco"}


@click.command()
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("sources", metavar="[IMAGES]...", type=PATH, nargs=-1)
@click.option("-o", "--output", type=PATH, help="File for the results.  [default: stdout]")
@click.option("--format", "form", type=click.Choice(["csv", "coco"]), help="[default: csv, or coco for a .json output]")
@click.option("--draw", type=PATH, metavar="FOLDER", help="Also write marked copies of the images here.")
@click.option("--annotations", type=PATH, help="Run on the images of these annotations, and keep their COCO ids.")
@annotation_options
@click.option("--detector", type=PATH, help="For a landmark model: a detector that finds the boxes.")
@click.option("--threshold", type=click.FloatRange(0, 1), default=0.5, help="Lowest score. Use 0 to measure AP.")
@scan_options
def predict(model_path: Path, sources: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Find objects or landmarks in images.

    IMAGES are files, or folders that are searched with their subfolders. With --annotations they are optional,
    and choose among the annotated images.

    A landmark model takes its boxes from --detector, else from --annotations, else uses the whole image.
    """
    from fastcf._runtime import progress
    from fastcf.cli._finders import find_in_each, point_names_of
    from fastcf.cli._results import as_coco, as_csv

    if output == Path("-"):
        output = None
    form = options["form"] or _format_for(output)
    failures = Failures()
    dataset, images = _images(sources, options)
    model = load_kind(model_path, "Detector", "LandmarkLocalizer")
    is_detector = type(model).__name__ == "Detector"
    find = _detector_finder(model, options) if is_detector else _landmark_finder(model, dataset, options)
    inputs = [model_path, options["detector"], *(files_behind(options["annotations"], dataset) if dataset else images)]
    if options["draw"]:
        find = _with_drawing(find, images, sources, options["draw"], output, inputs, failures)
    check_outputs([output], inputs)

    if dataset:
        note_split(dataset)
    outcomes = find_in_each(find, images, failures)
    if output or not sys.stdout.isatty():  # rows on a terminal are their own progress
        outcomes = progress(outcomes, len(images), "predicting")
    results = ((image, found) for image, found in zip(images, outcomes, strict=True) if found)
    if form == "coco":
        _write(as_coco(results, _image_ids(dataset, images), _category_id(dataset, options["label"]), output), output)
    else:
        names = [] if is_detector else point_names_of(model)
        _write(as_csv(results, names, is_detector or bool(options["detector"]), output), output)
    failures.finish(len(images))


def _format_for(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else ""
    if suffix not in _FORMAT_BY_SUFFIX:
        raise ValueError(f"{output}: results cannot be written as {suffix}; use .csv or .json, or give --format")
    return _FORMAT_BY_SUFFIX[suffix]


def _images(sources: Sequence[Path], options: dict[str, Any]) -> tuple["Dataset | None", list[Path]]:
    if not (annotations := options["annotations"]):
        refuse_options(["images", "label", "split"], "needs --annotations")
        if not sources:
            raise click.UsageError("give IMAGES or --annotations")
        return None, images_in(sources)
    dataset = read_one_class(annotations, options, HELD_OUT_SPLITS)
    if len(set(dataset.images)) < len(dataset):
        raise ValueError(f"{annotations} gives one image several ids, so results could not be told apart")
    if not sources:
        return dataset, dataset.images
    known = {image.resolve(): image for image in dataset.images}
    images = images_in(sources)
    if unlisted := [image for image in images if image.resolve() not in known]:
        raise ValueError(f"{unlisted[0]} is not in {annotations}; leave out IMAGES to run on those that are")
    return dataset, list(dict.fromkeys(known[image.resolve()] for image in images))


def _detector_finder(detector: Any, options: dict[str, Any]) -> "Finder":
    from fastcf.cli._finders import detecting

    refuse_options(["detector"], "is for landmark models, but MODEL is a detector")
    return detecting(detector, chosen(options, _DETECTION_SETTINGS))


def _landmark_finder(localizer: Any, dataset: "Dataset | None", options: dict[str, Any]) -> "Finder":
    from fastcf.cli._finders import annotated, detecting, locating, whole_image_box

    if options["detector"]:
        detector = load_kind(options["detector"], "Detector")
        return locating(localizer, detecting(detector, chosen(options, _DETECTION_SETTINGS)))
    refuse_options(_DETECTION_SETTINGS, "needs a detector")
    if dataset:
        return locating(localizer, annotated(dataset.images, dataset.boxes))
    note("Each whole image is taken as the object's box. For other boxes, give --detector or --annotations.")
    return locating(localizer, whole_image_box)


def _with_drawing(
    find: "Finder",
    images: list[Path],
    sources: Sequence[Path],
    folder: Path,
    output: Path | None,
    inputs: list[Path | None],
    failures: Failures,
) -> "Finder":
    from fastcf.cli._marked_copies import drawing, plan_copies

    copies = plan_copies(images, sources, folder)
    check_distinct([*copies.values(), *filter(None, [output])], inputs)
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder, folder)
    return drawing(find, copies, failures)


def _image_ids(dataset: "Dataset | None", images: list[Path]) -> dict[Path, Any]:
    if dataset and dataset.image_ids:
        return dict(zip(dataset.images, dataset.image_ids, strict=True))
    return {path: number for number, path in enumerate(dataset.images if dataset else images, 1)}


def _category_id(dataset: "Dataset | None", label: str | None) -> Any:
    if not (dataset and dataset.category_ids):
        return 1
    from fastcf.io import fold

    ids = dataset.category_ids
    names = classes_in(dataset) or [name for name in ids if label is None or fold(name) == fold(label)]
    if len(names) > 1:
        raise ValueError(f"choose the category of the results with --label: {', '.join(names)}")
    return ids[names[0]]


def _write(pieces: Iterable[str], output: Path | None) -> None:
    from fastcf.io import replacing

    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        for piece in pieces:
            file.write(piece.encode(errors="surrogateescape"))
            file.flush()
