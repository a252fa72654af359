"""Real 2-D transforms of a few planes at a time, between buffers that stay in cache.

FFTW's complex transforms are twice as fast as its real ones. So two neighbouring columns of a plane are read as
one complex column, transformed down, and split again; then the rows are transformed. Planes are never mixed,
so a faint one is as accurate beside a strong one as it is alone.
"""

import itertools
import math
from functools import lru_cache, partial
from typing import Self

import numpy as np

from fastcf._runtime._dispatch import kernels
from fastcf._runtime.checks import check_memory
from fastcf._runtime.fftw import make_plan, planner_generation, planner_lock
from fastcf._runtime.memory import CACHE_LINE, aligned, cached_property, ceil_div, round_up
from fastcf._runtime.passes import Step, plan_pass
from fastcf._runtime.simd import simd_variant

Shape = tuple[int, int]

SLACK = 64  # reals that a kernel may touch past the end of a buffer
_CHUNK_BYTES = 160 << 10  # of planes in one buffer
_FFTW_BATCH = 4  # its SIMD code takes this many transforms at once
_THIN_SIDE, _LONG_SIDE = 4, 32
_MAX_IDLE_COUNT, _MAX_IDLE_BYTES = 128, 64 << 20

_idle: dict[tuple, list["Transform"]] = {}
_clock = itertools.count()


def is_thin(shape: Shape) -> bool:
    """Such planes have too few columns to pair, or too few rows to halve."""
    return min(shape) < _THIN_SIDE and max(shape) >= _LONG_SIDE


def half_shape(shape: Shape) -> Shape:
    """The rows and columns of the frequencies that are kept. The others follow by symmetry."""
    if is_thin(shape):
        return min(shape), max(shape) // 2 + 1
    return shape[0] // 2 + 1, shape[1]


class Transform:
    """Plans and buffers for one thread. Get one from `borrow_transform`, in a ``with`` block.

    Planes are zero-padded to `shape`, and at most `columns` wide going in or coming out.
    """

    def __init__(self, chunk: int, shape: Shape, dtype: np.dtype, columns: int) -> None:
        self.chunk = chunk
        self.shape = shape
        self.dtype = dtype
        self.pool: list[Transform] = []
        self.last_used = next(_clock)
        self._complex = np.result_type(dtype, np.complex64)
        self._columns = columns
        size = self._buffer_size() + SLACK
        check_memory(f"transforms of {shape}", 3 * size * dtype.itemsize)
        self._buffers = aligned((3, round_up(size, CACHE_LINE)), dtype, zeroed=True)
        self.nbytes = self._buffers.nbytes
        self._space = self._space_in(0)
        self._flat = self._view(1, chunk, 2 * math.prod(half_shape(shape)))

    def forward(self, planes: np.ndarray, spectra: np.ndarray, first: int = 0) -> float:
        """Transform (P, h, w) planes into those of `spectra` from `first` on.

        Returns their 1-norm, which bounds every value and is not finite if any of them is not.
        """
        steps = self._forward_steps  # measuring a plan overwrites the buffers, so it comes first
        planes = self._oriented(planes)
        norm = 0.0
        for start in range(0, len(planes), self.chunk):
            part = planes[start : start + self.chunk]
            norm += kernels.copy_in(part, self._space)
            for step in steps:
                step()
            kernels.to_blocks(self._flat, spectra, first + start, len(part))
        return norm

    def inverse(self, spectra: np.ndarray, planes: np.ndarray, first: int = 0, shift: Shape = (0, 0)) -> None:
        """Fill (P, h, w) planes from those of `spectra` from `first` on, after rolling them by `shift`."""
        steps = self._inverse_steps
        pieces = self._rolled(planes, shift) if any(shift) else [(self._space, self._oriented(planes))]
        weight = 1 / (self.shape[0] * self.shape[1])
        for start in range(0, len(planes), self.chunk):
            kernels.from_blocks(spectra, first + start, min(self.chunk, len(planes) - start), self._flat, weight)
            for step in steps:
                step()
            for source, target in pieces:
                kernels.copy_out(source, target[start : start + self.chunk])

    def _rolled(self, planes: np.ndarray, shift: Shape) -> list[tuple[np.ndarray, np.ndarray]]:
        """The four corners of the buffer, each with the part of `planes` that it fills."""
        space = self._oriented(self._space)
        rows, columns = (
            [(slice(size - offset, None), slice(offset)), (slice(None), slice(offset, None))]
            for size, offset in zip(self.shape, shift, strict=True)
        )
        return [
            (self._oriented(space[:, source_rows, source_columns]), self._oriented(planes[:, to_rows, to_columns]))
            for (source_rows, to_rows), (source_columns, to_columns) in itertools.product(rows, columns)
        ]

    def _view(self, buffer: int, *shape: int) -> np.ndarray:
        return self._buffers[buffer, : math.prod(shape)].reshape(shape)

    def _oriented(self, planes: np.ndarray) -> np.ndarray:
        """The planes with their axes as they lie in the buffers."""
        return planes

    def _buffer_size(self) -> int:
        raise NotImplementedError

    def _space_in(self, buffer: int) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def _forward_steps(self) -> list[Step]:
        return self._steps(inverse=False)

    @cached_property
    def _inverse_steps(self) -> list[Step]:
        return self._steps(inverse=True)

    def _steps(self, *, inverse: bool) -> list[Step]:
        """What leads from planes in the first buffer to flat transforms in the second, or back."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.last_used = next(_clock)
        if self.nbytes <= _MAX_IDLE_BYTES:
            self.pool.append(self)


class ThinTransform(Transform):
    """FFTW's own real transform, along the longer side."""

    def _oriented(self, planes: np.ndarray) -> np.ndarray:
        return planes.swapaxes(1, 2) if self.shape[0] > self.shape[1] else planes

    def _buffer_size(self) -> int:
        return 2 * self.chunk * math.prod(half_shape(self.shape))

    def _space_in(self, buffer: int) -> np.ndarray:
        return self._view(buffer, self.chunk, *sorted(self.shape))

    def _steps(self, *, inverse: bool) -> list[Step]:
        half = self._flat.view(self._complex).reshape(self.chunk, *half_shape(self.shape))
        source, target = (half, self._space) if inverse else (self._space, half)
        return [make_plan(source, target, (1, 2), inverse=inverse)]


