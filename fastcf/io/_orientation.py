"""EXIF orientation: how an image's stored pixels are turned upright."""

import struct
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin


class Turn(NamedTuple):
    """The steps, in the order that they are applied."""

    transposes: bool = False
    flips_x: bool = False
    flips_y: bool = False

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if self.transposes:
            pixels = pixels.swapaxes(0, 1)
        if self.flips_x:
            pixels = pixels[:, ::-1]
        if self.flips_y:
            pixels = pixels[::-1]
        return np.ascontiguousarray(pixels)


def turn_of(image: Image.Image) -> Turn:
    """Read the orientation without decoding the pixels."""
    if isinstance(image, PngImagePlugin.PngImageFile) and "exif" not in image.info:
        _read_late_exif(image)
    try:
        # The base method reads only the header, where PNG's own would decode the whole file.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers show an image whose EXIF is damaged
        return Turn()
    return Turn(orientation in (5, 6, 7, 8), orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8))


def _read_late_exif(image: PngImagePlugin.PngImageFile) -> None:
    """A PNG's EXIF may follow its pixels, so step over them."""
    if (file := image.fp) is None:  # already decoded, with its EXIF
        return
    start = file.tell()
    file.seek(8)  # past the signature
    chunks = PngImagePlugin.ChunkStream(file)
    with suppress(SyntaxError, struct.error):  # the decoder reports a damaged file
        kind = b""
        while kind != b"IEND":
            kind, position, length = chunks.read()
            if kind == b"eXIf":
                image.info["exif"] = file.read(length)
            file.seek(position + length + 4)  # past the checksum
    file.seek(start)
