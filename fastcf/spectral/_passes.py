"""Complex transforms of the columns of planes, each by the fastest means for its length.

The results come out as rows. That is what FFTW's quickest codelets do, and two such passes make a 2-D transform.
"""

import math
from functools import lru_cache

import numpy as np

from fastcf._runtime import aligned, ceil_div, round_up
from fastcf._runtime.jobs import Job, Operand, planner
from fastcf.spectral._fftw import execute, steps

BATCH = 4  # columns that a pass takes at once; it may write that many rows
# Nanoseconds a complex float32 in FFTW's straight-line code. The even lengths store whole vectors.
# That for 128 runs at a third of its speed in some processes, probably by outgrowing a CPU cache.
_CODELETS = {1: 0.0, 2: 0.12, 4: 0.12, 6: 0.15, 8: 0.16, 10: 0.2, 12: 0.19, 14: 0.24, 16: 0.2, 20: 0.23, 32: 0.25}
_CODELETS |= {64: 0.3, 3: 0.25, 5: 0.28, 7: 0.33, 9: 0.39, 11: 0.45, 13: 0.5, 15: 0.43, 25: 0.51}
_RADICES = {2: 5, 3: 7, 4: 7, 5: 11, 6: 9, 8: 12}  # and the vector steps that joining their parts takes a result
_STRIP_BYTES = 20 << 10  # of parts, which stay in L1
_MATRIX = 0  # in place of a radix
_VECTOR_STEP = 0.14  # nanoseconds for one multiply-add of whole registers


def _options(length: int, inputs: int, outputs: int, lanes: int) -> dict[int, float]:
    """The nanoseconds a value with each radix. With 1, FFTW does it all."""
    rough_part = length
    for prime in (2, 3, 5, 7, 11, 13):  # it has no SIMD code for larger factors
        while rough_part % prime == 0:
            rough_part //= prime
    whole = _CODELETS.get(length, 0.55 + 0.04 * math.log2(length) if length % 16 == 0 else 1.3)
    options = {1: whole + 0.4 * min(rough_part - 1, 60)}
    options[_MATRIX] = _VECTOR_STEP * (2.3 * inputs + 5) * _strips(length, outputs, lanes) / length
    for radix in _RADICES:
        short, remainder = divmod(length, radix)
        if not remainder and short in _CODELETS and short > 1:
            options[radix] = _CODELETS[short] + _VECTOR_STEP * _RADICES[radix] * ceil_div(short, lanes) / short
    return options


def _strips(length: int, outputs: int, lanes: int) -> int:
    """Of a matrix that gives these outputs. If it is to give all, half of it does."""
    return ceil_div(length // 2 + 1 if outputs == length else outputs, lanes)


@lru_cache(4096)
def pass_time(length: int) -> float:
    """Roughly, in nanoseconds for a whole column of complex float32, with any instruction set."""
    return length * min(_options(length, length, length, 8).values())


def transform_columns(job: Job, source: Operand, target: Operand, inputs: int, outputs: int, inverse: bool) -> None:
    """From (P, n, columns) to (P, columns, n), without normalising.

    Only the first `inputs` rows of the source hold anything but zeros, and only `outputs` results are wanted.
    """
    planes, length, columns = source.shape
    lanes = steps.REGISTER_BYTES // source.itemsize
    options = _options(length, inputs, outputs, lanes)
    radix = min(options, key=options.__getitem__) if columns > 1 else 1
    if radix == _MATRIX:
        matrix = _matrix(length, inputs, outputs, lanes, source.dtype, inverse)
        job.call(steps.kernel("matrix_pass", source.dtype), source, matrix, target[:, :, :outputs])
        return
    short = length // radix
    if short in _CODELETS and columns > 2:
        columns = round_up(columns, 32 // source.itemsize)
    plane, row, _ = source.pitches
    if radix == 1:
        execute(job, source.view((planes, columns, length), (plane, 1, row)), target.corner(columns, length), inverse)
        return
    # FFTW transforms every radix-th value, and one Cooley-Tukey stage joins the results while they are in L1.
    most = max(_STRIP_BYTES // (length * source.itemsize), 2 * BATCH)
    width = max(each for each in range(1, most + 1) if columns % each == 0 and (each % BATCH == 0 or columns % BATCH))
    count = max(each for each in range(1, most // columns + 2) if planes % each == 0)
    nanoseconds = columns * pass_time(length) / 8  # an only plane is shared if it is large enough to bear the traffic
    with job.each(planes, count) as some, job.shared(columns, nanoseconds, width) as strip:
        parts = job.scratch((count, radix, width, short), source.dtype)
        decimated = source.view((planes, radix, columns, short), (plane, row, 1, radix * row))
        execute(job, decimated[some, :, strip], parts, inverse)
        weights = _weights(length, radix, lanes, source.dtype, inverse)
        job.call(steps.kernel("combine", source.dtype), parts, weights, target[some, strip, :outputs])


def _roots_of_unity(powers: np.ndarray, length: int, inverse: bool) -> np.ndarray:
    return np.exp((2j if inverse else -2j) * np.pi * (powers % length) / length)


def _constant(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    array = aligned(values.shape, dtype)
    array[...] = values
    return array


@planner
def _matrix(length: int, inputs: int, outputs: int, lanes: int, dtype: np.dtype, inverse: bool) -> np.ndarray:
    frequencies = np.arange(_strips(length, outputs, lanes) * lanes).reshape(-1, 1, lanes)
    return _constant(_roots_of_unity(np.arange(inputs)[:, None] * frequencies, length, inverse), dtype)


@planner
def _weights(length: int, radix: int, lanes: int, dtype: np.dtype, inverse: bool) -> np.ndarray:
    short = length // radix
    within_part = np.arange(0, short, lanes).clip(0, max(short - lanes, 0))
    starts = within_part[:, None] + np.arange(0, length if radix % 2 else length // 2, short)
    powers = (starts.reshape(-1, 1, 1) + np.arange(lanes)) * np.arange(radix)[:, None]
    twiddles = _roots_of_unity(powers, length, inverse)
    return _constant(np.stack([twiddles.real, twiddles.imag], axis=2) * (1 + 1j), dtype)
