"""``fastcf evaluate``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
from PIL import Image

import fastcf
from fastcf._dependencies import require
from fastcf._runtime import map_with_progress, progress
from fastcf.cli._classes import classes_in, landmark_classes, require_shared_class
from fastcf.cli._console import Failures, note, print_report, print_table
from fastcf.cli._drawing import FOUND_COLOUR, as_picture, draw_box, draw_points, save_picture, with_legend
from fastcf.cli._finders import Found, find_in_each, finder_for
from fastcf.cli._frames import Frame
from fastcf.cli._inputs import HELD_OUT_SPLITS, chosen, files_behind, load_kind, read_dataset
from fastcf.cli._outputs import check_apart, copy_name, guard_outputs
from fastcf.io import Dataset, read_image, replacing
from fastcf.metrics import Evaluation, ImageResult, evaluate_detector, evaluate_localizer
from fastcf.models import Detector

_PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
_CLASS_COLUMNS = ("boxes", "found", "ap50", "ap75", "precision", "recall", "count_error", "best_threshold")
_HIT_COLOUR, _MISS_COLOUR, _FALSE_COLOUR = "#00e0a0", "#ffe000", "#ff50c8"  # distinct to the colour-blind too


def run(model_path: Path, annotations: Path, plot: Path | None, draw: Path | None, **options: Any) -> None:
    if plot:
        require("matplotlib")
        if plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise click.UsageError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}")
    model = load_kind(model_path, "Detector", "LandmarkLocalizer")
    dataset = read_dataset(annotations, options, HELD_OUT_SPLITS)
    if not any(map(len, dataset.boxes)):
        raise ValueError(f"{annotations} has no boxes to measure against")
    if draw:
        check_apart(draw, [draw], dataset.images, ())
    inputs = [model_path, options["detector"], *files_behind(annotations, dataset)]
    guard_outputs([plot], inputs, options["force"], folder=draw)

    failures = Failures()
    evaluation = _evaluate(model, dataset, failures, options)
    copies = _ranked_copies(evaluation, dataset, draw) if draw else []  # their names are known only now
    outputs = guard_outputs([plot, *copies], inputs, options["force"], folder=draw)
    report: dict[str, Any] = evaluation.report | {"failed_photos": failures.count}
    by_class = None if options["as_json"] else report.pop("classes", None)
    print_report(report, options["as_json"])
    if by_class:
        click.echo()
        print_table(by_class, _CLASS_COLUMNS)
    with outputs:
        if draw:
            draw.mkdir(parents=True, exist_ok=True)
            _draw_ranking(evaluation, dataset, copies)
        if plot:
            _save_plot(evaluation, plot)
    failures.finish(len(dataset))


def _evaluate(model: Any, dataset: Dataset, failures: Failures, options: dict[str, Any]) -> Evaluation:
    is_detector = isinstance(model, Detector)
    finder = finder_for(model, dataset, options | {"threshold": 0} if is_detector else options)
    annotated = classes_in(dataset) if is_detector else landmark_classes(dataset, options["labels"])
    require_shared_class(finder.classes, annotated)

    def found() -> Iterator[Found | None]:
        """A generator, so that the metrics check their other arguments first."""
        results = progress(find_in_each(finder, map(Frame, dataset.images), failures), len(dataset), "evaluating")
        if not (by_index := {result.position: result.found for result in results}):
            failures.finish(len(dataset))
        yield from map(by_index.get, range(len(dataset)))

    if not is_detector:
        of_class = (each and each[np.isin(each.labels, annotated)] for each in found())
        settings = chosen(options, ["tolerance", "between", "iou"])
        return evaluate_localizer(of_class, dataset, point_names=model.point_names, **settings)
    if unknown := [name for name in annotated if name not in finder.classes]:
        note(f"Left out, since the model was not trained on them: {', '.join(unknown)}.")
    return evaluate_detector(found(), dataset, classes=finder.classes, **chosen(options, ["iou", "threshold"]))


def _save_plot(evaluation: Evaluation, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    report, curves, _ = evaluation
    if "classes" in report:
        labelled = {f"{name}: AP {curve.average_precision:.3f}": curve for name, curve in curves.items()}
        fastcf.plot.precision_recall(labelled, ax=figure.subplots())
    else:
        labels = f"Error / {report['scale']}", "Fraction of points"
        fastcf.plot.curves({"": curves["points"]}, *labels, ax=figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _ranked_copies(evaluation: Evaluation, dataset: Dataset, folder: Path) -> list[Path]:
    digits = max(4, len(str(len(evaluation.images))))
    names = (copy_name(dataset.images[result.image].name) for result in evaluation.images)
    return [folder / f"{rank:0{digits}d}_{name}" for rank, name in enumerate(names, 1)]


def _draw_ranking(evaluation: Evaluation, dataset: Dataset, copies: list[Path]) -> None:
    has_classes = len(evaluation.report.get("classes", ())) > 1

    def draw(rank: int) -> None:
        save_picture(_picture(evaluation.images[rank], dataset, has_classes), copies[rank])

    list(map_with_progress(draw, range(len(copies)), "drawing"))


def _picture(result: ImageResult, dataset: Dataset, has_classes: bool) -> Image.Image:
    index, found, hits, false, missed, _ = result
    picture = as_picture(read_image(dataset.images[index]))
    if found.points is not None and dataset.points is not None:
        points = dataset.points[sum(map(len, dataset.boxes[:index])) :][: len(dataset.boxes[index])].reshape(-1, 2)
        draw_points(picture, points[np.isfinite(points).all(axis=1)])
        draw_points(picture, found.points[hits].reshape(-1, 2), FOUND_COLOUR)
    for row in hits:
        draw_box(picture, found.boxes[row], _HIT_COLOUR)
    for row in missed:  # mistakes go on top
        caption = dataset.labels[index][row] if has_classes else ""
        draw_box(picture, dataset.boxes[index][row], _MISS_COLOUR, caption, if_fits=True)
    for row in false:
        caption = f"{found.labels[row] if has_classes else ''} {found.scores[row]:.2f}".strip()
        draw_box(picture, found.boxes[row], _FALSE_COLOUR, caption, if_fits=True)
    legend = {f"{len(hits)} found": _HIT_COLOUR, f"{len(missed)} missed": _MISS_COLOUR}
    return with_legend(picture, legend | {f"{len(false)} false": _FALSE_COLOUR})
