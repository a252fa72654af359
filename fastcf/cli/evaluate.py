"""``fastcf evaluate``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fastcf._dependencies import require
from fastcf.cli._inputs import HELD_OUT_SPLITS, files_behind, load_kind, note_split, read_dataset
from fastcf.cli._messages import Failures
from fastcf.cli._options import (
    DETECTION_SETTINGS,
    PATH,
    POSITIVE,
    annotation_options,
    detection_options,
    refuse_options,
)
from fastcf.cli._outputs import check_outputs
from fastcf.cli._report import json_option, print_report, print_table

if TYPE_CHECKING:
    from fastcf import Dataset
    from fastcf.cli._detector_scores import Scored

_PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
_CLASS_COLUMNS = {
    "boxes": "boxes",
    "found": "found",
    "ap50": "AP 0.5",
    "ap75": "AP 0.75",
    "precision": "precision",
    "recall": "recall",
    "count_error": "count error",
    "best_threshold": "best threshold",
}


@click.command()
@click.argument("model_path", metavar="MODEL", type=PATH)
@click.argument("annotations", type=PATH)
@annotation_options
@json_option
@click.option("--plot", type=PATH, help="Draw the curve in this file (needs the plot extra).")
@click.option("--draw", type=PATH, metavar="FOLDER", help="Draw hits, misses and false boxes here, worst image first.")
@click.option("--iou", type=click.FloatRange(0, 1, min_open=True), default=0.5, help="Overlap that makes a match.")
@detection_options
@click.option("--tolerance", type=POSITIVE, default=0.1, help="Landmarks: largest error, as a fraction of the scale.")
@click.option(
    "--between",
    type=(str, str),
    metavar="POINT POINT",
    help="Landmarks: the scale is their distance.  [default: left_eye and right_eye, else the box's side]",
)
def evaluate(model_path: Path, annotations: Path, as_json: bool, plot: Path | None, **options: Any) -> None:
    """Measure a model against annotations.

    A detector gets, for each class, COCO's average precision, the error in its counts and the best threshold.
    A landmark model runs on the annotated boxes, or on those of --detector, and gets the fraction of points that
    fall within the tolerance.
    """
    from fastcf.cli._review import check_review_folder, draw_reviews

    if plot:
        require("matplotlib")
        if plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise click.UsageError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}")
    model = load_kind(model_path, "Detector", "LandmarkLocalizer")
    failures = Failures()
    dataset = read_dataset(annotations, options, HELD_OUT_SPLITS)
    if not any(map(len, dataset.boxes)):
        raise ValueError(f"{annotations} has no boxes to measure against")
    check_outputs([plot], [model_path, options["detector"], *files_behind(annotations, dataset)])
    if options["draw"]:
        check_review_folder(options["draw"], dataset.images)
    note_split(dataset)
    scored = _score(model, dataset, failures, options)
    _print(scored.report | {"failed_photos": len(failures.messages)}, as_json)
    if plot:
        _save_plot(scored.plot, plot)
    if options["draw"]:
        draw_reviews(scored.reviews, options["draw"])
    failures.finish(len(dataset))


def _score(model: Any, dataset: "Dataset", failures: Failures, options: dict[str, Any]) -> "Scored":
    from fastcf.cli._detector_scores import score_detector
    from fastcf.cli._finders import annotated, detecting, locating
    from fastcf.cli._landmark_scores import score_landmarks

    if type(model).__name__ == "Detector":
        refuse_options(["tolerance", "between", "detector"], "is for landmark models")
        finder = detecting(model, options | {"threshold": 0}, dataset)
        return score_detector(finder, dataset, failures, options["iou"], options["threshold"])
    boxes = annotated(dataset, options["labels"])
    if options["detector"]:
        detector = load_kind(options["detector"], "Detector")
        boxes = detecting(detector, options, dataset).only(boxes.classes)
    else:
        refuse_options(["iou", *DETECTION_SETTINGS], "needs a detector")
    return score_landmarks(locating(model, boxes), model.point_names is not None, dataset, failures, options)


def _print(report: dict[str, Any], as_json: bool) -> None:
    if as_json or "classes" not in report:
        print_report(report, as_json)
        return
    print_report({name: value for name, value in report.items() if name != "classes"}, as_json)
    click.echo()
    print_table(report["classes"], _CLASS_COLUMNS)


def _save_plot(draw: Callable[[Any], object], path: Path) -> None:
    from matplotlib.figure import Figure

    from fastcf.io import replacing

    figure = Figure(layout="constrained")
    draw(figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
