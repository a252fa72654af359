"""TIFF files through tifffile, which knows their many layouts and returns samples as they are stored."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from fastcf._dependencies import require
from fastcf.io._orientation import Turn
from fastcf.io._pixels import Pixels, as_uint16, check_pixel_count, pixels_of_picture

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5  # values of PhotometricInterpretation
_COLOUR_SAMPLES = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4}
_PREMULTIPLIED_ALPHA, _PLAIN_ALPHA = 1, 2  # values of ExtraSamples
# Fax, JPEG and ThunderScan. tifffile fails on some kinds of each, and reads fax only beside NumPy 2.
_PILLOW_COMPRESSIONS = (2, 3, 4, 6, 7, 32771, 32809)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or Python prints its records on stderr


class Tiff:
    """An open file, whose frames are its pages other than thumbnails and masks. `resources` closes it."""

    format = "TIFF"

    def __init__(self, path: str, resources: ExitStack) -> None:
        self._path, self._resources = path, resources
        self._file = resources.enter_context(require("tifffile").TiffFile(path))
        self._is_cut_short = False  # known once the last page has been passed
        self._first = next(filter(_is_main, self._all_pages()), self._file.pages.first).keyframe
        self.stored_size = self._first.imagewidth, self._first.imagelength
        self.turn = _turn(self._first)
        check_pixel_count(self._first.imagewidth * self._first.imagelength)

    def has_frames(self) -> bool:
        in_first_page = self._first.imagedepth * _bands(self._first) * self._planes_in_one_directory()
        return in_first_page > 1 or len(list(islice(self._pages(), 2))) > 1 or self._is_cut_short

    def frames(self) -> Iterator[Pixels]:
        if (planes := self._planes_in_one_directory()) > 1:
            page, dtype = self._first, self._file.byteorder + self._first.dtype.char
            for index in range(planes):
                self._file.filehandle.seek(page.dataoffsets[0] + index * page.nbytes)
                yield from _frames_in(self._file.filehandle.read_array(dtype, page.size), page)
            return
        for page in self._pages():
            yield from self._decode(page, page.keyframe)
        if self._is_cut_short:
            raise OSError("its later pages are missing")

    def _pages(self) -> Iterator[Any]:
        """Some writers mark every page as reduced, so one that is just like the first frame is a frame too."""
        for page in self._all_pages():
            if _is_main(page) or (page.subfiletype, page.shape) == (self._first.subfiletype, self._first.shape):
                yield page

    def _all_pages(self) -> Iterator[Any]:
        """Follow the links from page to page. tifffile would go round a loop for ever, and only logs a broken link."""
        seen = set()
        for page in self._file.pages:
            if page.offset in seen and not page.is_virtual:
                return
            seen.add(page.offset)
            yield page
        self._file.filehandle.seek(self._file.pages.next_page_offset)
        self._is_cut_short = any(self._file.filehandle.read(self._file.tiff.offsetsize))

    def _decode(self, page: Any, layout: Any) -> Iterator[Pixels]:
        check_pixel_count(max(layout.imagewidth * layout.imagelength, layout.size // 4))
        suits_pillow = layout.compression in _PILLOW_COMPRESSIONS and layout.bitspersample <= 8 and _bands(layout) == 1
        if layout.photometric in _COLOUR_SAMPLES and not suits_pillow:
            yield from _frames_in(page.asarray(maxworkers=1), layout)
        else:  # tifffile does not convert YCbCr or Lab to RGB. Pillow also turns the page upright.
            self._picture.seek(page.index)
            yield pixels_of_picture(self._picture)

    @cached_property
    def _picture(self) -> Image.Image:
        return self._resources.enter_context(Image.open(self._path))

    def _planes_in_one_directory(self) -> int:
        """ImageJ and MetaMorph describe only the first plane of a large stack, and store the others behind it."""
        file, page = self._file, self._first
        # A page that was copied out of a stack may still have the stack's description.
        if not page.is_final or page.dataoffsets[0] + 2 * page.nbytes > file.filehandle.size or file.pages.is_multipage:
            return 1
        if file.is_imagej:
            return file.imagej_metadata.get("images", 1)
        return file.series[0].size // page.size if file.is_stk or file.is_shaped else 1


def _is_main(page: Any) -> bool:
    return not (page.keyframe.is_reduced or page.keyframe.is_mask)


def _turn(page: Any) -> Turn:
    """The tag comes before XMP, as in Pillow."""
    in_xmp = re.search(r'tiff:Orientation(?:="|>)(\d)', str(page.tags.valueof("XMP")))
    return Turn.of(page.tags.valueof("Orientation", in_xmp and int(in_xmp[1])))


def _alpha_kind(page: Any) -> int:
    """OpenCV writes RGBA without saying what the fourth sample is."""
    is_rgba = page.photometric == _RGB and page.samplesperpixel == 4
    return page.extrasamples[0] if page.extrasamples else _PLAIN_ALPHA if is_rgba else 0


def _bands(page: Any) -> int:
    """Several grey samples a pixel, as satellites and microscopes write them, are a frame each."""
    return page.samplesperpixel if page.photometric <= _BLACK_IS_ZERO and not _alpha_kind(page) else 1


def _frames_in(samples: np.ndarray, page: Any) -> Iterator[Pixels]:
    if not samples.size or page.samplesperpixel < _COLOUR_SAMPLES[page.photometric]:
        raise OSError("a page lacks pixels or colours")
    by_depth = np.moveaxis(samples.reshape(page.shaped), 0, -1)  # whether planar or not, samples come last
    for plane in by_depth.reshape(*by_depth.shape[:3], -1):
        for band in np.split(plane, _bands(page), axis=2):
            pixels = _as_shown(band, page)
            yield _turn(page).apply(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _as_shown(samples: np.ndarray, page: Any) -> np.ndarray:
    """Return (H, W, 1 or 3) pixels that run from black to their type's largest value."""
    colours, extras = np.split(samples, [_COLOUR_SAMPLES[page.photometric]], axis=2)
    full_scale = 1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1
    if page.photometric == _PALETTE:
        pixels = (page.colormap.T >> 8).astype(np.uint8).take(colours[..., 0], axis=0)
    elif samples.dtype.kind in "bu" and samples.itemsize <= 2:
        dtype = np.dtype(f"u{samples.itemsize}")
        gain = np.iinfo(dtype).max / full_scale
        pixels = colours if gain == 1 else np.rint(colours * np.float32(gain)).astype(dtype)
    else:
        pixels = as_uint16(colours, float(page.tags.valueof("GDAL_NODATA", "nan")))
    white = np.iinfo(pixels.dtype).max
    if page.tags.valueof("PhotometricInterpretation") in (_WHITE_IS_ZERO, _CMYK):
        pixels = white - pixels
    if page.photometric == _CMYK:
        pixels = np.rint(pixels[..., :3] * (pixels[..., 3:] / np.float32(white))).astype(pixels.dtype)
    if _alpha_kind(page) and extras.size:
        alpha = np.clip(extras[..., :1].astype(np.float32) / full_scale, 0, 1)
        covered = pixels if _alpha_kind(page) == _PREMULTIPLIED_ALPHA else pixels * alpha
        pixels = np.rint(np.minimum(covered + white * (1 - alpha), white)).astype(pixels.dtype)
    return pixels
