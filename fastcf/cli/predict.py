"""``fastcf predict``."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fastcf.cli._inputs import HELD_OUT_SPLITS, files_behind, footage_in, load_kind, note_split, read_dataset
from fastcf.cli._messages import Failures, note
from fastcf.cli._options import DETECTION_SETTINGS, PATH, annotation_options, detection_options, refuse_options
from fastcf.cli._outputs import check_distinct, check_holds_results, check_outputs, check_writable

if TYPE_CHECKING:
    from fastcf import Dataset
    from fastcf.cli._finders import Finder, Result

_FORMAT_BY_SUFFIX = {"": "csv", ".csv": "csv", ".json": "coco"}
_DATASET_FORMATS = ("coco-dataset", "yolo")
_FILE_SUFFIXES = (".csv", ".json", ".txt", ".yaml", ".yml", ".zip")


@click.command()
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("sources", metavar="[IMAGES]...", type=PATH, nargs=-1)
@click.option("-o", "--output", type=PATH, help="File for results, or new folder for a data set.  [default: stdout]")
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "coco", *_DATASET_FORMATS]),
    help="coco is a list of results to score; coco-dataset and yolo are data sets to correct and train on.  "
    "[default: csv, or coco for a .json output]",
)
@click.option("--draw", type=PATH, metavar="FOLDER|VIDEO", help="Also write marked copies, or a video such as out.mp4.")
@click.option("--annotations", type=PATH, help="Run on the images of these annotations, and keep their COCO ids.")
@annotation_options
@detection_options
def predict(model_path: Path, sources: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Find objects or landmarks in images, TIFF stacks or videos.

    IMAGES are files, or folders that are searched with their subfolders. With --annotations they are optional,
    and choose among the annotated images.

    A landmark model takes its boxes from --detector, else from --annotations, else uses the whole image.
    """
    from fastcf._runtime import progress
    from fastcf.cli._finders import find_in_each
    from fastcf.cli._frames import expected_frames, frames_of
    from fastcf.cli._marked_copies import drawing, filming
    from fastcf.cli._results import coco_category_ids
    from fastcf.io import has_frames, is_video, writing_video

    if output == Path("-"):
        output = None
    form = options["form"] or _format_for(output)
    draw = options["draw"]
    failures = Failures()
    dataset, images = _images(sources, options)
    # Annotations describe only the first page of a stack.
    sequences = set() if dataset else {path for path in images if is_video(path) or has_frames(path)}
    total = expected_frames(images, sequences)
    finder = _finder(load_kind(model_path, "Detector", "LandmarkLocalizer"), dataset, options)
    category_ids = coco_category_ids(finder.classes, dataset) if form == "coco" else {}
    inputs = [model_path, options["detector"], *(files_behind(options["annotations"], dataset) if dataset else images)]
    _check_output(form, output, draw, inputs)

    with ExitStack() as open_files:
        append_frame = None
        if draw and is_video(draw):
            rate = _check_video(draw, images, output, inputs)
            append_frame = open_files.enter_context(writing_video(draw, rate))
        elif draw:
            finder = drawing(finder, _prepare_copies(draw, images, sequences, sources, output, inputs), failures)
        if dataset:
            note_split(dataset)
        results = find_in_each(finder, frames_of(images, sequences), failures)
        if append_frame:
            results = filming(results, finder.classes, append_frame)
        if output or not sys.stdout.isatty():  # rows on a terminal are their own progress
            results = progress(results, total, "predicting")
        _write(results, form, output, finder, dataset, category_ids, bool(sequences))
    failures.finish(len(images))


