"""``fastcf train``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastcf
from fastcf.cli._inputs import (
    TRAINING_SPLITS,
    files_behind,
    images_in,
    landmark_classes,
    load_kind,
    note_split,
    read_dataset,
)
from fastcf.cli._messages import counted, note, noting_compilation
from fastcf.cli._options import PATH, annotation_options, chosen, refuse_options
from fastcf.cli._outputs import check_outputs
from fastcf.cli._report import print_table

if TYPE_CHECKING:
    from fastcf import Dataset, Detector, LandmarkLocalizer

_SHARED_SETTINGS = ("method", "reg", "refine", "seed")
_DETECTOR_SETTINGS = ("shape", "cell_size", "mirror", "partial", "rotations")
_LANDMARK_SETTINGS = ("size", "span", "sigma")
_IF_BETTER = "[default: if held-out results gain]"
_REPORT_COLUMNS = {"boxes": "boxes", "precision": "precision", "recall": "recall", "average_precision": "AP 0.5"}


@click.command()
@click.argument("annotations", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, help="Model file to write, such as model.npz.")
@annotation_options
@click.option("--landmarks", is_flag=True, help="Learn the annotations' points, in place of a detector.")
@click.option(
    "--method",
    metavar="NAME",
    help="Detector: mined (the default), toeplitz, circulant, circulant-crop or mccf. "
    "Landmarks: mccf (the default), paper, mosse or asef.",
)
@click.option("--reg", type=float, help="Regularisation.  [default: 0.01; 0.1 for landmarks]")
@click.option("--background", type=PATH, help="Detector: a folder of images without the object, or a statistics file.")
@click.option("--shape", type=(int, int), metavar="ROWS COLUMNS", help="Detector: the template, in cells.")
@click.option("--cell-size", type=int, help="Detector: pixels per cell.  [default: that of the statistics, else 5]")
@click.option("--mirror/--no-mirror", default=None, help=f"Detector: also learn from mirrored images.  {_IF_BETTER}")
@click.option("--refine/--no-refine", default=None, help=f"Add the later stages.  {_IF_BETTER}")
@click.option(
    "--partial/--no-partial",
    default=None,
    help="Detector: some objects are not labelled.  [default: if at most three images have boxes]",
)
@click.option("--rotations", type=int, default=1, help="Detector: angles to search, from examples of one pose.")
@click.option("--seed", type=int, default=0, help="For sampling.")
@click.option("--size", type=int, help="Landmarks: the crop's side, in pixels.")
@click.option("--span", type=float, help="Landmarks: the crop's side, in boxes.")
@click.option("--sigma", type=float, help="Landmarks: the desired peak's width, in pixels of the crop.")
@click.option("--predict-only", is_flag=True, help="Leave out of the file what only further training needs.")
def train(
    annotations: tuple[Path, ...], output: Path, landmarks: bool, background: Path | None, **options: Any
) -> None:
    """Train a detector or a landmark localiser.

    ANNOTATIONS is a file or folder in the COCO, Pascal VOC, YOLO, LabelMe, CVAT, imglab or CSV format.
    A detector learns all their classes, and can learn from several sets of annotations at once.
    """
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
    check_outputs([output], [*inputs, background, *background_images])
    source = background_images or None
    if background and not background_images:
        source = load_kind(background, "StationaryStats")

    for each in datasets:
        note_split(each)
    note(f"Training on {counted(boxes, 'box', 'boxes')} in {counted(len(dataset), 'image')}.")
    with noting_compilation():
        model = _localizer(dataset, options) if landmarks else _detector(dataset, source, options)
    fastcf.save(model, output, predict_only=options["predict_only"])
    if isinstance(model, fastcf.Detector):
        _print_held_out(model.report_)
    click.echo(f"Wrote {output}")


def _joined(datasets: Sequence["Dataset"]) -> "Dataset":
    """The images and boxes of them all. An image file that two of them list keeps its first labels."""
    if len(datasets) == 1:
        return datasets[0]
    rows: dict[Path, tuple[Any, ...]] = {}
    for dataset in datasets:
        for row in zip(dataset.images, dataset.boxes, dataset.ignore, dataset.labels, strict=True):
            rows.setdefault(row[0].resolve(), row)
    images, boxes, ignore, labels = map(list, zip(*rows.values(), strict=True))
    return fastcf.Dataset(images, boxes, ignore, labels)


def _print_held_out(report: dict[str, dict[str, Any]]) -> None:
    unmeasured = [name for name, figures in report.items() if figures["average_precision"] is None]
    if len(unmeasured) < len(report):
        click.echo("On images held out from training:")
        print_table(report, _REPORT_COLUMNS)
        click.echo("Precision is the fraction of found boxes that are right; recall is the fraction of objects found.")
    if unmeasured:
        click.echo(f"No held-out results for {', '.join(unmeasured)}. Measure on other images with fastcf evaluate.")


def _detector(dataset: "Dataset", background: Any, options: dict[str, Any]) -> "Detector":
    detector = fastcf.Detector(**chosen(options, _SHARED_SETTINGS + _DETECTOR_SETTINGS))
    return detector.fit(dataset.images, dataset.boxes, background, dataset.ignore, dataset.labels)


def _localizer(dataset: "Dataset", options: dict[str, Any]) -> "LandmarkLocalizer":
    assert dataset.points is not None
    settings = chosen(options, _SHARED_SETTINGS + _LANDMARK_SETTINGS)
    localizer = fastcf.LandmarkLocalizer(point_names=dataset.point_names, **settings)
    return localizer.fit(dataset.images, dataset.points, dataset.boxes)