class PairedTransform(Transform):
    """Columns in pairs, then rows. A chunk's planes lie side by side, so that one pass serves all their columns."""

    def forward_down(self, planes: np.ndarray, half: np.ndarray) -> None:
        """Transform only the columns, into complex (P, H // 2 + 1, any width) `half`, viewed as reals."""
        steps = self._forward_down
        for start in range(0, len(planes), self.chunk):
            part = planes[start : start + self.chunk]
            kernels.copy_in(part, self._space)
            for step in steps:
                step()
            kernels.split_columns(self._packed, half[start:], len(part))

    def inverse_down(self, half: np.ndarray, planes: np.ndarray) -> None:
        """The inverse of `forward_down`."""
        steps = self._inverse_down
        for start in range(0, len(planes), self.chunk):
            kernels.join_columns(half[start : start + self.chunk], self._packed, 1 / self.shape[0])
            for step in steps:
                step()
            kernels.copy_out(self._space, planes[start : start + self.chunk])

    @cached_property
    def _pitch(self) -> int:
        """Reals in a row of all planes. An odd number of cache lines keeps the rows out of one cache set."""
        line = CACHE_LINE // self.dtype.itemsize
        return (ceil_div(self.chunk * self._columns + line, line) | 1) * line

    @cached_property
    def _half_rows(self) -> int:
        return round_up(self.chunk * (self.shape[0] // 2 + 1), _FFTW_BATCH)

    def _buffer_size(self) -> int:
        return max(self.shape[0] * self._pitch, 2 * self._half_rows * self.shape[1])

    def _space_in(self, buffer: int) -> np.ndarray:
        rows = self._view(buffer, self.shape[0], self._pitch)[:, : self.chunk * self._columns]
        return rows.reshape(self.shape[0], self.chunk, self._columns).swapaxes(0, 1)

    @cached_property
    def _packed(self) -> np.ndarray:
        return self._space_in(1)

    @cached_property
    def _forward_down(self) -> list[Step]:
        return self._down(inverse=False)

    @cached_property
    def _inverse_down(self) -> list[Step]:
        return self._down(inverse=True)

    def _down(self, *, inverse: bool) -> list[Step]:
        width = round_up(self.chunk * self._columns, 2 * _FFTW_BATCH)
        return self._pass(self.shape[0], self._pitch, width, 0, inverse)

    def _steps(self, *, inverse: bool) -> list[Step]:
        width = 2 * self.shape[1]
        across = self._pass(self._half_rows, width, width, 1, inverse)
        half = self._view(0, self.chunk, self.shape[0] // 2 + 1, width)
        if inverse:
            return [*across, partial(kernels.join_columns, half, self._packed, 1.0), *self._inverse_down]
        return [*self._forward_down, partial(kernels.split_columns, self._packed, half, self.chunk), *across]

    def _pass(self, rows: int, pitch: int, width: int, axis: int, inverse: bool) -> list[Step]:
        """A complex transform along one axis, from the first buffer to the second, or back."""
        first, second, spare = (self._view(buffer, rows, pitch)[:, :width] for buffer in range(3))
        source, target = (second, first) if inverse else (first, second)
        return plan_pass(source, target, spare, axis, inverse=inverse)


@lru_cache(1024)
def chunk_size(planes: int, shape: Shape, itemsize: int) -> int:
    """How many planes to transform at once. Chunks are made equal, because a plan always runs on a whole one."""
    most = max(_CHUNK_BYTES // (shape[0] * shape[1] * itemsize), 1)
    if planes > 16 * most:  # the waste in the last chunk is small, and one plan then serves any number
        return most
    return ceil_div(planes, ceil_div(planes, most))


def borrow_transform(planes: int, shape: Shape, dtype: np.dtype, columns: int) -> Transform:
    """A transform that no other thread holds, sized for this many planes of at most `columns` columns."""
    chunk = chunk_size(planes, shape, dtype.itemsize)
    arguments = (chunk, shape, dtype, columns + columns % 2)
    key = (arguments, simd_variant(), planner_generation())
    try:
        return _idle[key].pop()
    except LookupError:
        transform = (ThinTransform if is_thin(shape) else PairedTransform)(*arguments)
    with planner_lock:
        _evict(room=transform.nbytes)
        transform.pool = _idle.setdefault(key, [])
    return transform


def _evict(room: int) -> None:
    """Drop the least recently used transforms until one more fits."""
    last_used = {key: max((each.last_used for each in tuple(pool)), default=math.inf) for key, pool in _idle.items()}
    count = 1
    for key in sorted(last_used, key=last_used.__getitem__, reverse=True):
        pool = tuple(_idle[key])
        count += max(len(pool), 1)
        room += sum(each.nbytes for each in pool)
        if count > _MAX_IDLE_COUNT or room > _MAX_IDLE_BYTES:
            _idle.pop(key).clear()
