"""Real planes to and from spectra in the layout that the kernels share.

Spectra are (blocks, planes, 2, LANES): the real parts of 16 frequencies, then their imaginary parts, so
that SIMD lanes run across frequencies. A plane keeps rows 0 to H // 2 of its transform, in C order; the
others follow by symmetry. Two planes a and b share one complex transform of a + ib.
"""

from typing import Any

import numpy as np

from fastcf._fft import LANES, borrow_plan
from fastcf._memory import aligned, frozen
from fastcf._threads import run_ranges
from fastcf.solvers import _vector as v
from fastcf.solvers._vector import inlined, kernel, load, splat, store, width

ENTRY = 2 * LANES  # reals in one plane of one block
_CHUNK_BYTES = 256 << 10  # of complex planes in one plan, so that both its buffers stay in L2


def frequency_count(shape: tuple[int, int]) -> int:
    return (shape[0] // 2 + 1) * shape[1]


def block_count(shape: tuple[int, int]) -> int:
    return -(-frequency_count(shape) // LANES)


def new_spectra(shape: tuple[int, int], planes: int, dtype: Any, *, zeroed: bool = False) -> np.ndarray:
    return aligned((block_count(shape), planes, 2, LANES), dtype, zeroed=zeroed)


def _each_chunk(step: Any, planes: int, shape: tuple[int, int], dtype: type) -> None:
    """Call ``step(plan, work, first, last)`` on runs of planes that together cover them all."""
    pairs, size = (planes + 1) // 2, shape[0] * shape[1] * np.dtype(dtype).itemsize * 2
    batch = min(pairs, 1 << max(0, (_CHUNK_BYTES // size).bit_length() - 1))

    def run(start: int, stop: int) -> None:
        work = np.empty((4, (block_count(shape) + 2) * LANES), dtype)
        with borrow_plan(batch, shape, dtype, permuted=True) as plan:
            for chunk in range(start, stop):
                step(plan, work, 2 * batch * chunk, min(2 * batch * (chunk + 1), planes))

    run_ranges(run, -(-pairs // batch), 0.2 * pairs * size)


def forward(planes: np.ndarray, shape: tuple[int, int], out: np.ndarray, offset: int = 0) -> float:
    """Transform (P, h, w) planes, zero-padded to `shape`, into `out` from plane `offset` on.

    Returns their largest magnitude, which is not finite if any value is not.
    """
    planes, peaks = frozen(planes, out.dtype), np.empty(len(planes))

    def step(plan: Any, work: np.ndarray, first: int, last: int) -> None:
        _pair(planes, first, last, peaks, plan.space_rows, shape[1], plan.space_reals)
        plan.forward()
        _split(plan.frequency_reals, plan.frequency_rows, shape[1], peaks, first, last, work, out, offset)

    _each_chunk(step, len(planes), shape, out.dtype.type)
    return largest(peaks)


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

    def step(plan: Any, work: np.ndarray, first: int, last: int) -> None:
        _merge(spectra, first, last, work, plan.frequency_rows, shape[1], plan.frequency_reals)
        plan.backward()
        _unpair(plan.space_reals, plan.space_rows, shape[1], origin[0], origin[1], planes, first, last)

    _each_chunk(step, len(planes), shape, spectra.dtype.type)
    return planes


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


@kernel
def _pair(planes: Any, first: int, last: int, peaks: Any, row_of: Any, columns: int, space: Any) -> None:
    """Each plane is scaled to a peak of 1, so that a faint one is not lost in its partner's rounding."""
    _, h, w = planes.shape
    _, rows, pitch = space.shape
    step, zero = width(planes), splat(planes, 0)
    for p in range(first, last):
        peaks[p] = _peak(planes, p * h * w, h * w)
    for a in range(first, last, 2):
        b = min(a + 1, last - 1)
        a_scale = splat(planes, 1 / peaks[a] if peaks[a] > 1e-37 else 1.0)
        b_scale = splat(planes, 1 / peaks[b] if peaks[b] > 1e-37 else 1.0)
        for y in range(rows):
            at = ((a - first) // 2 * rows + row_of[y]) * pitch
            filled = w if y < h else 0
            for x in range(0, columns, step):
                real = imag = zero
                if x < filled:
                    real = v.load_within(planes, (a * h + y) * w + x, w - x) * a_scale
                    imag = v.load_within(planes, (b * h + y) * w + x, w - x) * b_scale
                store(space, at + 2 * x, v.zip_low(real, imag))
                store(space, at + 2 * x + step, v.zip_high(real, imag))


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
            for part in range(2 * (b - a + 1)):
                for lane in range(0, LANES, step):
                    store(out, at + part * LANES + lane, load(work, part * length + block * LANES + lane))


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
                store(z, here + 2 * x, v.zip_low(a_real - b_imag, a_imag + b_real))
                store(z, here + 2 * x + step, v.zip_high(a_real - b_imag, a_imag + b_real))
                if mirror_row != row_of[k]:
                    store(z, mirror - 2 * x, v.zip_low_reversed(a_real + b_imag, b_real - a_imag))
                    store(z, mirror - 2 * x + step, v.zip_high_reversed(a_real + b_imag, b_real - a_imag))
        for k in range(rows // 2 + 1, rows):
            y = row_of[k]
            z[pair, y, 0], z[pair, y, 1] = z[pair, y, 2 * columns], z[pair, y, 2 * columns + 1]


@kernel
def _unpair(z: Any, row_of: Any, columns: int, top: int, left: int, planes: Any, first: int, last: int) -> None:
    _, h, w = planes.shape
    for p in range(first, last):
        pair, part = (p - first) // 2, (p - first) % 2
        for y in range(h):
            row = row_of[y - top]
            for x in range(left):
                planes[p, y, x] = z[pair, row, np.uint64(2 * (columns - left + x) + part)]
            for x in range(w - left):
                planes[p, y, np.uint64(left + x)] = z[pair, row, np.uint64(2 * x + part)]
