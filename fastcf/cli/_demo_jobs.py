"""The demo's three jobs, and its picture."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

import click
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from fastcf.cli._drawing import FOUND_COLOUR, GIVEN_COLOUR, as_picture, draw_boxes
from fastcf.cli._messages import counted, noting_compilation
from fastcf.metrics import box_iou
from fastcf.models import Detections, Detector, Tracker

_COIN = np.array([[131.0, 34, 179, 78]])
_FACES = 100
_FRAMES = 81
_HEIGHT = 390
_MARGIN = 14
_CAPTION = 30  # its height
_BACKDROP_COLOUR = "#16181d"


def run_jobs() -> Image.Image:
    """Detect, count and track, and report; return the picture."""
    background = [data.camera(), data.coffee(), data.chelsea(), data.rocket()]
    with noting_compilation():
        return _side_by_side([_face(background), _coins(background), _cat()])


def _coins(background: list[np.ndarray]) -> Image.Image:
    click.echo("\nCounting: learn from one box, then search the same image, which shows 24")
    image = data.coins()
    found = _train_and_detect([image], [_COIN], background, image)
    picture = _marked(image, found)
    draw_boxes(picture, _COIN * _HEIGHT / len(image), colour=GIVEN_COLOUR)
    return _captioned(picture, "Counting from the blue box", f"{counted(len(found), 'coin')} found")


def _face(background: list[np.ndarray]) -> Image.Image:
    click.echo(f"Detection: learn from {_FACES} faces of 25x25 pixels, then search a portrait")
    faces = data.lfw_subset()[:_FACES]
    image = data.astronaut()
    found = _train_and_detect(list(faces), [np.array([0, 0, 25, 25])] * _FACES, background, image)
    return _captioned(_marked(image, found), f"Trained on {_FACES} thumbnails", f"{counted(len(found), 'face')} found")


def _cat() -> Image.Image:
    click.echo(f"\nTracking: follow a cat that moves and grows over {_FRAMES} made-up frames")
    scene = Image.fromarray(data.rocket()).resize((520, _HEIGHT))
    cat = Image.fromarray(data.chelsea()[40:290, 110:380])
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
    draw_boxes(picture, boxes[::-10])
    draw_boxes(picture, truth[:1], colour=GIVEN_COLOUR)
    return _captioned(picture, "Tracking from the blue box", "every tenth frame")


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
