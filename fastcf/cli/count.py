"""``fastcf count``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import fastcf
from fastcf.cli._messages import noting_compilation
from fastcf.cli._options import PATH, BoxType, size_options, threshold_option
from fastcf.cli._outputs import check_holds_results, check_outputs

if TYPE_CHECKING:
    import numpy as np

    from fastcf.cli._finders import Found

_SAME_OBJECT_IOU = 0.3  # examples are drawn by eye, so a detection of one may overlap it loosely


@click.command()
@click.argument("image", type=PATH)
@click.option("--box", "boxes", type=BoxType(), multiple=True, required=True, help="An example. Give three or more.")
@click.option("-o", "--output", type=PATH, help="Also write the boxes to this CSV file.")
@click.option("--draw", type=PATH, metavar="PICTURE", help="Also write a marked copy, such as counted.png.")
@click.option("--save", type=PATH, metavar="MODEL", help="Also write the model, to predict in other images.")
@click.option("--rotations", type=int, default=1, help="Angles to search. The examples should share one pose.")
@threshold_option
@size_options
def count(image: Path, output: Path | None, draw: Path | None, save: Path | None, **options: Any) -> None:
    """Count the objects in IMAGE that look like the examples, and print the number.

    A box is its left, top, right and bottom edges, in pixels from the top left corner. The examples are counted too.
    """
    from fastcf.cli._drawing import GIVEN_COLOUR, draw_boxes, save_picture
    from fastcf.cli._finders import Result, detecting
    from fastcf.cli._frames import Frame
    from fastcf.cli._marked_copies import marked
    from fastcf.cli._results import as_csv, write_text
    from fastcf.geometry import as_boxes, check_inside

    _check_outputs(image, output, draw, save)
    frame = Frame(image)
    pixels = frame.read()
    examples = as_boxes(options["boxes"], "--box")
    check_inside(examples, pixels.shape, str(image))
    with noting_compilation():
        detector = fastcf.Detector(partial=True, rotations=options["rotations"]).fit([pixels], [examples])
    finder = detecting(detector, options)
    found = _with_examples(finder.find(frame, pixels), examples, finder.classes[0])

    click.echo(len(found.boxes))
    if output:
        write_text(as_csv([Result(0, frame, pixels, found)], finder, False, output), output)
    if draw:
        picture = marked(pixels, found, finder.classes)
        draw_boxes(picture, examples, colour=GIVEN_COLOUR)
        save_picture(picture, draw)
    if save:
        fastcf.save(detector, save)


def _check_outputs(image: Path, output: Path | None, draw: Path | None, save: Path | None) -> None:
    from fastcf.cli._drawing import check_only_drawings, picture_format

    if output and output.suffix.lower() != ".csv":
        raise ValueError(f"{output}: the boxes are written as .csv; for a picture, use --draw")
    check_outputs([output, draw, save], [image])
    check_holds_results(output)
    if draw:
        picture_format(draw)
        check_only_drawings([draw])


def _with_examples(found: "Found", examples: "np.ndarray", label: str) -> "Found":
    """Put first, with a score of 1, the examples that the detector did not find."""
    import numpy as np

    from fastcf.cli._finders import Found
    from fastcf.geometry import match_boxes

    missed = examples[~match_boxes(examples, found.boxes, _SAME_OBJECT_IOU)]
    certain = Found(missed, np.full(len(missed), label), np.ones(len(missed)), np.zeros(len(missed)))
    fields = {name: values for name, values in vars(found).items() if values is not None}
    return Found(**{name: np.concatenate([getattr(certain, name), values]) for name, values in fields.items()})
