"""Real planes to and from spectra in the layout that the kernels share.

Spectra are (blocks, planes, 2, LANES): the real parts of 16 frequencies, then their imaginary parts, so
that SIMD lanes run across frequencies. A plane keeps rows 0 to H // 2 of its transform, in C order; the
others follow by symmetry. Two planes a and b share one complex transform of a + ib.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastcf._runtime import LANES, aligned, borrow_plan, frozen, run_ranges, threads_for
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.vector import inlined, kernel, load, splat, store, width

ENTRY = 2 * LANES  # reals in one plane of one block
_CHUNK_BYTES = 300 << 10  # of complex planes in one plan, so that both its buffers stay in L2
_CACHE_BYTES = 8 << 20  # spectra larger than this would be evicted before they are read


def frequency_count(shape: tuple[int, int]) -> int:
    return (shape[0] // 2 + 1) * shape[1]


def block_count(shape: tuple[int, int]) -> int:
    return -(-frequency_count(shape) // LANES)


def new_spectra(shape: tuple[int, int], planes: int, dtype: Any, *, zeroed: bool = False) -> np.ndarray:
    return aligned((block_count(shape), planes, 2, LANES), dtype, zeroed=zeroed)


class _Transformer:
    """A borrowed plan, sized to take a stack of (P, h, w) planes a cache-sized chunk at a time."""

    def __init__(self, planes: tuple[int, ...], shape: tuple[int, int], dtype: type, used: int) -> None:
        self.plan = borrow_plan(_chunk_pairs(planes[0], shape, dtype), shape, dtype, used)
        self._work: np.ndarray = np.empty((4, (block_count(shape) + 2) * LANES), dtype)
        self._peaks = np.empty(planes[0])

    def forward(self, planes: np.ndarray, first: int, last: int, out: np.ndarray, offset: int) -> None:
        plan, peaks = self.plan, self._peaks
        for start in range(first, last, 2 * plan.batch):
            stop = min(start + 2 * plan.batch, last)
            _pair(planes, start, stop, peaks, plan.space_rows, plan.shape[1], plan.space_reals)
            plan.forward()
            _split(
                plan.frequency_reals, plan.frequency_rows, plan.shape[1], peaks, start, stop, self._work, out, offset
            )

    def peak(self, first: int, last: int) -> float:
        """The largest magnitude that `forward` met, which is not finite if any value was not."""
        return largest(self._peaks[first:last])

    def inverse(self, spectra: np.ndarray, first: int, last: int, planes: np.ndarray, top: int, left: int) -> None:
        plan = self.plan
        for start in range(first, last, 2 * plan.batch):
            stop = min(start + 2 * plan.batch, last)
            _merge(spectra, start, stop, self._work, plan.frequency_rows, plan.shape[1], plan.frequency_reals)
            plan.backward()
            _unpair(plan.space_reals, plan.space_rows, plan.shape[1], top, left, planes, start, stop)


def _chunk_pairs(planes: int, shape: tuple[int, int], dtype: type) -> int:
    """Chunks are made equal, because a plan always transforms a whole one."""
    pairs, fit = (planes + 1) // 2, _CHUNK_BYTES // (shape[0] * shape[1] * (8 if dtype is np.float32 else 16))
    return -(-pairs // -(-pairs // max(fit, 1)))


def _transform_time(planes: int, shape: tuple[int, int]) -> float:
    return 0.7 * planes * shape[0] * shape[1]


def _in_parallel(step: Any, planes: np.ndarray, shape: tuple[int, int], used: int) -> None:
    """Call ``step(transformer, first, last)`` on runs of whole chunks."""
    chunk = 2 * _chunk_pairs(len(planes), shape, planes.dtype.type)

    def run(start: int, stop: int) -> None:
        transformer = _Transformer(planes.shape, shape, planes.dtype.type, used)
        with transformer.plan:
            step(transformer, start * chunk, min(stop * chunk, len(planes)))

    run_ranges(run, -(-len(planes) // chunk), _transform_time(len(planes), shape))


def forward(planes: np.ndarray, shape: tuple[int, int], out: np.ndarray) -> float:
    """Transform (P, h, w) planes, zero-padded to `shape`, into the first planes of `out`.

    Returns their largest magnitude, which is not finite if any value is not.
    """
    planes, peaks = frozen(planes, out.dtype), []

    def step(transformer: _Transformer, first: int, last: int) -> None:
        transformer.forward(planes, first, last, out, 0)
        peaks.append(transformer.peak(first, last))

    _in_parallel(step, planes, shape, planes.shape[2])
    return peaks[0] if len(peaks) == 1 else float(np.max(peaks))


def forward_each(maps: list[np.ndarray], shape: tuple[int, int], out: np.ndarray) -> None:
    """Transform (K, h, w) maps of any sizes into `out`, one after another."""
    channels, used = len(maps[0]), max(planes.shape[2] for planes in maps)

    def run(start: int, stop: int) -> None:
        transformer = _Transformer(maps[0].shape, shape, out.dtype.type, used)
        with transformer.plan:
            for index in range(start, stop):
                transformer.forward(frozen(maps[index]), 0, channels, out, index * channels)

    run_ranges(run, len(maps), _transform_time(len(maps) * channels, shape))


def transformed(planes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The spectra of (P, h, w) planes, zero-padded to `shape`."""
    spectra = new_spectra(shape, len(planes), planes.dtype)
    forward(planes, shape, spectra)
    return spectra


