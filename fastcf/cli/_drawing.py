"""Boxes and points over images. Pillow draws them, so no extra is needed."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastcf.io import replacing, stretch_to_range

FOUND_COLOUR = "#ffb000"
GIVEN_COLOUR = "#00d0ff"


def as_picture(pixels: np.ndarray) -> Image.Image:
    """An RGB copy. Sensors seldom fill 16 bits, so deeper pixels are stretched to their own range."""
    if pixels.dtype != np.uint8:
        pixels = np.rint(255 * stretch_to_range(pixels)).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def draw_boxes(
    picture: Image.Image, boxes: np.ndarray, scores: np.ndarray | None = None, colour: str = FOUND_COLOUR
) -> None:
    pen = ImageDraw.Draw(picture)
    stroke = _line_width(picture)
    font = ImageFont.load_default(7 + 3 * stroke)
    for index in reversed(range(len(boxes))):  # the best goes on top
        x0, y0, x1, y1 = boxes[index].round().tolist()
        pen.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=colour, width=stroke)
        if scores is not None:
            text = f"{scores[index]:.2f}"
            _, _, width, height = font.getbbox(text)
            top = max(y0 - height - 2, 0)
            pen.rectangle((x0, top, x0 + width + 3, top + height + 2), fill=colour)
            pen.text((x0 + 2, top), text, "black", font)


def draw_points(picture: Image.Image, points: Iterable[np.ndarray]) -> None:
    pen = ImageDraw.Draw(picture)
    radius = _line_width(picture) + 1
    for x, y in points:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=GIVEN_COLOUR, outline="black")


def picture_format(path: Path) -> str:
    """Pillow's name for the format that the extension asks for."""
    name = Image.registered_extensions().get(path.suffix.lower())
    if name is None or name not in Image.SAVE:
        raise ValueError(f"{path}: the name must end in a picture's extension, such as .png or .jpg")
    return name


def save_picture(picture: Image.Image, path: Path) -> None:
    with replacing(path) as file:
        picture.save(file, picture_format(path), quality=80, compress_level=1)


def _line_width(picture: Image.Image) -> int:
    return 1 + max(picture.size) // 380
