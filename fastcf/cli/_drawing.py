"""Boxes and points over images. Pillow draws them, so no extra is needed."""

import io
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastcf.cli._finders import Found
from fastcf.io import replacing, stretch_to_range

FOUND_COLOUR = "#ffb000"
GIVEN_COLOUR = "#00d0ff"
_GOLDEN_ANGLE = 137.5  # hues this far apart stay distinct, however many there are
_FIRST_HUE = 41  # that of FOUND_COLOUR
_font = cache(ImageFont.load_default)


def as_picture(pixels: np.ndarray) -> Image.Image:
    """An RGB copy. Sensors seldom fill 16 bits, so deeper pixels are stretched to their own range."""
    if pixels.dtype != np.uint8:
        pixels = np.rint(255 * stretch_to_range(pixels)).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def marked(pixels: np.ndarray, found: Found, classes: Sequence[str]) -> Image.Image:
    """Each class has its colour, and is named if there are several. Its best box has a caption however small."""
    picture = as_picture(pixels)
    _, best_of_class = np.unique(found.labels, return_index=True)
    for index in reversed(range(len(found.boxes))):  # the best goes on top
        one = found[index]
        words = [str(one.labels)] if len(classes) > 1 else []
        if one.scores is not None:
            words.append(f"{one.scores:.2f}")
        if one.angles is not None:
            words.append(f"{round(float(one.angles))}°")
        colour = _class_colour(classes.index(str(one.labels)))
        draw_box(picture, one.boxes, colour, " ".join(words), if_fits=index not in best_of_class)
    if found.points is not None:
        draw_points(picture, found.points.reshape(-1, 2))
    return picture


def draw_box(picture: Image.Image, box: np.ndarray, colour: str, caption: str = "", if_fits: bool = False) -> None:
    """`if_fits` leaves out a caption much wider than its box, which would hide a crowd of small objects."""
    pen = ImageDraw.Draw(picture)
    stroke = _line_width(picture)
    x0, y0, x1, y1 = box.round().tolist()
    pen.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=colour, width=stroke)
    font = _font(8 + 2 * stroke)
    if caption and not (if_fits and font.getlength(caption) > 1.5 * (x1 - x0)):
        _, _, width, height = font.getbbox(caption)
        left = max(min(x0, picture.width - width - 4), 0)
        top = max(y0 - height - 2, 0)
        pen.rectangle((left, top, left + width + 3, top + height + 2), fill=colour)
        pen.text((left + 2, top), caption, "black", font)


def draw_points(picture: Image.Image, points: Iterable[np.ndarray], colour: str = GIVEN_COLOUR) -> None:
    pen = ImageDraw.Draw(picture)
    radius = _line_width(picture) + 1
    for x, y in points:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour, outline="black")


def with_legend(picture: Image.Image, colours: Mapping[str, str]) -> Image.Image:
    """A copy with a strip below it, which has each text in its colour."""
    size = 10 + 3 * _line_width(picture)
    font = _font(size)
    lefts = np.cumsum([size / 2, *(font.getlength(text) + size for text in colours)])
    sheet = Image.new("RGB", (max(picture.width, round(lefts[-1])), picture.height + 2 * size))
    sheet.paste(picture)
    for left, (text, colour) in zip(lefts, colours.items(), strict=False):
        ImageDraw.Draw(sheet).text((left, picture.height + size / 3), text, colour, font)
    return sheet


def picture_format(path: Path) -> str:
    """Pillow's name for the format that the extension asks for."""
    name = Image.registered_extensions().get(path.suffix.lower())
    if name is None or name not in Image.SAVE:
        raise ValueError(f"{path}: the name must end in a picture's extension, such as .png or .jpg")
    return name


def save_picture(picture: Image.Image, path: Path) -> None:
    encoded = io.BytesIO()  # given a file, Pillow overlooks a write that the disk cuts short
    picture.save(encoded, picture_format(path), quality=80, compress_level=1)
    with replacing(path) as file:
        file.write(encoded.getbuffer())


def _class_colour(index: int) -> str:
    """Light enough for black text."""
    return f"hsl({(_FIRST_HUE + index * _GOLDEN_ANGLE) % 360},100%,65%)" if index else FOUND_COLOUR


def _line_width(picture: Image.Image) -> int:
    return 1 + max(picture.size) // 380
