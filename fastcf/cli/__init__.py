"""The ``fastcf`` command: its options and help. The module of a command's name does its work, once it is run."""

import atexit
import gc
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from fastcf._dependencies import require

# ruff: noqa: E402
require("click")

import click
from click import argument, option

import fastcf
from fastcf.cli._console import PlainErrors

PATH = click.Path(path_type=Path, readable=False)  # whoever opens a file names what is wrong with it
POSITIVE = click.FloatRange(0, min_open=True)
_IF_BETTER = "[default: if held-out results gain]"


class _Command(click.Command):
    """Imports its module only to run it, so that ``--help`` does not wait for NumPy."""

    def invoke(self, ctx: click.Context) -> Any:
        return import_module(f"fastcf.cli.{self.name}").run(**ctx.params)


def _box(text: str) -> tuple[float, ...]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} must be four numbers with commas between, such as 40,30,120,150") from None
    return x0, y0, x1, y1


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


_boxes = partial(option, "--box", "boxes", type=_box, metavar="X0,Y0,X1,Y1", multiple=True, required=True)
_force = option("--force", is_flag=True, help="Replace outputs that exist. A model file replaces a model file anyway.")
_as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_annotations = _together(
    option("--images", type=PATH, help="The folder of annotated images, if it is not in a usual place."),
    option("--label", "labels", metavar="CLASS", multiple=True, help="Use only this class. May be repeated."),
    option("--split", metavar="NAME", help="The split to use.  [default: train in training; else val, else test]"),
)
_times = _together(
    option("--start", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Leave out the earlier frames."),
    option("--end", type=POSITIVE, metavar="SECONDS", help="Stop before this time."),
    option("--fps", type=POSITIVE, help="Take the frames to come at this rate.  [default: a video's times, else 25]"),
)
_search = _together(
    option("--threshold", type=click.FloatRange(0, 1), default=0.5, help="Lowest score to accept."),
    option("--min-size", type=POSITIVE, metavar="PIXELS", help="Smallest box height.  [default: as in training]"),
    option("--max-size", type=POSITIVE, metavar="PIXELS", help="Largest box height.  [default: as in training]"),
)
_detection = _together(
    option("--detector", type=PATH, help="For a landmark model: a detector that finds the boxes."),
    option("--rename", "renames", type=(str, str), metavar="OLD NEW", multiple=True, help="Rename a model's class."),
    _search,
    option("--scale-step", type=float, help="Ratio between the sizes tried.  [default: the model's]"),
    option("--max-detections", type=click.IntRange(1), help="Most boxes per image.  [default: no limit]"),
)


@click.group(
    cls=PlainErrors,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(fastcf.__version__, prog_name="fastcf")
def main() -> None:
    """Train and run object detectors and landmark localisers on a CPU.

    Results go to stdout and progress to stderr. Set FASTCF_NUM_THREADS to limit the threads.
    """
    atexit.register(gc.freeze)  # spares the collections at exit, which walk every imported module


@main.command(cls=_Command)
@argument("annotations", type=PATH, nargs=-1, required=True)
@option("-o", "--output", type=PATH, required=True, help="Model file to write, such as model.npz.")
@_force
@_annotations
@option("--landmarks", is_flag=True, help="Learn the annotations' points, in place of a detector.")
@option(
    "--method",
    metavar="NAME",
    help="Detector: mined (the default), toeplitz, circulant, circulant-crop or mccf. "
    "Landmarks: mccf (the default), paper, mosse or asef.",
)
@option("--reg", type=float, help="Regularisation.  [default: 0.01; 0.1 for landmarks]")
@option("--background", type=PATH, help="Detector: a folder of images without the object, or a statistics file.")
@option("--shape", type=(int, int), metavar="ROWS COLUMNS", help="Detector: the template, in cells.")
@option("--cell-size", type=int, help="Detector: pixels per cell.  [default: that of the statistics, else 5]")
@option("--mirror/--no-mirror", default=None, help=f"Detector: also learn from mirrored images.  {_IF_BETTER}")
@option("--refine/--no-refine", default=None, help=f"Add the later stages.  {_IF_BETTER}")
@option(
    "--partial/--no-partial",
    default=None,
    help="Detector: some objects are not labelled.  [default: if at most three images have boxes]",
)
@option("--rotations", type=int, default=1, help="Detector: angles to search, from examples of one pose.")
@option("--seed", type=int, default=0, help="For sampling.")
@option("--size", type=int, help="Landmarks: the crop's side, in pixels.")
@option("--span", type=float, help="Landmarks: the crop's side, in boxes.")
@option("--sigma", type=float, help="Landmarks: the desired peak's width, in pixels of the crop.")
@option("--predict-only", is_flag=True, help="Leave out of the file what only further training needs.")
def train() -> None:
    """Train a detector or a landmark localiser.

    ANNOTATIONS is a file or folder in the COCO, Pascal VOC, YOLO, LabelMe, CVAT, imglab or CSV format.
    A detector learns all their classes, and can learn from several sets of annotations at once.
    """


@main.command(cls=_Command)
@argument("model_path", metavar="MODEL", type=PATH)
@argument("sources", metavar="[IMAGES]...", type=PATH, nargs=-1)
@option("-o", "--output", type=PATH, default="-", help="File for results, - for stdout, or folder for a data set.")
@option(
    "--format",
    "form",
    type=click.Choice(["csv", "coco", "coco-dataset", "yolo"]),
    help="coco is a list of results to score; coco-dataset and yolo are data sets to correct and train on.  "
    "[default: csv, or coco for a .json output]",
)
@option("--draw", type=PATH, metavar="FOLDER|VIDEO", help="Also write marked copies, or a video such as out.mp4.")
@_force
@_times
@option("--annotations", type=PATH, help="Run on the images of these annotations, and keep their COCO ids.")
@_annotations
@_detection
def predict() -> None:
    """Find objects or landmarks in images, TIFF stacks or videos.

    IMAGES are files, or folders that are searched with their subfolders. With --annotations they are optional,
    and choose among the annotated images.

    A landmark model takes its boxes from --detector, else from --annotations, else uses the whole image.
    """


@main.command(cls=_Command)
@argument("model_path", metavar="MODEL", type=PATH)
@argument("annotations", type=PATH)
@_annotations
@_as_json
@option("--plot", type=PATH, help="Draw the curve in this file (needs the plot extra).")
@option("--draw", type=PATH, metavar="FOLDER", help="Draw hits, misses and false boxes here, worst image first.")
@_force
@option("--iou", type=click.FloatRange(0, 1, min_open=True), default=0.5, help="Overlap that makes a match.")
@_detection
@option("--tolerance", type=POSITIVE, default=0.1, help="Landmarks: largest error, as a fraction of the scale.")
@option(
    "--between",
    type=(str, str),
    metavar="POINT POINT",
    help="Landmarks: the scale is their distance.  [default: left_eye and right_eye, else the box's side]",
)
def evaluate() -> None:
    """Measure a model against annotations.

    A detector gets, for each class, COCO's average precision, the error in its counts and the best threshold.
    A landmark model runs on the annotated boxes, or on those of --detector, and gets the fraction of points that
    fall within the tolerance.
    """


@main.command(cls=_Command)
@argument("image", type=PATH)
@_boxes(help="An example. Give three or more.")
@option("-o", "--output", type=PATH, help="Also write the boxes to this CSV file.")
@option("--draw", type=PATH, metavar="PICTURE", help="Also write a marked copy, such as counted.png.")
@option("--save", type=PATH, metavar="MODEL", help="Also write the model, to predict in other images.")
@_force
@option("--rotations", type=int, default=1, help="Angles to search. The examples should share one pose.")
@_search
def count() -> None:
    """Count the objects in IMAGE that look like the examples, and print the number.

    A box is its left, top, right and bottom edges, in pixels from the top left corner. The examples are counted too.
    """


@main.command(cls=_Command)
@argument("source", metavar="VIDEO_OR_FOLDER", type=PATH)
@_boxes(help="A target in the first frame from --start.")
@option("-o", "--output", type=PATH, default="-", help="CSV file for the results, or - for stdout.")
@option("--draw", type=PATH, metavar="VIDEO", help="Also write a marked video, such as out.mp4.")
@_force
@_times
def track() -> None:
    """Follow objects through a video, a TIFF stack or a folder of frames.

    Give --box once for each target. Frames and ids count from 0. While a target is lost, its rows have found = 0,
    and its box is only a guess.
    """


@main.command(cls=_Command)
@argument("sources", metavar="IMAGES...", type=PATH, nargs=-1, required=True)
@option("-o", "--output", type=PATH, required=True, help="File to write, such as background.npz.")
@_force
@option("--max-shape", type=(int, int), default=(26, 26), metavar="ROWS COLUMNS", help="Largest template, in cells.")
@option("--cell-size", type=int, default=5, help="A cell's side, in pixels. Detectors take it from the file.")
@option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers see the same paths.")
def stats() -> None:
    """Gather background statistics, to reuse with train --background.

    IMAGES are files, or folders that are searched with their subfolders.
    """


@main.command(cls=_Command)
@argument("file", type=PATH, required=False)
@_as_json
def info() -> None:
    """Describe a model or statistics file, or this installation.

    Without FILE it gives the versions, the SIMD variant and the number of threads.
    """


@main.command(cls=_Command)
@option("-o", "--output", type=PATH, default="fastcf-demo.png", help="Picture to write.")
@_force
def demo() -> None:
    """Detect a face, count coins and track a cat in sample images, and draw the results.

    The images come with scikit-image (the demo extra); nothing is downloaded.
    """