def inverse(
    spectra: np.ndarray, shape: tuple[int, int], size: tuple[int, int], origin: tuple[int, int] = (0, 0)
) -> np.ndarray:
    """Transform back, and return the (P, *size) window whose corner, wrapped around, is at -origin."""
    planes = np.empty((spectra.shape[1], *size), spectra.dtype)
    used = shape[1] if origin[1] else size[1]
    _in_parallel(lambda transformer, *span: transformer.inverse(spectra, *span, planes, *origin), planes, shape, used)
    return planes


@contextmanager
def round_trips(
    planes: tuple[int, int, int], shape: tuple[int, int], dtype: type, operate: Callable[[np.ndarray], None]
) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    """Yield a function that transforms such planes, lets `operate` change the spectra, and transforms back.

    It keeps its plan and buffers between calls: on small windows, getting them costs more than the work.
    """
    spectra, count = new_spectra(shape, planes[0], dtype), planes[0]
    transformer = _Transformer(planes, shape, dtype, planes[2])

    def alone(x: np.ndarray) -> np.ndarray:
        result: np.ndarray = np.empty(planes, dtype)
        transformer.forward(frozen(x).reshape(planes), 0, count, spectra, 0)
        operate(spectra)
        transformer.inverse(spectra, 0, count, result, 0, 0)
        return result.reshape(x.shape)

    def threaded(x: np.ndarray) -> np.ndarray:
        forward(x.reshape(planes), shape, spectra)
        operate(spectra)
        return inverse(spectra, shape, planes[1:]).reshape(x.shape)

    with transformer.plan:
        yield alone if threads_for(_transform_time(count, shape)) == 1 else threaded


def largest(values: np.ndarray) -> float:
    """The largest magnitude in a float array, which is not finite if any value is not."""
    return _largest(frozen(values).reshape(-1))


@inlined
def _peak(values: Any, start: int, count: int) -> float:
    peak, step = splat(values, 0), width(values)
    whole = count // step * step
    for i in range(0, whole, step):
        peak = v.larger_magnitude(peak, load(values, start + i))
    return v.largest_lane(v.larger_magnitude(peak, v.load_within(values, start + whole, count - whole)))


@kernel
def _largest(values: Any) -> float:
    return _peak(values, 0, values.size)


@inlined
def _store_complex(z: Any, at: int, room: int, real: Any, imag: Any) -> None:
    v.store_within(z, at, 2 * room, v.zip_low(real, imag))
    v.store_within(z, at + width(z), 2 * room - width(z), v.zip_high(real, imag))


