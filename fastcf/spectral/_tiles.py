"""Transforms of the caller's arrays, whole or in tiles.

A stack is (N, K, H, W). Its tiles are numbered in the order (sample, row, column, channel).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import check_values
from fastcf._runtime.jobs import Data, Job, Operand, Part, compiled, numbers
from fastcf.spectral._fftw import steps
from fastcf.spectral._layout import Shape, Spectra, new_spectra
from fastcf.spectral._transform import fft_of, inverse_fft_to

_CONVERTED = set(map(np.dtype, (np.float32, np.uint8, np.uint16)))


class Grid(NamedTuple):
    """Where the tiles of a plane start. They may lie partly outside it."""

    rows: int = 1
    columns: int = 1
    row_step: int = 1 << 30
    column_step: int = 1 << 30
    top: int = 0
    left: int = 0


def readable(array: np.ndarray, dtype: type) -> np.ndarray:
    """The array if `fft` can convert it to `dtype` on its way, and otherwise a copy."""
    if array.dtype in _CONVERTED or array.dtype == dtype:
        return array
    return array.astype(dtype)


def _table(grid: Grid | Operand) -> np.ndarray | Operand:
    return np.array(grid, np.intp) if isinstance(grid, Grid) else grid


class Tiles(NamedTuple):
    """Some tiles of a stack, each no larger than `size`. The grid may be an array of its fields."""

    stack: Operand
    numbers: Operand
    size: Shape
    grid: Grid | Operand = Grid()
    limit: Data = None

    def part(self, part: Part) -> "Tiles":
        return self._replace(numbers=self.numbers[part])


def whole(planes: Operand, limit: Data = None) -> Tiles:
    """Each plane of an array of two to four axes as one tile."""
    axes = len(planes.shape)
    stack = planes.rearranged(*[None] * (4 - axes), *range(axes))
    samples, channels, rows, columns = stack.shape
    return Tiles(stack, numbers(samples * channels), (rows, columns), limit=limit)


def fft(job: Job, tiles: Tiles, shape: Shape, spectra: Operand) -> None:
    """Transform the tiles, zero-padded to `shape`. Values that are not finite, or pass their `limit`, are refused.

    In place of one stack there may be a table of the `views` of (1, K, h, w) stacks, which is not checked.
    """
    kernel = steps.kernel("load" if len(tiles.stack.shape) == 4 else "load_listed", spectra.dtype)
    limit = float(np.finfo(spectra.dtype).max) if tiles.limit is None else tiles.limit

    def load(chunk: Operand, space: Operand) -> None:
        job.call(kernel, tiles.stack, chunk, _table(tiles.grid), space, limit)

    fft_of(job, load, tiles.numbers, tiles.size, shape, spectra)


def inverse_fft(job: Job, spectra: Operand, shape: Shape, tiles: Tiles) -> None:
    """Fill the tiles with the top-left corners of the inverse transforms. Values that are not finite are refused."""

    def store(chunk: Operand, space: Operand) -> None:
        job.call(steps.kernel("store", spectra.dtype), tiles.stack, chunk, _table(tiles.grid), space)

    inverse_fft_to(job, store, tiles.numbers, tiles.size, shape, spectra)


def spectra_of(name: str, planes: np.ndarray, shape: Shape, dtype: Any, limit: float = math.inf) -> Spectra:
    """Of `readable` planes, zero-padded to `shape`. An error calls them `name`."""
    spectra = new_spectra(shape, math.prod(planes.shape[:-2]), dtype)
    if not _fft(planes, shape, spectra, min(limit, float(np.finfo(dtype).max))):
        check_values(name, planes, limit)
    return spectra


def planes_of(spectra: Spectra, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `spectra_of`, in an array of `shape`."""
    planes = np.empty(shape, spectra.dtype)
    if not _inverse_fft(spectra, planes):
        raise ValueError(f"the result overflows {planes.dtype}; rescale the data")
    return planes


_fft = compiled(lambda job, planes, shape, spectra, limit: fft(job, whole(planes, limit), shape, spectra))
_inverse_fft = compiled(lambda job, spectra, planes: inverse_fft(job, spectra, planes.shape[-2:], whole(planes)))
