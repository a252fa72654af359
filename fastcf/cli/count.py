"""``fastcf count``."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import fastcf
from fastcf.cli._console import noting_compilation
from fastcf.cli._drawing import GIVEN_COLOUR, draw_box, marked, picture_format, save_picture
from fastcf.cli._finders import Found, Result, detecting
from fastcf.cli._frames import Frame
from fastcf.cli._outputs import guard_outputs
from fastcf.cli._results import as_csv, write_text
from fastcf.geometry import as_boxes, check_inside, match_boxes

_SAME_OBJECT_IOU = 0.3  # examples are drawn by eye, so a detection of one may overlap it loosely


def run(image: Path, output: Path | None, draw: Path | None, save: Path | None, **options: Any) -> None:
    if output and output.suffix.lower() != ".csv":
        raise ValueError(f"{output}: the boxes are written as .csv; for a picture, use --draw")
    if draw:
        picture_format(draw)
    outputs = guard_outputs([output, draw], [image], options["force"], model=save)
    frame = Frame(image)
    pixels = frame.read()
    examples = as_boxes(options["boxes"], "--box")
    check_inside(examples, pixels.shape, str(image))
    with noting_compilation():
        detector = fastcf.Detector(partial=True, rotations=options["rotations"]).fit([pixels], [examples])
    finder = detecting(detector, options)
    found = _with_examples(finder.find(frame, pixels), examples, finder.classes[0])

    click.echo(len(found.boxes))
    with outputs:
        if output:
            write_text(as_csv([Result(0, frame, pixels, found)], finder, False, output), output)
        if draw:
            picture = marked(pixels, found, finder.classes)
            for example in examples:
                draw_box(picture, example, GIVEN_COLOUR)
            save_picture(picture, draw)
        if save:
            fastcf.save(detector, save)


def _with_examples(found: Found, examples: np.ndarray, label: str) -> Found:
    """Put first, with a score of 1, the examples that the detector did not find."""
    missed = examples[~match_boxes(examples, found.boxes, _SAME_OBJECT_IOU)]
    certain = Found(missed, np.full(len(missed), label), np.ones(len(missed)), np.zeros(len(missed)))
    fields = {name: values for name, values in vars(found).items() if values is not None}
    return Found(**{name: np.concatenate([getattr(certain, name), values]) for name, values in fields.items()})