@kernel
def _pair(planes: Any, first: int, last: int, peaks: Any, row_of: Any, columns: int, space: Any) -> None:
    """Each plane is scaled to a peak of 1, so that a faint one is not lost in its partner's rounding."""
    _, h, w = planes.shape
    _, rows, pitch = space.shape
    step, zero = width(planes), splat(planes, 0)
    for a in range(first, last, 2):
        b = min(a + 1, last - 1)
        peaks[a], peaks[b] = _peak(planes, a * h * w, h * w), _peak(planes, b * h * w, h * w)
        a_scale = splat(planes, 1 / peaks[a] if peaks[a] > 1e-37 else 1.0)
        b_scale = splat(planes, 1 / peaks[b] if peaks[b] > 1e-37 else 1.0)
        for y in range(rows):
            at = ((a - first) // 2 * rows + row_of[y]) * pitch
            filled = w if y < h else 0
            for x in range(0, columns, step):
                real = imag = zero
                if x < filled:
                    v.prefetch(planes, ((a + 2) * h + y) * w + x)
                    v.prefetch(planes, ((a + 3) * h + y) * w + x)
                    real = v.load_within(planes, (a * h + y) * w + x, w - x) * a_scale
                    imag = v.load_within(planes, (b * h + y) * w + x, w - x) * b_scale
                _store_complex(space, at + 2 * x, columns - x, real, imag)


@kernel
def _split(
    z: Any, row_of: Any, columns: int, peaks: Any, first: int, last: int, work: Any, out: Any, offset: int
) -> None:
    """A = (Z[f] + conj Z[-f]) / 2 and B = (Z[f] - conj Z[-f]) / 2i.

    Column 0 is repeated after the last, so that column -x is at `columns - x` for every x.
    """
    _, rows, pitch = z.shape
    step, length, count = width(z), work.shape[1], (rows // 2 + 1) * columns
    for a in range(first, last, 2):
        pair, b = (a - first) // 2, min(a + 1, last - 1)
        a_scale = splat(z, 0.5 * peaks[a] if peaks[a] > 1e-37 or peaks[a] == 0 else 0.5)
        b_scale = splat(z, 0.5 * peaks[b] if peaks[b] > 1e-37 or peaks[b] == 0 else 0.5)
        for y in range(rows):
            z[pair, y, 2 * columns], z[pair, y, 2 * columns + 1] = z[pair, y, 0], z[pair, y, 1]
        for k in range(rows // 2 + 1):
            here = (pair * rows + row_of[k]) * pitch
            mirror = (pair * rows + row_of[rows - k if k else 0]) * pitch + 2 * (columns + 1 - step)
            for x in range(0, columns, step):
                low, high = load(z, here + 2 * x), load(z, here + 2 * x + step)
                real, imag = v.evens(low, high), v.odds(low, high)
                low, high = load(z, mirror - 2 * x), load(z, mirror - 2 * x + step)
                mirror_real, mirror_imag = v.evens_reversed(low, high), v.odds_reversed(low, high)
                at = k * columns + x
                store(work, at, (real + mirror_real) * a_scale)
                store(work, at + length, (imag - mirror_imag) * a_scale)
                store(work, at + 2 * length, (imag + mirror_imag) * b_scale)
                store(work, at + 3 * length, (mirror_real - real) * b_scale)
        for part in range(4):
            for lane in range(0, LANES, step):
                store(work, part * length + count + lane, splat(z, 0))
        for block in range(out.shape[0]):
            at = (block * out.shape[1] + offset + a) * ENTRY
            for part in range(4):
                for lane in range(0, LANES if part < 2 or b > a else 0, step):
                    value = load(work, part * length + block * LANES + lane)
                    if out.nbytes > _CACHE_BYTES:
                        v.store_past_cache(out, at + part * LANES + lane, value)
                    else:
                        store(out, at + part * LANES + lane, value)
    v.fence()


@kernel
def _merge(spectra: Any, first: int, last: int, work: Any, row_of: Any, columns: int, z: Any) -> None:
    """Z[f] = A + iB and Z[-f] = conj A + i conj B, divided by the transform's size."""
    _, rows, pitch = z.shape
    step, length, scale = width(z), work.shape[1], splat(z, 1 / (rows * columns))
    for a in range(first, last, 2):
        pair, parts = (a - first) // 2, 2 * min(2, last - a)
        for block in range(spectra.shape[0]):
            at = (block * spectra.shape[1] + a) * ENTRY
            for part in range(4):
                for lane in range(0, LANES, step):
                    value = load(spectra, at + part * LANES + lane) * scale if part < parts else splat(z, 0)
                    store(work, part * length + block * LANES + lane, value)
        for k in range(rows // 2 + 1):
            mirror_row = row_of[rows - k if k else 0]
            here = (pair * rows + row_of[k]) * pitch
            mirror = (pair * rows + mirror_row) * pitch + 2 * (columns + 1 - step)
            for x in range(0, columns, step):
                at = k * columns + x
                a_real, a_imag = load(work, at), load(work, at + length)
                b_real, b_imag = load(work, at + 2 * length), load(work, at + 3 * length)
                _store_complex(z, here + 2 * x, columns - x, a_real - b_imag, a_imag + b_real)
                if mirror_row != row_of[k]:
                    real, imag, spare = (v.reverse(a_real + b_imag), v.reverse(b_real - a_imag), step - columns + x)
                    v.store_between(z, mirror - 2 * x, 2 * spare, step, v.zip_low(real, imag))
                    v.store_between(z, mirror - 2 * x + step, 2 * spare - step, step, v.zip_high(real, imag))
        for k in range(rows // 2 + 1, rows):
            y = row_of[k]
            z[pair, y, 0], z[pair, y, 1] = z[pair, y, 2 * columns], z[pair, y, 2 * columns + 1]


@kernel
def _unpair(z: Any, row_of: Any, columns: int, top: int, left: int, planes: Any, first: int, last: int) -> None:
    _, h, w = planes.shape
    _, rows, pitch = z.shape
    step = width(z)
    for a in range(first, last, 2):
        for source, to, count in ((columns - left, 0, left), (0, left, w - left)):
            for x in range(0, count, step):
                for y in range(h):
                    at = ((a - first) // 2 * rows + row_of[y - top]) * pitch + 2 * (source + x)
                    low, high = load(z, at), load(z, at + step)
                    v.store_within(planes, (a * h + y) * w + to + x, count - x, v.evens(low, high))
                    if a + 1 < last:
                        v.store_within(planes, ((a + 1) * h + y) * w + to + x, count - x, v.odds(low, high))
