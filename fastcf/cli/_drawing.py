"""Boxes and points over images. Pillow draws them, so no extra is needed."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, PngImagePlugin

from fastcf.io import replacing, stretch_to_range

FOUND_COLOUR = "#ffb000"
GIVEN_COLOUR = "#00d0ff"
_GOLDEN_ANGLE = 137.5  # hues this far apart stay distinct, however many there are
_FIRST_HUE = 41  # that of FOUND_COLOUR
_SIGNATURE = "Drawn by fastcf"  # in a picture's comment, so that a later run knows what it may replace


def as_picture(pixels: np.ndarray) -> Image.Image:
    """An RGB copy. Sensors seldom fill 16 bits, so deeper pixels are stretched to their own range."""
    if pixels.dtype != np.uint8:
        pixels = np.rint(255 * stretch_to_range(pixels)).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def draw_boxes(
    picture: Image.Image, boxes: np.ndarray, scores: np.ndarray | None = None, colour: str = FOUND_COLOUR
) -> None:
    for index in reversed(range(len(boxes))):  # the best goes on top
        draw_box(picture, boxes[index], colour, "" if scores is None else f"{scores[index]:.2f}")


def draw_box(picture: Image.Image, box: np.ndarray, colour: str, caption: str = "") -> None:
    pen = ImageDraw.Draw(picture)
    stroke = _line_width(picture)
    x0, y0, x1, y1 = box.round().tolist()
    pen.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=colour, width=stroke)
    if caption:
        font = _caption_font(picture)
        _, _, width, height = font.getbbox(caption)
        left = max(min(x0, picture.width - width - 4), 0)
        top = max(y0 - height - 2, 0)
        pen.rectangle((left, top, left + width + 3, top + height + 2), fill=colour)
        pen.text((left + 2, top), caption, "black", font)


def caption_fits(picture: Image.Image, box: np.ndarray, caption: str) -> bool:
    """Captions much wider than their boxes would hide a crowd of small objects."""
    return bool(_caption_font(picture).getlength(caption) <= 1.5 * (box[2] - box[0]))


def draw_points(picture: Image.Image, points: Iterable[np.ndarray], colour: str = GIVEN_COLOUR) -> None:
    pen = ImageDraw.Draw(picture)
    radius = _line_width(picture) + 1
    for x, y in points:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour, outline="black")


def class_colour(index: int) -> str:
    """Light enough for black text."""
    if index == 0:
        return FOUND_COLOUR
    red, green, blue, *_ = ImageColor.getrgb(f"hsl({(_FIRST_HUE + index * _GOLDEN_ANGLE) % 360},100%,65%)")
    return f"#{red:02x}{green:02x}{blue:02x}"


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
    png_text = PngImagePlugin.PngInfo()
    png_text.add_text("comment", _SIGNATURE)
    with replacing(path) as file:
        picture.save(file, picture_format(path), quality=80, compress_level=1, comment=_SIGNATURE, pnginfo=png_text)


def is_drawing(path: Path) -> bool:
    """Whether this is a JPEG or PNG file from `save_picture`."""
    try:
        with Image.open(path) as picture:
            return picture.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
    except (OSError, Image.DecompressionBombError):
        return False


def check_only_drawings(paths: Iterable[Path]) -> None:
    """Drawings may replace earlier drawings, but not images that happen to have their names."""
    for path in paths:
        if path.exists() and not is_drawing(path):
            raise ValueError(
                f"--draw would overwrite {path}, which is not marked as a drawing; delete it, or choose another place"
            )


def _caption_font(picture: Image.Image) -> Any:
    return _font(8 + 2 * _line_width(picture))


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def _line_width(picture: Image.Image) -> int:
    return 1 + max(picture.size) // 380
