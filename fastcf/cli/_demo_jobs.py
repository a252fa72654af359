"""The demo's two jobs, and its picture."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from fastcf.cli._drawing import FOUND_COLOUR, GIVEN_COLOUR, as_picture, draw_boxes
from fastcf.cli._messages import counted, note
from fastcf.models import Detections, Detector

_COIN = np.array([[131.0, 34, 179, 78]])
_FACES = 100
_HEIGHT = 390
_MARGIN = 14
_CAPTION = 30  # its height
_BACKDROP_COLOUR = "#16181d"


def run_jobs() -> Image.Image:
    """Train, detect and report; return the picture."""
    note("The first run compiles the training kernels, which can take a minute. Later runs reuse them.")
    background = [data.camera(), data.coffee(), data.chelsea(), data.rocket()]
    return _side_by_side([_coins(background), _face(background)])


def _coins(background: list[np.ndarray]) -> Image.Image:
    click.echo("\nCoins: learn from one box, then search the same image, which shows 24")
    image = data.coins()
    found = _train_and_detect([image], [_COIN], background, image)
    picture = _marked(image, found)
    draw_boxes(picture, _COIN * _HEIGHT / len(image), colour=GIVEN_COLOUR)
    return _captioned(picture, "Trained on the blue box", f"{counted(len(found), 'coin')} found")


def _face(background: list[np.ndarray]) -> Image.Image:
    click.echo(f"\nFaces: learn from {_FACES} thumbnails of 25x25 pixels, then search a portrait")
    faces = data.lfw_subset()[:_FACES]
    image = data.astronaut()
    found = _train_and_detect(list(faces), [np.array([0, 0, 25, 25])] * _FACES, background, image)
    picture = _marked(image, found)
    strip = as_picture((np.hstack(faces[:12]) * 255).astype(np.uint8))
    strip = strip.resize((picture.width, picture.width // 12), Image.Resampling.BICUBIC)
    draw_boxes(strip, np.array([[0, 0, *strip.size]]), colour=GIVEN_COLOUR)
    picture.paste(strip, (0, _HEIGHT - strip.height))
    return _captioned(picture, f"Trained on {_FACES} thumbnails", f"{counted(len(found), 'face')} found")


def _train_and_detect(
    images: list[np.ndarray], boxes: list[np.ndarray], background: list[np.ndarray], scene: np.ndarray
) -> Detections:
    with _timed("train"):
        detector = Detector().fit(images, boxes, background)
    with _timed("detect"):
        found = detector.detect(scene)
    click.echo(f"  found   {counted(len(found), 'box', 'boxes')} scoring 0.5 or more")
    if found:
        click.echo(f"  best    {found.boxes[0].round().astype(int).tolist()}, score {found.scores[0]:.2f}")
    return found


@contextmanager
def _timed(step: str) -> Iterator[None]:
    start = perf_counter()
    yield
    click.echo(f"  {step:<8}{1000 * (perf_counter() - start):,.0f} ms")


def _marked(image: np.ndarray, found: Detections) -> Image.Image:
    scale = _HEIGHT / len(image)
    picture = as_picture(image).resize((round(image.shape[1] * scale), _HEIGHT), Image.Resampling.LANCZOS)
    draw_boxes(picture, found.boxes * scale, found.scores)
    return picture


def _captioned(picture: Image.Image, given: str, found: str) -> Image.Image:
    panel = Image.new("RGB", (picture.width, _HEIGHT + _CAPTION), _BACKDROP_COLOUR)
    panel.paste(picture, (0, _CAPTION))
    pen = ImageDraw.Draw(panel)
    font = ImageFont.load_default(18)
    pen.text((0, 0), given, GIVEN_COLOUR, font)
    pen.text((panel.width - font.getlength(found), 0), found, FOUND_COLOUR, font)
    return panel


def _side_by_side(panels: Sequence[Image.Image]) -> Image.Image:
    lefts = np.cumsum([_MARGIN, *(panel.width + _MARGIN for panel in panels)]).tolist()
    sheet = Image.new("RGB", (lefts[-1], panels[0].height + 2 * _MARGIN), _BACKDROP_COLOUR)
    for left, panel in zip(lefts, panels, strict=False):
        sheet.paste(panel, (left, _MARGIN))
    return sheet
