"""``fastcf train``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import fastcf
from fastcf.cli._classes import landmark_classes
from fastcf.cli._console import counted, note, noting_compilation, print_table
from fastcf.cli._inputs import TRAINING_SPLITS, chosen, files_behind, images_in, load_kind, read_dataset, refuse_options
from fastcf.cli._outputs import guard_outputs
from fastcf.io import Dataset

_SHARED_SETTINGS = ("method", "reg", "refine", "seed")
_DETECTOR_SETTINGS = ("shape", "cell_size", "mirror", "partial", "rotations")
_LANDMARK_SETTINGS = ("size", "span", "sigma")


def run(annotations: tuple[Path, ...], output: Path, landmarks: bool, background: Path | None, **options: Any) -> None:
    if landmarks:
        refuse_options(["background", *_DETECTOR_SETTINGS], "is for detectors, not --landmarks")
        if len(annotations) > 1:
            raise click.UsageError("--landmarks takes one set of annotations")
    else:
        refuse_options(_LANDMARK_SETTINGS, "needs --landmarks")
    datasets = [read_dataset(path, options, TRAINING_SPLITS) for path in annotations]
    dataset = _joined(datasets)
    if not (boxes := sum(map(len, dataset.boxes))):
        raise ValueError(f"{annotations[0]} has no boxes to learn from")
    if landmarks:
        landmark_classes(dataset, options["labels"])
        if dataset.points is None:
            raise ValueError(f"{annotations[0]} has no points; in a CSV file they are columns NAME_x and NAME_y")
    background_images = images_in([background]) if background and background.is_dir() else []
    inputs = [file for path, each in zip(annotations, datasets, strict=True) for file in files_behind(path, each)]
    outputs = guard_outputs([], [*inputs, background, *background_images], options["force"], model=output)
    source = background_images or None
    if background and not background_images:
        source = load_kind(background, "StationaryStats")

    note(f"Training on {counted(boxes, 'box', 'boxes')} in {counted(len(dataset), 'image')}.")
    settings = chosen(options, _SHARED_SETTINGS + (_LANDMARK_SETTINGS if landmarks else _DETECTOR_SETTINGS))
    with noting_compilation():
        if landmarks:
            model: Any = fastcf.LandmarkLocalizer(point_names=dataset.point_names, **settings)
            model.fit(dataset.images, dataset.points, dataset.boxes)
        else:
            model = fastcf.Detector(**settings)
            model.fit(dataset.images, dataset.boxes, source, dataset.ignore, dataset.labels)
    with outputs:
        fastcf.save(model, output, predict_only=options["predict_only"])
    if not landmarks:
        _print_held_out(model.report_)
    click.echo(f"Wrote {output}")


def _joined(datasets: Sequence[Dataset]) -> Dataset:
    """The images and boxes of them all. An image file that two of them list keeps its first labels."""
    if len(datasets) == 1:
        return datasets[0]
    rows: dict[Path, tuple[Any, ...]] = {}
    for dataset in datasets:
        for row in zip(dataset.images, dataset.boxes, dataset.ignore, dataset.labels, strict=True):
            rows.setdefault(row[0].resolve(), row)
    images, boxes, ignore, labels = map(list, zip(*rows.values(), strict=True))
    return Dataset(images, boxes, ignore, labels)


def _print_held_out(report: dict[str, dict[str, Any]]) -> None:
    unmeasured = [name for name, figures in report.items() if figures["average_precision"] is None]
    if len(unmeasured) < len(report):
        click.echo("On images held out from training:")
        print_table(report, ["boxes", "precision", "recall", "average_precision"])
        click.echo("Precision is the fraction of found boxes that are right; recall is the fraction of objects found.")
    if unmeasured:
        click.echo(f"No held-out results for {', '.join(unmeasured)}. Measure on other images with fastcf evaluate.")
