"""From a box in a photo to the windowed channels of each landmark method."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastcf.correlation import cosine_window, slide_directly
from fastcf.features import dense_hog, grey_crop
from fastcf.geometry import Grid

_GAMMA, _BLURS, _BLUR_RADIUS = 0.2, (0.7, 1.4), 5  # the paper gives no values


def _standardised(plane: np.ndarray) -> np.ndarray:
    plane = plane - np.add.reduce(plane, axis=None) / np.float32(plane.size)
    return plane * np.float32((np.einsum("ij,ij->", plane, plane) / plane.size + 1e-10) ** -0.5)


@lru_cache(1)
def _blur_filters() -> tuple[np.ndarray, np.ndarray]:
    """Two vertical Gaussians as a bank, and the horizontal filter that blurs them and takes their difference."""
    taps = np.exp(-0.5 * (np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1) / np.array(_BLURS)[:, None]) ** 2)
    taps /= taps.sum(axis=1, keepdims=True)
    return taps[:, None, :, None].astype(np.float32), (taps * [[1], [-1]])[None, :, None, :].astype(np.float32)


def _evenly_lit(grey: np.ndarray) -> np.ndarray:
    """Gamma and a difference of Gaussians, which use up a margin of `_BLUR_RADIUS`."""
    down, across = _blur_filters()
    compressed = np.copysign(np.abs(grey) ** np.float32(_GAMMA), grey)
    compressed -= compressed[0, 0]  # so that a constant image gives exact zeros
    return slide_directly(slide_directly(compressed[None], down), across)[0]


def _signed_gradients(grey: np.ndarray) -> np.ndarray:
    channels = np.empty((13, *grey.shape), np.float32)
    np.sqrt(dense_hog(grey, 12, cell_size=3, block_size=8, signed=True), out=channels[:12])
    channels[:12] -= np.einsum("kij->k", channels[:12])[:, None, None] / np.float32(grey.size)
    np.multiply(_standardised(grey), np.float32(0.3), out=channels[12])
    return channels


def _paper_gradients(grey: np.ndarray) -> np.ndarray:
    return dense_hog(_evenly_lit(grey))


def _intensity(grey: np.ndarray) -> np.ndarray:
    return _standardised(_evenly_lit(grey))[None]


class Recipe(NamedTuple):
    """One method's channels and defaults."""

    channels: Callable[[np.ndarray], np.ndarray]
    depth: int  # the number of channels
    margin: int  # pixels that `channels` uses up on each side
    taper: float  # of the window
    size: int
    span: float
    sigma: float  # at that size

    def windowed(self, pixels: np.ndarray, crop: Grid) -> np.ndarray:
        channels = self.channels(grey_crop(pixels, crop.grown(self.margin)))
        channels *= _window(crop.rows, self.taper)
        return channels


@lru_cache(8)
def _window(size: int, taper: float) -> np.ndarray:
    return cosine_window((size, size), taper=taper)


_PAPER = Recipe(_paper_gradients, 9, _BLUR_RADIUS, taper=1.0, size=128, span=2.0, sigma=2**0.5)
RECIPES = {
    # A flat-topped window, because a sloping one drags peaks towards the centre.
    "mccf": Recipe(_signed_gradients, 13, 0, taper=0.5, size=80, span=1.2, sigma=1.0),
    "paper": _PAPER,
    "mosse": _PAPER._replace(channels=_intensity, depth=1),
    "asef": _PAPER._replace(channels=_intensity, depth=1),
}


def crop_of(box: np.ndarray, size: int, span: float) -> Grid:
    """A square grid over the box, widened to `span` times its width and height."""
    x0, y0, x1, y1 = box.tolist()
    width, height = span * (x1 - x0), span * (y1 - y0)
    return Grid(size, size, (x0 + x1 - width) / 2, (y0 + y1 - height) / 2, width / size, height / size)
