"""``fastcf evaluate``."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fastcf._dependencies import require
from fastcf.cli._inputs import HELD_OUT_SPLITS, files_behind, load_kind, note_split, read_one_class
from fastcf.cli._messages import Failures
from fastcf.cli._options import (
    PATH,
    POSITIVE,
    SCAN_SETTINGS,
    annotation_options,
    chosen,
    refuse_options,
    scan_options,
)
from fastcf.cli._outputs import check_outputs
from fastcf.cli._report import json_option, print_report

_PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


@click.command()
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("annotations", type=PATH)
@annotation_options
@json_option
@click.option("--plot", type=PATH, help="Draw the curve in this file (needs the plot extra).")
@click.option("--iou", type=click.FloatRange(0, 1, min_open=True), default=0.5, help="Overlap that makes a match.")
@scan_options
@click.option("--tolerance", type=POSITIVE, default=0.1, help="Landmarks: largest error, as a fraction of the scale.")
@click.option(
    "--between",
    type=(str, str),
    metavar="POINT POINT",
    help="Landmarks: the scale is their distance.  [default: left_eye and right_eye, else the box's side]",
)
def evaluate(model_path: Path, annotations: Path, as_json: bool, plot: Path | None, **options: Any) -> None:
    """Measure a model against annotations.

    A detector gets COCO's average precision at one overlap. A landmark model runs on the annotated boxes, and gets
    the fraction of points that fall within the tolerance.
    """
    from fastcf.cli._scoring import score_detector, score_landmarks

    if plot:
        require("matplotlib")
        if plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise click.UsageError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}")
    model = load_kind(model_path, "Detector", "LandmarkLocalizer")
    failures = Failures()
    dataset = read_one_class(annotations, options, HELD_OUT_SPLITS)
    if not any(map(len, dataset.boxes)):
        raise ValueError(f"{annotations} has no boxes to measure against")
    check_outputs([plot], [model_path, *files_behind(annotations, dataset)])
    note_split(dataset)
    if type(model).__name__ == "Detector":
        refuse_options(["tolerance", "between"], "is for landmark models")
        report, draw = score_detector(model, dataset, failures, options["iou"], chosen(options, SCAN_SETTINGS))
    else:
        refuse_options(["iou", *SCAN_SETTINGS], "is for detectors")
        report, draw = score_landmarks(model, dataset, failures, options["tolerance"], options["between"])
    print_report(report | {"failed_photos": len(failures.messages)}, as_json)
    if plot:
        _save_plot(draw, plot)
    failures.finish(len(dataset))


def _save_plot(draw: Callable[[Any], object], path: Path) -> None:
    from matplotlib.figure import Figure

    from fastcf.io import replacing

    figure = Figure(layout="constrained")
    draw(figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
