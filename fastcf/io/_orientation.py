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

    @classmethod
    def of(cls, orientation: object) -> "Turn":
        return cls(orientation in (5, 6, 7, 8), orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8))

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if self.transposes else pixels
        return np.ascontiguousarray(pixels[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1])


def turn_of(image: Image.Image) -> Turn:
    """Read the orientation without decoding the pixels, as PNG's own `getexif` would."""
    if isinstance(image, PngImagePlugin.PngImageFile) and image.fp and "exif" not in image.info:
        image.fp.seek(8)  # past the signature. EXIF may follow the pixels, so step over them.
        chunks = PngImagePlugin.ChunkStream(image.fp)
        with suppress(SyntaxError, struct.error):  # the decoder reports a damaged file
            for kind, position, length in iter(chunks.read, None):
                if kind == b"IEND":
                    break
                if kind == b"eXIf":
                    image.info["exif"] = image.fp.read(length)
                image.fp.seek(position + length + 4)  # past the checksum
    with suppress(SyntaxError, ValueError, struct.error):  # viewers show an image whose EXIF is damaged
        return Turn.of(Image.Image.getexif(image).get(ExifTags.Base.Orientation))
    return Turn()
