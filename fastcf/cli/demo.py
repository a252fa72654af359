"""``fastcf demo``."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastcf._dependencies import require
from fastcf.cli._console import counted, noting_compilation
from fastcf.cli._drawing import FOUND_COLOUR, GIVEN_COLOUR, as_picture, draw_box, picture_format, save_picture
from fastcf.cli._outputs import guard_outputs
from fastcf.metrics import box_iou
from fastcf.models import Detector, Tracker

_COIN = np.array([131.0, 34, 179, 78])
_FACES = 100
_FRAMES = 81
_HEIGHT = 390
_MARGIN = 14
_CAPTION = 30  # its height
_BACKDROP_COLOUR = "#16181d"
_Panel = tuple[Image.Image, str, str]  # with captions for what was given and what was found


def run(output: Path, force: bool) -> None:
    data = require("skimage").data
    picture_format(output)
    outputs = guard_outputs([output], [], force)
    background = [data.camera(), data.coffee(), data.chelsea(), data.rocket()]
    with noting_compilation():
        face = _face(data.lfw_subset()[:_FACES], data.astronaut(), background)
        panels = [face, _coins(data.coins(), background), _cat(data.chelsea(), data.rocket())]
    with outputs:
        save_picture(_side_by_side(panels), output)
    click.echo(f"\nWrote {output}")


def _face(faces: np.ndarray, image: np.ndarray, background: list[np.ndarray]) -> _Panel:
    click.echo(f"Detection: learn from {_FACES} faces of 25x25 pixels, then search a portrait")
    picture, count = _detected(list(faces), np.array([0, 0, 25, 25]), background, image)
    return picture, f"Trained on {_FACES} thumbnails", f"{counted(count, 'face')} found"


def _coins(image: np.ndarray, background: list[np.ndarray]) -> _Panel:
    click.echo("\nCounting: learn from one box, then search the same image, which shows 24")
    picture, count = _detected([image], _COIN, background, image)
    draw_box(picture, _COIN * _HEIGHT / len(image), GIVEN_COLOUR)
    return picture, "Counting from the blue box", f"{counted(count, 'coin')} found"


def _cat(portrait: np.ndarray, backdrop: np.ndarray) -> _Panel:
    click.echo(f"\nTracking: follow a cat that moves and grows over {_FRAMES} made-up frames")
    scene = Image.fromarray(backdrop).resize((520, _HEIGHT))
    cat = Image.fromarray(portrait[40:290, 110:380])
    times = np.linspace(0, 1, _FRAMES)[:, None]
    centres = np.hstack([70 + 370 * times, 210 + 120 * np.cos(5 * times)])
    half_sides = 30 + 28 * times
    truth = np.rint(np.hstack([centres - half_sides, centres + half_sides])).astype(int)
    frames = []
    for x0, y0, x1, y1 in truth.tolist():
        picture = scene.copy()
        picture.paste(cat.resize((x1 - x0, y1 - y0)), (x0, y0))
        frames.append(np.asarray(picture))
    with _timed("init"):
        tracker = Tracker().init(frames[0], truth[0])
    with _timed("track"):
        boxes = np.array([tracker.update(frame).box for frame in frames[1:]])
    click.echo(f"  overlap {box_iou(boxes, truth[1:]).diagonal().min():.2f} with the true box, at worst")
    for box in boxes[9::10]:
        draw_box(picture, box, FOUND_COLOUR)
    draw_box(picture, truth[0], GIVEN_COLOUR)
    return picture, "Tracking from the blue box", "every tenth frame"


def _detected(images: list, box: np.ndarray, background: list, scene: np.ndarray) -> tuple[Image.Image, int]:
    """Learn from this box of each image; return the marked scene, and the number of objects in it."""
    with _timed("train"):
        detector = Detector().fit(images, [box] * len(images), background)
    with _timed("detect"):
        found = detector.detect(scene)
    click.echo(f"  found   {counted(len(found), 'box', 'boxes')} scoring 0.5 or more")
    if found:
        click.echo(f"  best    {found.boxes[0].round().astype(int).tolist()}, score {found.scores[0]:.2f}")
    scale = _HEIGHT / len(scene)
    picture = as_picture(scene).resize((round(scene.shape[1] * scale), _HEIGHT), Image.Resampling.LANCZOS)
    for each, score in zip(found.boxes, found.scores, strict=True):
        draw_box(picture, each * scale, FOUND_COLOUR, f"{score:.2f}")
    return picture, len(found)


@contextmanager
def _timed(step: str) -> Iterator[None]:
    start = perf_counter()
    yield
    click.echo(f"  {step:<8}{1000 * (perf_counter() - start):,.0f} ms")


def _side_by_side(panels: Sequence[_Panel]) -> Image.Image:
    lefts = np.cumsum([_MARGIN, *(picture.width + _MARGIN for picture, _, _ in panels)]).tolist()
    sheet = Image.new("RGB", (lefts[-1], _HEIGHT + _CAPTION + 2 * _MARGIN), _BACKDROP_COLOUR)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for left, (picture, given, found) in zip(lefts, panels, strict=False):
        sheet.paste(picture, (left, _MARGIN + _CAPTION))
        pen.text((left, _MARGIN), given, GIVEN_COLOUR, font)
        pen.text((left + picture.width - font.getlength(found), _MARGIN), found, FOUND_COLOUR, font)
    return sheet
