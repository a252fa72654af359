"""Image files to arrays, as a viewer shows them."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from fastcf._runtime import MAX_PIXELS
from fastcf.io._deep_grey import is_deep, read_as_uint16
from fastcf.io._orientation import Turn, turn_of

StrPath = str | os.PathLike[str]

# HEIC needs a Pillow plug-in. It is listed so that a phone's images are refused by name, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".tga", ".heic", ".heif"}
)

_PEAK_BYTES_PER_PIXEL = 10  # Pillow's four, and two packed RGB copies on the way to NumPy
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

Pixels = NDArray[np.uint8] | NDArray[np.uint16]


class Header(NamedTuple):
    size: tuple[int, int]  # the upright width and height
    turn: Turn


def read_image(path: StrPath) -> Pixels:
    """Read an image file as a viewer shows it.

    EXIF rotation is applied, palettes and CMYK become RGB, and transparency is laid over white.
    Float and signed values that uint16 cannot hold are stretched, from the image's lowest to its highest.

    Parameters
    ----------
    path : str or path-like
        A file in any format that Pillow reads. Of several frames or pages, the first is read, with a warning.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        uint16 for grey files of more than 8 bits, otherwise uint8.

    Raises
    ------
    OSError
        If the file is missing, damaged or not an image.
    ValueError
        If it has more than ``MAX_PIXELS`` pixels.
    """
    with _opened(path) as image:
        has_more = _has_frames(image)
        pixels = _decode(image)
    if has_more:
        message = f"{path}: only the first of its pages or frames is read; fastcf.io.images.read_frames gives them all"
        warnings.warn(message, stacklevel=2)
    return pixels


def read_frames(path: StrPath) -> Iterator[Pixels]:
    """Read the pages of a TIFF stack, or the frames of an animation, one at a time.

    Parameters
    ----------
    path : str or path-like
        An image file. An ordinary image has one frame.

    Yields
    ------
    ndarray of shape (H, W) or (H, W, 3)
        Each frame, as `read_image` gives the first.
    """
    with _opened(path) as image:
        for frame in ImageSequence.Iterator(image) if _has_frames(image) else [image]:
            yield _decode(frame)


def has_frames(path: StrPath) -> bool:
    """Whether a file is a stack or an animation. One that cannot be opened is not, and fails when it is read."""
    if Path(path).suffix.lower() in (".jpg", ".jpeg"):  # spares a large folder's headers
        return False
    try:
        with _opened(path) as image:
            return _has_frames(image)
    except (OSError, ValueError):
        return False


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
    return read_header(path).size


def read_header(path: StrPath) -> Header:
    """Return the upright size, and how the stored pixels are turned to reach it."""
    with _opened(path) as image:
        width, height = image.size
        if image.format == "TIFF":  # whether its `size` is already turned depends on Pillow's version
            tags = image.getexif()
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        turn = turn_of(image)
    return Header((height, width) if turn.transposes else (width, height), turn)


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
            file.seek(0)
            if file.read(4) in _TIFF_SIGNATURES:
                raise OSError(
                    f"{path}: a damaged TIFF, or one that Pillow cannot read, as with float64 or colour floats; "
                    "save it as 16-bit or float32 grey, or read it with tifffile and pass the array"
                ) from None
            raise OSError(f"{path}: not an image in a format that Pillow reads") from None
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many types on damaged files
            raise OSError(f"{path}: damaged or truncated image ({error})") from error
    raise ValueError(
        f"{path}: the image is over the limit of {limit:,} pixels, and would need more than "
        f"{limit * _PEAK_BYTES_PER_PIXEL / 1e9:.1f} GB to read; shrink or tile it"
    )


def _has_frames(image: Image.Image) -> bool:
    # Pillow also counts a camera JPEG's preview, and Photoshop's layers, as frames.
    return image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False)


def _decode(image: Image.Image) -> Pixels:
    turn = Turn() if image.format == "TIFF" else turn_of(image)  # Pillow turns a TIFF itself
    if is_deep(image):
        return turn.apply(read_as_uint16(image))
    return turn.apply(np.array(_as_grey_or_rgb(image)))


def _as_grey_or_rgb(image: Image.Image) -> Image.Image:
    image.load()
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    layer = image if image.mode == mode + "A" else image.convert(mode + "A")
    canvas = Image.new(mode, image.size, "white")
    canvas.paste(layer, mask=layer)
    return canvas
