"""Views of an image at any position and scale."""

import math
import threading

import numpy as np

from fastcf._runtime import ceil_div, run_ranges
from fastcf.features._dispatch import hog_kernels
from fastcf.geometry import Grid

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)


class Octaves:
    """A checked image and its halvings, made on demand. Sampling from the right one avoids aliasing."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.height, self.width, self.colours = pixels.shape
        self._halvings = [pixels]
        self._lock = threading.Lock()

    def source(self, grid: Grid) -> tuple[np.ndarray, Grid]:
        """The halving in which the steps of `grid` are under 2, and the grid in its coordinates."""
        rows, columns, x, y, x_step, y_step = grid
        octave = max(0, math.ceil(math.log2(max(x_step, y_step)) - 1 + 1e-9))
        shrink = 0.5**octave
        return self._halving(octave), Grid(rows, columns, x * shrink, y * shrink, x_step * shrink, y_step * shrink)

    def sample(self, grid: Grid) -> np.ndarray:
        """A float32 (rows, columns, colours) image from 0 to 1. Past the border, edge pixels repeat."""
        return _resample(*self.source(grid))

    def _halving(self, octave: int) -> np.ndarray:
        if octave >= len(self._halvings):
            with self._lock:
                while octave >= len(self._halvings):
                    larger = self._halvings[-1]
                    grid = Grid(ceil_div(larger.shape[0], 2), ceil_div(larger.shape[1], 2), 0, 0, 2, 2)
                    self._halvings.append(_resample(larger, grid))
        return self._halvings[octave]


def grey_crop(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    """One grey (rows, columns) sample of a checked image, which touches only the pixels near it.

    It filters as the pyramid does, by halving both axes together, and saved landmark models depend on that.
    It equals the grey of `crop` only where neither axis shrinks.
    """
    height, width = pixels.shape[:2]
    margin = 2 * max(grid.x_step, grid.y_step) + 1
    left = min(max(int(grid.x - margin), 0), width - 1)
    top = min(max(int(grid.y - margin), 0), height - 1)
    right = max(math.ceil(grid.x + grid.columns * grid.x_step + margin), left + 1)
    bottom = max(math.ceil(grid.y + grid.rows * grid.y_step + margin), top + 1)
    inner = grid._replace(x=grid.x - left, y=grid.y - top)
    sample = Octaves(pixels[top:bottom, left:right]).sample(inner)
    return sample[:, :, 0] if sample.shape[2] == 1 else np.einsum("ijc,c->ij", sample, _LUMINANCE)


def _resample(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    planes = np.empty((pixels.shape[2], grid.rows, grid.columns), np.float32)

    def fill(start: int, stop: int) -> None:
        hog_kernels.resample(hog_kernels.Rows(pixels, grid), planes, start, stop)

    run_ranges(fill, grid.rows, 0.4 * planes.size)
    return planes.transpose(1, 2, 0)
