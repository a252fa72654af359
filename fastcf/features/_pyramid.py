"""Channels of one image at many scales, and the maps between their cells and its pixels."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import number, whole_number
from fastcf.features._extractors import Features, as_extractor, copy_channels, extractor_name
from fastcf.features._images import as_image
from fastcf.features._resampling import Octaves
from fastcf.geometry import Grid

CELL_SIZE = 5
SCALE_STEP = 1.2
_FEWEST_CELLS = 3  # a side, in the last level of an iteration; fewer would be all border
_FURTHEST_INDEX = 500  # at the largest scale step, cell sizes overflow soon after


@dataclass(frozen=True)
class Level:
    """The channels of an image at one scale. Its cells are square and centred on the image.

    Attributes
    ----------
    channels : float32 array, (K, rows, columns)
    cell : float
        The side of a cell, in pixels of the original image.
    origin : (x, y)
        The centre of cell (0, 0), in those pixels.
    """

    channels: np.ndarray
    cell: float
    origin: tuple[float, float]

    def __repr__(self) -> str:
        channels, rows, columns = self.channels.shape
        return f"<Level: {channels} channels of {rows}x{columns} cells, each {self.cell:.4g} pixels a side>"

    def cell_to_pixel(self, cells: ArrayLike) -> np.ndarray:
        """Map (..., 2) points (x, y) from cells to pixels. Whole numbers are the centres of both."""
        return np.asarray(cells, np.float64) * self.cell + self.origin

    def pixel_to_cell(self, pixels: ArrayLike) -> np.ndarray:
        """Map (..., 2) points (x, y) from pixels to cells."""
        return (np.asarray(pixels, np.float64) - self.origin) / self.cell


class Pyramid:
    """Levels of one image, each computed when first needed and then kept.

    Pass it to `Detector.detect` in place of the image, so that several detectors share the work.
    It refers to the image, which must not change meanwhile.

    Iteration gives level 0, at the image's own size, and then each coarser level that spans at least three
    cells a side. `len` counts those. A pickle holds the image and the levels computed so far.

    Parameters
    ----------
    image : array, (H, W) or (H, W, 1|3|4)
    features : "fhog" or callable
    cell_size : int
        These two must be those of the detectors.
    scale_step : float
        The ratio of cell sizes from one level to the next, from 1.01 to 4.
    """

    def __init__(
        self,
        image: ArrayLike,
        features: Features = "fhog",
        cell_size: int = CELL_SIZE,
        scale_step: float = SCALE_STEP,
    ) -> None:
        self.extractor = as_extractor(features, cell_size)
        self.scale_step = number("scale_step", scale_step, 1.01, 4)
        self.pixels = as_image(image)
        self.octaves = Octaves(self.pixels)
        self._levels: dict[int, Level] = {}
        self._locks: dict[int, threading.Lock] = {}

    def __len__(self) -> int:
        cells = min(self.octaves.height, self.octaves.width) / self.extractor.cell_size
        steps = math.log(cells / _FEWEST_CELLS, self.scale_step)
        return max(0, math.floor(steps + 1e-9) + 1)  # the margin keeps a level of exactly three cells

    def __iter__(self) -> Iterator[Level]:
        return map(self.level, range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<Pyramid: {len(self)} levels of a {self.octaves.height}x{self.octaves.width} image, "
            f"features={extractor_name(self.extractor.function)!r}, cell_size={self.extractor.cell_size}, "
            f"scale_step={self.scale_step:g}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Locks do not pickle, so the constructor makes new ones.
        arguments = (self.pixels, self.extractor.function, self.extractor.cell_size, self.scale_step)
        return type(self), arguments, {"_levels": self._levels.copy()}

    def level(self, index: int) -> Level:
        """Return the level with cells of ``cell_size * scale_step**index`` pixels; below 0, it is enlarged."""
        index = whole_number("index", index, -_FURTHEST_INDEX, max(_FURTHEST_INDEX, len(self)))
        if index not in self._levels:
            with self._locks.setdefault(index, threading.Lock()):  # bands of one level wait for one computation
                if index not in self._levels:
                    grid = self.grid(index)
                    channels = self.extractor.on_grid(self.octaves, grid)
                    self._levels[index] = Level(channels, grid.x_step, grid.first_centre)
        return self._levels[index]

    def indices(self, smallest_cell: float, largest_cell: float) -> range:
        """Return the indices of the levels from the nearest to one cell size to the nearest to another."""
        first = self._nearest_index(number("smallest_cell", smallest_cell, above=True))
        last = self._nearest_index(number("largest_cell", largest_cell, above=True))
        if smallest_cell > largest_cell:
            return range(first, first)
        return range(first, last + 1)

    def _nearest_index(self, cell: float) -> int:
        return round(math.log(cell / self.extractor.cell_size, self.scale_step))

    def grid(self, index: int) -> Grid:
        """Where the cells of a level lie."""
        return centred_grid(self.octaves, self.extractor.cell_size * self.scale_step**index)

    def fill_rows(self, index: int, top: int, out: np.ndarray) -> None:
        """Write a level's rows from `top` on into `out`."""
        copy_channels(self.level(index).channels[:, top : top + out.shape[1]], out)


class TransientPyramid(Pyramid):
    """For a single scan: rows go straight to the scanner and nothing is kept."""

    def fill_rows(self, index: int, top: int, out: np.ndarray) -> None:
        self.extractor.fill(self.octaves, self.grid(index).part(top, 0, *out.shape[1:]), out)


def centred_grid(image: Octaves, cell: float) -> Grid:
    """The square cells that come nearest to covering the image."""
    rows, columns = max(1, round(image.height / cell)), max(1, round(image.width / cell))
    return Grid(rows, columns, (image.width - columns * cell) / 2, (image.height - rows * cell) / 2, cell, cell)
