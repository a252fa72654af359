"""Complex transforms along one axis of a matrix, each by the fastest means for its length.

Matrices are complex, viewed as reals, with contiguous rows. The three that a pass is given have equal strides.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from fastcf._runtime._dispatch import kernels
from fastcf._runtime.fftw import CODELET_LENGTHS, make_plan
from fastcf._runtime.memory import ceil_div

Step = Callable[[], None]

_RADICES = (2, 3, 4, 5)
_LONGEST_SPLIT_ROW = 40  # FFTW's own plans are as fast along longer rows


@lru_cache(1024)
def fast_length(least: int) -> int:
    """The smallest length of at least `least` that is fast along a row."""
    if least <= 32:
        return next(length for length in (*range(1, 17), 20, 24, 32) if length >= least)
    eighth = 1 << ((least - 1).bit_length() - 3)
    return next(eighth * factor for factor in (5, 6, 8) if eighth * factor >= least)


@lru_cache(1024)
def fast_rows(least: int) -> int:
    """The smallest length of at least `least` that is fast down a column."""
    lengths = [radix * short for radix in (1, *_RADICES) for short in CODELET_LENGTHS]
    return min(length for length in (*lengths, fast_length(least)) if length >= least)


def plan_pass(source: np.ndarray, target: np.ndarray, spare: np.ndarray, axis: int, *, inverse: bool) -> list[Step]:
    """Steps that transform `source` into `target` along `axis`, without normalising."""
    length = _as_complex(source).shape[axis]
    lanes = kernels.REGISTER_BYTES // (2 * source.itemsize)
    if radix := _radix(length, axis, lanes):
        return _by_codelets(source, target, spare, axis, radix, inverse)
    if _matrix_is_faster(length, lanes):
        matrix = _roots_of_unity(np.outer(np.arange(length), np.arange(length)), length, inverse)
        matrix = matrix.view(np.float64).astype(source.dtype)
        factors = (matrix, source) if axis == 0 else (source, matrix)
        return [partial(kernels.matmul, *factors, target)]
    return [make_plan(_as_complex(source), _as_complex(target), (axis,), inverse=inverse)]


def _radix(length: int, axis: int, lanes: int) -> int | None:
    """How many codelets make up this length, if that is the fastest way."""
    if length == 128:  # FFTW would take its unsteady codelet
        return 4
    if length in CODELET_LENGTHS or (axis == 1 and length > _LONGEST_SPLIT_ROW):
        return None
    for radix in _RADICES:
        short, remainder = divmod(length, radix)
        if not remainder and short in CODELET_LENGTHS and (axis == 0 or short >= lanes):
            return radix
    return None


def _as_complex(reals: np.ndarray) -> np.ndarray:
    return reals.view(np.result_type(reals, np.complex64))


def _roots_of_unity(powers: np.ndarray, length: int, inverse: bool) -> np.ndarray:
    return np.exp((2j if inverse else -2j) * np.pi * (powers % length) / length)


def _matrix_is_faster(length: int, lanes: int) -> bool:
    """FFTW has no SIMD code for large prime factors, and little for short lengths without a codelet."""
    rough_part = length
    for prime in (2, 3, 5, 7, 11, 13):
        while rough_part % prime == 0:
            rough_part //= prime
    matrix_nanoseconds = 0.3 * ceil_div(length, lanes)
    if rough_part > 1:
        return matrix_nanoseconds < 0.2 * min(rough_part, 60)
    return length < 32 and length not in CODELET_LENGTHS and matrix_nanoseconds < 1.2


def _by_codelets(
    source: np.ndarray, target: np.ndarray, spare: np.ndarray, axis: int, radix: int, inverse: bool
) -> list[Step]:
    """FFTW's codelets transform every `radix`-th value, and one Cooley-Tukey stage joins their results."""
    values = np.moveaxis(_as_complex(source), axis, 0)
    parts = np.moveaxis(_as_complex(spare), axis, 0)
    length, others = values.shape
    short = length // radix
    decimated = values.reshape(short, radix, others)
    codelets = make_plan(decimated, parts.reshape(radix, short, others).swapaxes(0, 1), (0,), inverse=inverse)
    lanes = kernels.REGISTER_BYTES // values.itemsize
    if axis == 0:  # a vector holds one frequency of several columns
        starts = np.arange(length).reshape(radix, short).T.ravel()  # those that read the same rows follow each other
        frequencies = starts[:, None].repeat(lanes, axis=1)
        repeats = (ceil_div(others, lanes), kernels.REGISTER_BYTES)
    else:  # a vector holds several frequencies of one row, and the last of each part overlaps its neighbour
        within = np.minimum(np.arange(0, short, lanes), short - lanes)
        starts = (np.arange(0, length, short)[:, None] + within).ravel()
        frequencies = starts[:, None] + np.arange(lanes)
        repeats = (others, values.strides[1])
    twiddles = _roots_of_unity(np.arange(radix)[:, None] * frequencies[:, None], length, inverse)
    weights = np.stack([twiddles.real, twiddles.imag], axis=2).repeat(2, axis=3).astype(source.dtype)
    offsets = np.column_stack([starts % short, starts]).astype(np.intp) * values.strides[0]
    return [codelets, partial(kernels.combine, spare, target, offsets, weights, short * values.strides[0], *repeats)]
