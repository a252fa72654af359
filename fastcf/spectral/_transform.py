"""Real 2-D transforms of a few planes at a time, in scratch that stays in cache."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fastcf._runtime import CACHE_LINE, Job, Operand, ceil_div, planner, round_up
from fastcf.spectral._dispatch import steps
from fastcf.spectral._layout import Packing, Shape
from fastcf.spectral._passes import BATCH, pass_time, transform_columns

Copy = Callable[[Operand, Operand], None]

_CHUNK_BYTES = 12 << 10  # of planes; a few buffers of this size fit in L1
_ROW_SLACK = 2 * CACHE_LINE  # bytes after a plane, for whole vectors and the wrapped values
_COPY_TIME = 0.3  # nanoseconds a complex value, for all that lies round the passes
_CACHED_CELLS = 1 << 16


@lru_cache(4096)
def transform_time(shape: Shape) -> float:
    """Of one float32 plane, roughly, in nanoseconds."""
    rows, columns, _ = Packing.of(shape)
    cache_misses = 0.1 * max((rows * columns // _CACHED_CELLS).bit_length(), 0)
    passes = round_up(columns, BATCH if columns > 2 else 1) * pass_time(rows) + rows * pass_time(columns)
    return 10 + passes + (_COPY_TIME + cache_misses) * rows * columns


@lru_cache(4096)
def fast_shape(least: Shape) -> Shape:
    """The quickest shape to transform, and to work on, of those no smaller than `least`."""
    rows, columns = (_fast_length(length) for length in (least[0], ceil_div(least[1], 2)))
    if least[1] == 1:
        return (2 * _fast_length(ceil_div(least[0], 2)) if least[0] > 1 else 1), 1
    return rows, 2 * columns


def _fast_length(least: int) -> int:
    step = 1 << max(least.bit_length() - 6, 0)
    lengths = range(round_up(least, step), 2 * least, step)
    return min(lengths, key=lambda length: pass_time(length) + length)


def fft_of(job: Job, fill: Copy, planes: Operand, size: Shape, shape: Shape, spectra: Operand) -> None:
    """Transform planes of at most `size`, zero-padded to `shape`. `planes` has an item for each.

    ``fill(items, space)`` records how a chunk of them comes into (P, H, about size[1]) scratch, padding included.
    """
    with job.shared(planes, _chunk_size(job, len(planes), shape, spectra.dtype)) as chunk:
        space = _new_space(job, chunk.length, shape, size[1], spectra.dtype)
        fill(planes[chunk], space)
        _forward(job, space, shape, size[0], spectra[:, : len(planes)][:, chunk])


def inverse_fft_to(job: Job, drain: Copy, planes: Operand, size: Shape, shape: Shape, spectra: Operand) -> None:
    """The inverse of `fft_of`: ``drain(items, space)`` gets the top-left `size` of each plane."""
    with job.shared(planes, _chunk_size(job, len(planes), shape, spectra.dtype)) as chunk:
        drain(planes[chunk], _inverse(job, spectra[:, : len(planes)][:, chunk], shape, size))


def _chunk_size(job: Job, planes: int, shape: Shape, dtype: Any) -> int:
    """How many planes to transform at once. Chunks are made equal, because a plan always runs on a whole one."""
    most = max(_CHUNK_BYTES // (shape[0] * shape[1] * np.dtype(dtype).itemsize), 1)
    return ceil_div(planes, round_up(ceil_div(planes, most), job.sharers))


def _new_space(job: Job, planes: int, shape: Shape, columns: int, dtype: Any) -> Operand:
    """Scratch for `_forward`: planes of `shape`, but with room only for about the first `columns` columns."""
    packing = Packing.of(shape)
    if shape[1] == 1:
        return _buffer(job, planes, 1, shape[0], dtype).rearranged(0, 2, 1)
    columns = round_up(columns, 2) if packing.is_paired else columns
    return _buffer(job, planes, shape[0], columns, dtype, BATCH * (2 if packing.is_paired else 1))


def _forward(job: Job, space: Operand, shape: Shape, rows: int, spectra: Operand) -> None:
    """Transform the planes of `space`, which hold zeros past their first `rows` rows, into those of `spectra`."""
    packing = Packing.of(shape)
    if shape[1] == 1:
        space, rows = space.rearranged(0, 2, 1), 1
    z = _as_complex(job, space, packing)
    kept_rows = packing.rows if packing.is_paired else packing.rows // 2 + 1
    z = _both_passes(job, z, packing, rows, (kept_rows, packing.columns), inverse=False)
    z = z.view((len(z), packing.rows, packing.columns), z.pitches)
    job.call(steps.KERNELS["to_blocks"], z, _twiddles(packing, space.dtype), packing.kept, spectra)


def _inverse(job: Job, spectra: Operand, shape: Shape, size: Shape) -> Operand:
    """Scratch with at least the top-left `size` of the planes that have these spectra."""
    packing = Packing.of(shape)
    rows, columns = size[::-1] if shape[1] == 1 else size
    z = _buffer(job, spectra.shape[1], packing.rows, packing.columns, np.result_type(spectra.dtype, np.complex64))
    job.call(steps.KERNELS["from_blocks"], z, _twiddles(packing, spectra.dtype), packing.kept, spectra)
    if packing.is_paired:
        z = _both_passes(job, z, packing, packing.rows, (rows, ceil_div(columns, 2)), inverse=True)
        space = z.view((len(z), rows, columns), (2 * z.pitches[0], 2 * z.pitches[1], 1), spectra.dtype)
    else:
        z = _both_passes(job, z, packing, packing.rows // 2 + 1, (rows, columns), inverse=True)
        space = _buffer(job, len(z), rows, columns, spectra.dtype)
        job.call(steps.KERNELS["to_real"], space, z)
    return space.rearranged(0, 2, 1) if shape[1] == 1 else space


def _buffer(job: Job, planes: int, rows: int, columns: int, dtype: Any, multiple: int = 1) -> Operand:
    """With spare rows for the passes. Rows of a large power of two are padded, or they would share a cache set."""
    itemsize = np.dtype(dtype).itemsize
    pitch = round_up(columns, multiple) if columns > multiple // 2 else columns
    if pitch * itemsize % (4 * CACHE_LINE) == 0 and rows > 8:
        pitch += CACHE_LINE // itemsize
    spare_rows = max(round_up(rows, BATCH), rows + 1)
    plane = round_up(spare_rows * pitch * itemsize + _ROW_SLACK, CACHE_LINE) // itemsize
    return job.scratch((planes * plane,), dtype).view((planes, rows, columns), (plane, pitch, 1))


def _as_complex(job: Job, space: Operand, packing: Packing) -> Operand:
    planes, rows, columns = space.shape
    dtype = np.result_type(space.dtype, np.complex64)
    if packing.is_paired:
        return space.view((planes, rows, columns // 2), (space.pitches[0] // 2, space.pitches[1] // 2, 1), dtype)
    z = _buffer(job, planes, rows, columns, dtype, BATCH)
    job.call(steps.KERNELS["to_complex"], space, z)
    return z


def _both_passes(job: Job, z: Operand, packing: Packing, rows: int, wanted: Shape, inverse: bool) -> Operand:
    """The `wanted` corner of the transforms of `z`, which has zeros past `rows` and lacks its columns of zeros."""
    planes, _, columns = z.shape
    turned = _buffer(job, planes, packing.columns, packing.rows, z.dtype, BATCH if packing.rows % 2 else 1)
    if packing.rows == 1 and columns == packing.columns:
        turned = z.rearranged(0, 2, 1)
    else:
        transform_columns(job, z, turned.corner(columns, packing.rows), rows, wanted[0], inverse)
    if columns < packing.columns:
        job.call(steps.KERNELS["clear"], turned[:, columns:])
    result = _buffer(job, planes, packing.rows, packing.columns, z.dtype).corner(wanted[0], packing.columns)
    transform_columns(job, turned.corner(packing.columns, wanted[0]), result, columns, wanted[1], inverse)
    return result


@planner
def _twiddles(packing: Packing, dtype: np.dtype) -> np.ndarray:
    """Half the real and imaginary parts of t and -t for each column, and then for a vector's worth more."""
    if not packing.is_paired:
        return np.empty((0, 0))
    width = packing.columns
    columns = np.arange(width + CACHE_LINE) % width
    # Folded, so that a frequency and its negative come out as exact conjugates.
    parts = np.sin(np.pi / width * np.array([width / 2 - columns, -np.minimum(columns, width - columns)]))
    return (parts[:, :, None] * [0.5, -0.5]).astype(dtype).reshape(2, -1)