def _format_for(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else ""
    if suffix not in _FORMAT_BY_SUFFIX:
        raise ValueError(f"{output}: results cannot be written as {suffix}; use .csv or .json, or give --format")
    return _FORMAT_BY_SUFFIX[suffix]


def _images(sources: Sequence[Path], options: dict[str, Any]) -> tuple["Dataset | None", list[Path]]:
    if not (annotations := options["annotations"]):
        refuse_options(["images", "split"], "needs --annotations")
        if not sources:
            raise click.UsageError("give IMAGES or --annotations")
        return None, footage_in(sources)
    dataset = read_dataset(annotations, options, HELD_OUT_SPLITS)
    if len(set(dataset.images)) < len(dataset):
        raise ValueError(f"{annotations} gives one image several ids, so results could not be told apart")
    if not sources:
        return dataset, dataset.images
    known = {image.resolve(): image for image in dataset.images}
    images = footage_in(sources)
    if unlisted := [image for image in images if image.resolve() not in known]:
        raise ValueError(f"{unlisted[0]} is not in {annotations}; leave out IMAGES to run on those that are")
    return dataset, list(dict.fromkeys(known[image.resolve()] for image in images))


def _finder(model: Any, dataset: "Dataset | None", options: dict[str, Any]) -> "Finder":
    from fastcf.cli._finders import annotated, detecting, locating, whole_images

    if type(model).__name__ == "Detector":
        refuse_options(["detector"], "is for landmark models, but MODEL is a detector")
        return detecting(model, options, dataset)
    if options["detector"]:
        return locating(model, detecting(load_kind(options["detector"], "Detector"), options, dataset))
    refuse_options(DETECTION_SETTINGS, "needs a detector")
    if dataset:
        return locating(model, annotated(dataset, options["labels"]))
    refuse_options(["labels"], "needs --annotations or a detector")
    note("Each whole image is taken as the object's box. For other boxes, give --detector or --annotations.")
    return locating(model, whole_images())


def _check_output(form: str, output: Path | None, draw: Path | None, inputs: list[Path | None]) -> None:
    from fastcf.io import check_new_folder

    if form not in _DATASET_FORMATS:
        if not (output and output.parent == draw and not draw.exists()):  # that folder is yet to be made
            check_outputs([output], inputs)
        check_holds_results(output)
        return
    if output is None or output.suffix.lower() in _FILE_SUFFIXES:
        raise click.UsageError(f"--format {form} writes a folder of images and labels; name a new one with -o FOLDER")
    check_new_folder(output)
    check_writable(output.resolve().parent, output)
    if draw and draw.resolve().is_relative_to(output.resolve()):
        raise ValueError(f"--draw {draw} would put drawings in the data set; choose a place outside {output}")


def _check_video(video: Path, images: list[Path], output: Path | None, inputs: list[Path | None]) -> float | None:
    """Return the frame rate of the source, if it has one."""
    from fastcf.io import check_video_output, is_video, video_info

    if len(images) > 1:
        raise ValueError(f"--draw {video} takes one video or stack; for {len(images):,} files, name a folder")
    check_video_output(video)
    check_outputs([video], inputs)
    if output and output.resolve() == video.resolve():
        raise ValueError(f"{video}: two outputs would be written to this one file")
    return video_info(images[0]).rate if is_video(images[0]) else None


def _prepare_copies(
    folder: Path,
    images: list[Path],
    sequences: set[Path],
    sources: Sequence[Path],
    output: Path | None,
    inputs: list[Path | None],
) -> dict[Path, Path]:
    from fastcf.cli._drawing import check_only_drawings
    from fastcf.cli._marked_copies import plan_copies

    copies = plan_copies(images, sequences, sources, folder)
    files = [copy for image, copy in copies.items() if image not in sequences]
    check_distinct([*files, *([output] if output and not output.is_dir() else [])], inputs)
    check_only_drawings(files)
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder, folder)
    return copies


def _write(
    results: Iterable["Result"],
    form: str,
    output: Path | None,
    finder: "Finder",
    dataset: "Dataset | None",
    category_ids: dict[str, Any],
    has_frames: bool,
) -> None:
    from fastcf.cli._results import as_coco, as_csv, as_labelled_images, coco_image_ids, write_text
    from fastcf.io import write_coco_dataset, write_yolo_dataset

    if form == "csv":
        write_text(as_csv(results, finder, has_frames, output), output)
    elif form == "coco":
        write_text(as_coco(results, coco_image_ids(dataset), category_ids, output), output)
    else:
        assert output is not None
        write_dataset = write_yolo_dataset if form == "yolo" else write_coco_dataset
        write_dataset(output, as_labelled_images(results), finder.classes, finder.point_names)
        note(f"Wrote {output}. Correct its boxes in a labelling tool, then give it to fastcf train.")
