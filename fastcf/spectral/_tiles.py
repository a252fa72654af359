"""Transforms of the caller's arrays, whole or in tiles.

A stack is (N, K, H, W). Its tiles are numbered in the order (sample, row, column, channel).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import check_values, contiguous, overflow
from fastcf._runtime.jobs import Data, Job, Operand, Part, compiled, numbers
from fastcf.spectral._fftw import steps
from fastcf.spectral._half_fft2 import impulse_spectra
from fastcf.spectral._layout import Blocks, Packing, Shape, new_spectra, scratch_spectra
from fastcf.spectral._transform import fft_of, inverse_fft_to

LIMITS: dict[type, float] = {np.float32: 1e30, np.float64: 1e100}  # of values, so that their sums stay finite
_MOST_MATRIX_CELLS = 36  # of planes that are quicker to transform by one product; half, if columns pair up
_CONVERTED = set(map(np.dtype, (np.float32, np.uint8, np.uint16)))


class Grid(NamedTuple):
    """Where the tiles of a plane start. They may lie partly outside it."""

    rows: int = 1
    columns: int = 1
    row_step: int = 1 << 30
    column_step: int = 1 << 30
    top: int = 0
    left: int = 0


_WHOLE = Grid()


class Transformed(NamedTuple):
    """Planes that are known by their spectra. `fft` only copies those."""

    blocks: Data
    shape: tuple[int, ...]
    numbers: Data = None  # of the planes in `blocks`, unless they are all there in order

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.blocks.dtype

    def reshape(self, shape: tuple[int, ...]) -> "Transformed":
        return Transformed(self.blocks, shape, self.numbers)


Planes = Any  # an array of two or more axes, or `Transformed`


def readable(planes: Planes, dtype: Any) -> Planes:
    """The planes if `fft` can convert them to `dtype` on its way, and otherwise a copy."""
    return planes if planes.dtype in _CONVERTED or planes.dtype == dtype else contiguous(planes, dtype)


def check_planes(dtype: Any, **planes: Planes) -> None:
    """Explain why a job refused to transform them."""
    for name, values in planes.items():
        if not isinstance(values, Transformed):
            check_values(name, values, LIMITS[dtype])


def _table(grid: Grid | Operand) -> np.ndarray | Operand:
    return np.array(grid, np.intp) if isinstance(grid, Grid) else grid


class Tiles(NamedTuple):
    """Some tiles of a stack, each no larger than `size`. The grid may be an array of its fields."""

    stack: Data
    numbers: Operand
    size: Shape
    grid: Grid | Operand = _WHOLE
    limit: Data = None

    def part(self, part: Part) -> "Tiles":
        return self._replace(numbers=self.numbers[part])


def whole(planes: Data, limit: Data = None) -> Tiles:
    """Each plane of an array of two to four axes as one tile."""
    axes = len(planes.shape)
    stack = planes if isinstance(planes, Transformed) else planes.rearranged(*[None] * (4 - axes), *range(axes))
    return Tiles(stack, numbers(math.prod(planes.shape[:-2])), planes.shape[-2:], limit=limit)


def samples_of(planes: Data, dtype: Any) -> Tiles:
    return whole(planes, LIMITS[np.dtype(dtype).type])


def fft(job: Job, tiles: Tiles, shape: Shape, spectra: Operand) -> None:
    """Transform the tiles, zero-padded to `shape`. Values that are not finite, or pass their `limit`, are refused.

    In place of one stack there may be a table of the `views` of (1, K, h, w) stacks, which is not checked.
    """
    if isinstance(source := tiles.stack, Transformed):
        order = np.arange(source.blocks.shape[1]) if source.numbers is None else source.numbers
        with job.shared(spectra, 0.05 * spectra.size) as blocks:
            gather = steps.kernel("gather", spectra.dtype)
            job.call(gather, source.blocks[blocks], order, tiles.numbers, spectra[blocks])
        return
    kernel = steps.kernel("load" if len(tiles.stack.shape) == 4 else "load_listed", spectra.dtype)
    limit = float(np.finfo(spectra.dtype).max) if tiles.limit is None else tiles.limit
    is_tiny = math.prod(shape) * Packing.of(shape).width <= _MOST_MATRIX_CELLS
    if is_tiny and tiles.stack.shape[2:] == shape and tiles.grid is _WHOLE:
        with job.shared(tiles.numbers, 0.03 * spectra.size * math.prod(shape)) as part:
            operands = (tiles.stack, tiles.numbers[part], _table(_WHOLE), impulse_spectra(shape, spectra.dtype))
            job.call(steps.kernel("multiply_planes", spectra.dtype), *operands, spectra[:, part], limit)
        return

    def load(chunk: Operand, space: Operand) -> None:
        job.call(kernel, tiles.stack, chunk, _table(tiles.grid), space, limit)

    fft_of(job, load, tiles.numbers, tiles.size, shape, spectra)


def known_spectra(job: Job, planes: Data, dtype: Any, problems: int = 1) -> Operand:
    """Of samples, to be read only: their own if they have them, and otherwise made in scratch."""
    if isinstance(planes, Transformed) and planes.numbers is None and planes.dtype == dtype:
        return planes.blocks
    tiles = samples_of(planes, dtype)
    spectra = scratch_spectra(job, tiles.size, len(tiles.numbers) // problems, dtype, problems)
    fft(job, tiles, tiles.size, spectra)
    return spectra


def inverse_fft(job: Job, spectra: Operand, shape: Shape, tiles: Tiles) -> None:
    """Fill the tiles with the top-left corners of the inverse transforms. Values that are not finite are refused."""

    def store(chunk: Operand, space: Operand) -> None:
        job.call(steps.kernel("store", spectra.dtype), tiles.stack, chunk, _table(tiles.grid), space)

    inverse_fft_to(job, store, tiles.numbers, tiles.size, shape, spectra)


def spectra_of(name: str, planes: Planes, shape: Shape, dtype: Any, limit: float = math.inf) -> Blocks:
    """Of `readable` planes, zero-padded to `shape`. An error calls them `name`."""
    spectra = new_spectra(shape, math.prod(planes.shape[:-2]), dtype)
    if not _fft(planes, shape, spectra, min(limit, float(np.finfo(dtype).max))):
        check_values(name, planes, limit)
    return spectra


def transform(name: str, planes: Planes, dtype: type) -> Transformed:
    """New spectra of samples, in order."""
    flat = planes.reshape(-1, *planes.shape[-3:]) if planes.ndim > 4 and isinstance(planes, np.ndarray) else planes
    return Transformed(spectra_of(name, readable(flat, dtype), planes.shape[-2:], dtype, LIMITS[dtype]), planes.shape)


def planes_of(spectra: Blocks, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `spectra_of`, in an array of `shape`."""
    planes = np.empty(shape, spectra.dtype)
    if not _inverse_fft(spectra, planes):
        raise overflow(planes.dtype)
    return planes


_fft = compiled(lambda job, planes, shape, spectra, limit: fft(job, whole(planes, limit), shape, spectra))
_inverse_fft = compiled(lambda job, spectra, planes: inverse_fft(job, spectra, planes.shape[-2:], whole(planes)))
