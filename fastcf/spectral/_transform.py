"""Real 2-D transforms of a few planes at a time, in scratch that stays in cache."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fastcf._runtime import CACHE_LINE, ceil_div, round_up
from fastcf._runtime.jobs import Job, Operand, planner
from fastcf.spectral._fftw import steps
from fastcf.spectral._layout import Packing, Shape
from fastcf.spectral._passes import BATCH, pass_time, transform_columns

Copy = Callable[[Operand, Operand], None]

_CHUNK_BYTES = 96 << 10  # of planes; a few buffers of this size fit in L2
_PLANE_SLACK = 2 * CACHE_LINE  # bytes after a plane, for whole vectors and the wrapped values
_COPY_TIME = 0.3  # nanoseconds a complex value, for all that lies round the passes
_CACHED_CELLS = 1 << 16


@lru_cache(4096)
def transform_time(shape: Shape) -> float:
    """Of one float32 plane, roughly, in nanoseconds."""
    rows, columns, _ = Packing.of(shape)
    cache_misses = 0.1 * max((rows * columns // _CACHED_CELLS).bit_length(), 0)
    passes = round_up(columns, BATCH if columns > 2 else 1) * pass_time(rows) + rows * pass_time(columns)
    return 10 + passes + (_COPY_TIME + cache_misses) * rows * columns


def fast_shape(least: Shape) -> Shape:
    """The quickest shape to transform, and to work on, of those no smaller than `least`."""
    if least[1] == 1:
        return fast_shape(least[::-1])[::-1] if least[0] > 1 else least
    return _fast_length(least[0]), 2 * _fast_length(ceil_div(least[1], 2))


@lru_cache(4096)
def _fast_length(least: int) -> int:
    step = 1 << max(least.bit_length() - 6, 0)
    return min(range(round_up(least, step), 2 * least, step), key=lambda length: pass_time(length) + length)


def fft_of(job: Job, fill: Copy, planes: Operand, size: Shape, shape: Shape, spectra: Operand) -> None:
    """Transform planes of at most `size`, zero-padded to `shape`. `planes` has an item for each.

    ``fill(items, space)`` records how a chunk of them comes into (P, H, about size[1]) scratch, padding included.
    """
    packing = Packing.of(shape)
    rows, columns = (1, shape[0]) if shape[1] == 1 else size

    def filled() -> Operand:
        z = _buffer(job, chunk.length, packing.rows, ceil_div(columns, packing.width), spectra.dtype, BATCH)
        space = _reals(job, z, packing, round_up(columns, packing.width), spectra.dtype)
        fill(planes[chunk], space.rearranged(0, 2, 1) if shape[1] == 1 else space)
        if packing.width == 1:
            job.call(steps.kernel("to_complex", z.dtype), space, z)
        return z

    with _chunks(job, planes, shape, spectra) as chunk:
        part = spectra[:, : len(planes)][:, chunk]
        z = _two_passes(job, filled, part, packing, rows, (packing.needed_rows, packing.columns), inverse=False)
        kernel = steps.kernel("split" if packing.width == 2 else "unzip", z.dtype)
        job.call(kernel, z, _twiddles(packing.columns, part.dtype), packing.kept, part)


def inverse_fft_to(job: Job, drain: Copy, planes: Operand, size: Shape, shape: Shape, spectra: Operand) -> None:
    """The inverse of `fft_of`: ``drain(items, space)`` gets the top-left `size` of each plane."""
    packing = Packing.of(shape)
    rows, columns = size[::-1] if shape[1] == 1 else size

    def filled() -> Operand:
        z = _buffer(job, chunk.length, packing.rows, packing.columns, part.dtype)
        kernel = steps.kernel("join" if packing.width == 2 else "zip", z.dtype)
        job.call(kernel, z, _twiddles(packing.columns, part.dtype), packing.kept, part)
        return z

    with _chunks(job, planes, shape, spectra) as chunk:
        part = spectra[:, : len(planes)][:, chunk]
        wanted = (rows, ceil_div(columns, packing.width))
        z = _two_passes(job, filled, part, packing, packing.needed_rows, wanted, inverse=True)
        space = _reals(job, z.corner(*wanted), packing, columns, part.dtype)
        if packing.width == 1:
            job.call(steps.kernel("to_real", z.dtype), space, z)
        drain(planes[chunk], space.rearranged(0, 2, 1) if shape[1] == 1 else space)


def _chunks(job: Job, planes: Operand, shape: Shape, spectra: Operand) -> Any:
    """A shared loop over equal chunks, because a plan always runs on a whole one."""
    nanoseconds = len(planes) * transform_time(shape)
    most = max(_CHUNK_BYTES // (shape[0] * shape[1] * spectra.itemsize), 1)
    count = round_up(ceil_div(len(planes), most), job.threads_for(nanoseconds))
    return job.shared(planes, nanoseconds, ceil_div(len(planes), count))


def _buffer(job: Job, planes: int, rows: int, columns: int, real: np.dtype, multiple: int = 1) -> Operand:
    """Complex scratch with spare rows. Rows of a large power of two are padded, or they would share a cache set."""
    itemsize = 2 * real.itemsize
    pitch = round_up(columns, multiple) if columns > multiple // 2 else columns
    if pitch * itemsize % (4 * CACHE_LINE) == 0 and rows > 8:
        pitch += CACHE_LINE // itemsize
    plane = round_up(max(round_up(rows, BATCH), rows + 1) * pitch * itemsize + _PLANE_SLACK, CACHE_LINE) // itemsize
    return job.scratch((planes * plane,), f"c{itemsize}").view((planes, rows, columns), (plane, pitch, 1))


def _reals(job: Job, z: Operand, packing: Packing, columns: int, real: np.dtype) -> Operand:
    """The real planes that `z` stands for, which are the same memory if columns are paired."""
    planes, rows, _ = z.shape
    pairs = z if packing.width == 2 else _buffer(job, planes, rows, ceil_div(columns, 2), real)
    return pairs.view((planes, rows, columns), (2 * pairs.pitches[0], 2 * pairs.pitches[1], 1), real)


def _two_passes(
    job: Job, filled: Callable[[], Operand], spectra: Operand, packing: Packing, rows: int, wanted: Shape, inverse: bool
) -> Operand:
    """Transforms that are whole in their `wanted` corner. The planes have zeros past `rows`, and may be too narrow."""
    height, width, _ = packing
    turned = _buffer(job, spectra.shape[1], width, height, spectra.dtype, BATCH if height % 2 else 1)
    with job.scope():  # so that the result takes the place of the source in the cache
        z = filled()
        columns = z.shape[2]
        transform_columns(job, z, turned.corner(columns, height), rows, wanted[0], inverse)
    if columns < width:
        job.call(steps.kernel("clear", z.dtype), turned[:, columns:])
    result = _buffer(job, len(z), height, width, spectra.dtype)
    transform_columns(
        job, turned.corner(width, wanted[0]), result.corner(wanted[0], width), columns, wanted[1], inverse
    )
    return result


@planner
def _twiddles(width: int, dtype: np.dtype) -> np.ndarray:
    """Half the real and imaginary parts of t and -t for each column, and then for a vector's worth more."""
    columns = np.arange(width + CACHE_LINE) % width
    # Folded, so that a frequency and its negative come out as exact conjugates.
    parts = np.sin(np.pi / width * np.array([width / 2 - columns, -np.minimum(columns, width - columns)]))
    return (parts[:, :, None] * [0.5, -0.5]).astype(dtype).reshape(2, -1)
