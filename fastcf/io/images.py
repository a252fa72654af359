"""Image files to arrays, as a viewer shows them."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image, ImageSequence, UnidentifiedImageError

from fastcf._runtime import MAX_PIXELS
from fastcf.io._orientation import Turn, turn_of
from fastcf.io._pixels import Pixels, check_pixel_count, pixels_of_picture
from fastcf.io._tiff import SIGNATURES as TIFF_SIGNATURES, Tiff

StrPath = str | os.PathLike[str]

# HEIC needs a Pillow plug-in. It is listed so that a phone's images are refused by name, not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".tga", ".heic", ".heif"}
)

_PEAK_BYTES_PER_PIXEL = 10  # Pillow's four, and two packed RGB copies on the way to NumPy


def read_image(path: StrPath) -> Pixels:
    """Read an image file as a viewer shows it.

    EXIF rotation is applied, palettes and CMYK become RGB, and transparency is laid over white.
    Float and signed values that uint16 cannot hold are stretched, from the image's lowest to its highest.

    Parameters
    ----------
    path : str or path-like
        A TIFF, or a file in any format that Pillow reads. Of several frames, the first is read, with a warning.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        uint16 for TIFFs and grey files of more than 8 bits, otherwise uint8.

    Raises
    ------
    OSError
        If the file is missing, damaged or not an image.
    ValueError
        If it has more than ``MAX_PIXELS`` pixels.
    """
    with _opened(path) as image:
        has_more = image.has_frames()
        pixels = next(image.frames())
    if has_more:
        message = f"{path}: only the first of its pages or frames is read; fastcf.io.images.read_frames gives them all"
        warnings.warn(message, stacklevel=2)
    return pixels


def read_frames(path: StrPath) -> Iterator[Pixels]:
    """Yield a stack's pages or an animation's frames, as `read_image` gives the first. An ordinary image has one."""
    with _opened(path) as image:
        yield from image.frames()


def has_frames(path: StrPath) -> bool:
    """Whether a file is a stack or an animation. One that cannot be opened is not, and fails when it is read."""
    if Path(path).suffix.lower() in (".jpg", ".jpeg"):  # spares a large folder's headers
        return False
    try:
        with _opened(path) as image:
            return image.has_frames()
    except (OSError, ValueError):
        return False


def image_size(path: StrPath) -> tuple[int, int]:
    """Return the width and height of what `read_image` returns, from the header alone."""
    return read_header(path)[0]


def read_header(path: StrPath) -> tuple[tuple[int, int], Turn, str]:
    """Return the upright size, how the stored pixels are turned to reach it, and Pillow's name for the format."""
    with _opened(path) as image:
        width, height = image.stored_size
        return (height, width) if image.turn.transposes else (width, height), image.turn, image.format


def list_images(folder: StrPath) -> list[Path]:
    """Return the sorted, visible image files in a folder and its subfolders. Extensions match in any letter case."""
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
def _opened(path: StrPath) -> Iterator["Tiff | _Picture"]:
    """Open an image of an allowed size; whatever fails while it is open names the file."""
    with open(os.fspath(path), "rb") as file, ExitStack() as resources:
        try:
            if file.peek(4).startswith(TIFF_SIGNATURES):
                yield Tiff(os.fspath(path), resources)
            else:
                yield _Picture(resources.enter_context(Image.open(file)))
        except Image.DecompressionBombError:
            limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))  # a program may lower Pillow's
            raise ValueError(
                f"{path}: the image is over the limit of {limit:,} pixels, and would need more than "
                f"{limit * _PEAK_BYTES_PER_PIXEL / 1e9:.1f} GB to read; shrink or tile it"
            ) from None
        except UnidentifiedImageError:
            raise OSError(f"{path}: not an image in a format that Pillow reads") from None
        except (MemoryError, ModuleNotFoundError, Warning):
            raise
        except Exception as error:  # decoders raise many types
            raise OSError(f"{path}: damaged, truncated or unsupported image ({error})") from error


class _Picture:
    """An open file in any format but TIFF."""

    def __init__(self, image: Image.Image) -> None:
        check_pixel_count(image.width * image.height)
        self._image = image
        self.format = str(image.format)
        self.stored_size = image.size
        self.turn = turn_of(image)

    def has_frames(self) -> bool:
        # Pillow also counts a camera JPEG's preview, and Photoshop's layers, as frames.
        return self._image.format not in ("MPO", "PSD") and getattr(self._image, "is_animated", False)

    def frames(self) -> Iterator[Pixels]:
        for frame in ImageSequence.Iterator(self._image) if self.has_frames() else [self._image]:
            yield self.turn.apply(pixels_of_picture(frame))
