"""Image files to arrays, as a viewer shows them."""

import os
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from fastcf._runtime import MAX_PIXELS

StrPath = str | os.PathLike[str]

# HEIC needs a Pillow plug-in. It is listed so that a phone's images are refused by name, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".tga", ".heic", ".heif"}
)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_WHITE_16 = 65535
_PEAK_BYTES_PER_PIXEL = 10  # Pillow's four, and two packed RGB copies on the way to NumPy


def read_image(path: StrPath) -> NDArray[np.uint8] | NDArray[np.uint16]:
    """Read an image file as a viewer shows it.

    EXIF rotation is applied, palettes and CMYK become RGB, and transparency is laid over white.

    Parameters
    ----------
    path : str or path-like
        A file in any format that Pillow reads. Of several frames, the first is read.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        uint16 for grey files of more than 8 bits, otherwise uint8.

    Raises
    ------
    OSError
        If the file is missing, damaged or not an image.
    ValueError
        If it has more than ``MAX_PIXELS`` pixels, or 32-bit values that uint16 cannot hold:
        integers outside 0 to 65535, or floats outside 0 to 1.
    """
    with _opened(path) as image:
        # Pillow turns a TIFF itself while loading it.
        turn = None if image.format == "TIFF" else _TURNS.get(_orientation(image))
        image.load()
        upright = image if turn is None else image.transpose(turn)
        if not image.mode.startswith(("I", "F")):
            return np.array(_as_grey_or_rgb(upright))
        values = np.asarray(upright)
    return _as_uint16(values, image.info.get("transparency"), path)


def image_size(path: StrPath) -> tuple[int, int]:
    """Read an image's size from its header, without decoding it.

    Parameters
    ----------
    path : str or path-like
        An image file.

    Returns
    -------
    width, height : int
        The size of what `read_image` returns, so after EXIF rotation.
    """
    with _opened(path) as image:
        width, height = image.size
        if image.format == "TIFF":  # whether its `size` is already turned depends on Pillow's version
            tags = image.getexif()
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        return (height, width) if _orientation(image) in _SIDEWAYS else (width, height)


def list_images(folder: StrPath) -> list[Path]:
    """List the image files in a folder and its subfolders.

    Parameters
    ----------
    folder : str or path-like
        Where to look. Hidden files and folders are skipped; extensions match in any letter case.

    Returns
    -------
    list of Path
        The files, sorted.
    """
    return list_files(folder, IMAGE_SUFFIXES)


def list_files(folder: StrPath, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted, visible files below `folder` that have one of the lower-case `suffixes`."""
    return list(_walk(Path(folder), suffixes, frozenset()))


def _walk(folder: Path, suffixes: Collection[str], ancestors: frozenset[str]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as scan:
        entries = sorted((entry.name, entry.is_dir()) for entry in scan if not entry.name.startswith("."))
    for name, is_folder in entries:
        if is_folder:
            yield from _walk(folder / name, suffixes, ancestors | {real})
        elif os.path.splitext(name)[1].lower() in suffixes:
            yield folder / name


@contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    """Open an image of an allowed size; whatever fails while it is open names the file."""
    with open(os.fspath(path), "rb") as file:
        try:
            with Image.open(file) as image:
                if image.width * image.height <= MAX_PIXELS:
                    yield image
                    return
            limit = MAX_PIXELS
        except Image.DecompressionBombWarning:  # the caller has turned warnings into errors
            limit = Image.MAX_IMAGE_PIXELS or MAX_PIXELS
        except Image.DecompressionBombError:  # raised at twice the size that Pillow warns about
            limit = 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
        except UnidentifiedImageError:
            raise OSError(f"{path}: not an image in a format that Pillow reads") from None
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many types on damaged files
            raise OSError(f"{path}: damaged or truncated image ({error})") from error
    raise ValueError(
        f"{path}: the image is over the limit of {limit:,} pixels, and would need more than "
        f"{limit * _PEAK_BYTES_PER_PIXEL / 1e9:.1f} GB to read; shrink or tile it"
    )


def _orientation(image: Image.Image) -> int:
    try:
        # The base method reads only the header, where PNG's own would decode the whole file.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers show an image whose EXIF is damaged
        return 1


def _as_grey_or_rgb(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    layer = image if image.mode == mode + "A" else image.convert(mode + "A")
    canvas = Image.new(mode, image.size, "white")
    canvas.paste(layer, mask=layer)
    return canvas


def _as_uint16(values: np.ndarray, transparent: int | None, path: StrPath) -> NDArray[np.uint16]:
    is_float = values.dtype.kind == "f"
    white = 1 if is_float else _WHITE_16
    if values.itemsize > 2 and not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"{path}: its {values.dtype.name} values span {values.min()} to {values.max()}, but only 0 to "
            f"{white} can be read without clipping; rescale them, or pass the image as an array"
        )
    grey = (np.rint(values * _WHITE_16) if is_float else values).astype(np.uint16)
    if transparent is not None:
        grey[grey == transparent] = _WHITE_16
    return grey
