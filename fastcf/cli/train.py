"""``fastcf train``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastcf
from fastcf.cli._inputs import TRAINING_SPLITS, files_behind, images_in, load_kind, note_split, read_one_class
from fastcf.cli._messages import counted, note
from fastcf.cli._options import PATH, annotation_options, chosen, refuse_options
from fastcf.cli._outputs import check_outputs

if TYPE_CHECKING:
    from fastcf import Dataset, Detector, LandmarkLocalizer

_SHARED_SETTINGS = ("method", "reg")
_DETECTOR_SETTINGS = ("shape", "cell_size", "mirror", "seed")
_LANDMARK_SETTINGS = ("size", "span", "sigma")


@click.command()
@click.argument("annotations", type=PATH)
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
@click.option("--mirror/--no-mirror", default=True, help="Detector: also learn from mirrored images.")
@click.option("--seed", type=int, default=0, help="Detector: for sampling.")
@click.option("--size", type=int, help="Landmarks: the crop's side, in pixels.")
@click.option("--span", type=float, help="Landmarks: the crop's side, in boxes.")
@click.option("--sigma", type=float, help="Landmarks: the desired peak's width, in pixels of the crop.")
@click.option("--predict-only", is_flag=True, help="Leave out of the file what only further training needs.")
def train(annotations: Path, output: Path, landmarks: bool, background: Path | None, **options: Any) -> None:
    """Train a detector or a landmark localiser.

    ANNOTATIONS is a file or folder in the COCO, Pascal VOC, YOLO, LabelMe, CVAT, imglab or CSV format.
    """
    if landmarks:
        refuse_options(["background", *_DETECTOR_SETTINGS], "is for detectors, not --landmarks")
    else:
        refuse_options(_LANDMARK_SETTINGS, "needs --landmarks")
    dataset = read_one_class(annotations, options, TRAINING_SPLITS)
    if not (boxes := sum(map(len, dataset.boxes))):
        raise ValueError(f"{annotations} has no boxes to learn from")
    if landmarks and dataset.points is None:
        raise ValueError(f"{annotations} has no points; in a CSV file they are columns NAME_x and NAME_y")
    background_images = images_in([background]) if background and background.is_dir() else []
    check_outputs([output], [*files_behind(annotations, dataset), background, *background_images])
    source = background_images or None
    if background and not background_images:
        source = load_kind(background, "StationaryStats")

    note_split(dataset)
    note(f"Training on {counted(boxes, 'box', 'boxes')} in {counted(len(dataset), 'image')}. A first run compiles.")
    model = _localizer(dataset, options) if landmarks else _detector(dataset, source, options)
    fastcf.save(model, output, predict_only=options["predict_only"])
    click.echo(f"Wrote {output}")


def _detector(dataset: "Dataset", background: Any, options: dict[str, Any]) -> "Detector":
    detector = fastcf.Detector(**chosen(options, _SHARED_SETTINGS + _DETECTOR_SETTINGS))
    return detector.fit(dataset.images, dataset.boxes, background, dataset.ignore)


def _localizer(dataset: "Dataset", options: dict[str, Any]) -> "LandmarkLocalizer":
    assert dataset.points is not None
    settings = chosen(options, _SHARED_SETTINGS + _LANDMARK_SETTINGS)
    localizer = fastcf.LandmarkLocalizer(point_names=dataset.point_names, **settings)
    return localizer.fit(dataset.images, dataset.points, dataset.boxes)
