"""The one layout of spectra, and transforms of whole stacks of planes.

Spectra are (blocks, planes, 2, BLOCK): the real parts of 16 frequencies, then their imaginary parts, so that SIMD
lanes run across frequencies on any CPU. Lanes past the last frequency hold zeros.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fastcf._runtime.checks import check_memory
from fastcf._runtime.memory import aligned, ceil_div
from fastcf._runtime.threads import run_ranges
from fastcf._runtime.transform import Shape, borrow_transform, chunk_size, half_shape, is_thin

BLOCK = 16
Spectra = np.ndarray

_LEAST_ALIGNED_BYTES = 80 << 10


@lru_cache(1024)
def frequency_count(shape: Shape) -> int:
    return math.prod(half_shape(shape))


def new_spectra(shape: Shape, planes: int, dtype: Any) -> Spectra:
    layout, is_small = _layout(shape, planes, dtype)
    return np.empty(layout, dtype) if is_small else aligned(layout, dtype)


@lru_cache(1024)
def _layout(shape: Shape, planes: int, dtype: Any) -> tuple[tuple[int, ...], bool]:
    """The shape of such spectra, and whether aligning them would take longer than it saves."""
    layout = (ceil_div(frequency_count(shape), BLOCK), planes, 2, BLOCK)
    size = math.prod(layout) * np.dtype(dtype).itemsize
    check_memory(f"the spectra of {planes:,} planes of {shape}", size)
    return layout, size < _LEAST_ALIGNED_BYTES


def transform_time(planes: int, shape: Shape) -> float:
    """Roughly, in nanoseconds."""
    return 0.7 * planes * shape[0] * shape[1]


def fft(planes: np.ndarray, shape: Shape, out: Spectra, first: int = 0) -> float:
    """Transform (P, h, w) planes, zero-padded to `shape`, into the planes of `out` from `first` on.

    Returns their 1-norm, which bounds every value and is not finite if any of them is not.
    """
    count, _, columns = planes.shape
    if planes.dtype != out.dtype or not planes.flags.aligned:
        planes = planes.astype(out.dtype)
    chunk = chunk_size(count, shape, out.itemsize)

    def run(start: int, stop: int) -> float:
        with borrow_transform(count, shape, out.dtype, columns) as transform:
            return transform.forward(planes[start * chunk : stop * chunk], out, first + start * chunk)

    return run(0, 1) if count == chunk else sum(run_ranges(run, ceil_div(count, chunk), transform_time(count, shape)))


def spectra_of(planes: np.ndarray, shape: Shape) -> Spectra:
    """The spectra of (P, h, w) planes, zero-padded to `shape`."""
    spectra = new_spectra(shape, len(planes), planes.dtype)
    fft(planes, shape, spectra)
    return spectra


def inverse_fft(spectra: Spectra, shape: Shape, out: np.ndarray, shift: Shape = (0, 0)) -> np.ndarray:
    """Transform back, roll by `shift`, and fill and return (P, h, w) `out` with the top-left corners."""
    count = len(out)
    columns = shape[1] if shift[1] else out.shape[2]
    chunk = chunk_size(count, shape, out.itemsize)

    def run(start: int, stop: int) -> None:
        with borrow_transform(count, shape, out.dtype, columns) as transform:
            transform.inverse(spectra, out[start * chunk : stop * chunk], start * chunk, shift)

    run_ranges(run, ceil_div(count, chunk), transform_time(count, shape))
    return out


def to_complex(spectra: Spectra, frequencies: np.ndarray) -> np.ndarray:
    """The (frequencies, planes) complex values at these flat frequencies."""
    parts = spectra[frequencies // BLOCK, :, :, frequencies % BLOCK]
    return np.ascontiguousarray(parts, np.float64).view(np.complex128)[..., 0]


def put_complex(spectra: Spectra, frequencies: np.ndarray, values: np.ndarray) -> None:
    """The inverse of `to_complex`."""
    spectra[frequencies // BLOCK, :, :, frequencies % BLOCK] = np.stack([values.real, values.imag], axis=-1)


def to_half_fft2(spectra: Spectra, shape: Shape) -> np.ndarray:
    """The first ``H // 2 + 1`` rows of each plane's `numpy.fft.fft2`."""
    values = to_complex(spectra, np.arange(frequency_count(shape))).T
    wanted = _fft2_indices(shape, thin=False)
    return _reindexed(values, _fft2_indices(shape, is_thin(shape)), wanted, shape).reshape(len(values), -1, shape[1])


def from_half_fft2(planes: np.ndarray, shape: Shape) -> Spectra:
    """The inverse of `to_half_fft2`, in float64."""
    wanted = _fft2_indices(shape, is_thin(shape))
    values = _reindexed(planes.reshape(len(planes), -1), _fft2_indices(shape, thin=False), wanted, shape)
    spectra = new_spectra(shape, len(planes), np.float64)
    spectra[-1] = 0
    put_complex(spectra, np.arange(len(wanted)), values.T)
    return spectra


def _fft2_indices(shape: Shape, thin: bool) -> np.ndarray:
    """The flat index in the full transform of each frequency that is kept."""
    indices = np.arange(shape[0] * shape[1]).reshape(shape)
    if not thin:
        return indices[: shape[0] // 2 + 1].ravel()
    return (indices.T if shape[0] > shape[1] else indices)[:, : max(shape) // 2 + 1].ravel()


def _reindexed(values: np.ndarray, given: np.ndarray, wanted: np.ndarray, shape: Shape) -> np.ndarray:
    """Columns of `values` for the `wanted` frequencies. One that is not given is its negative's conjugate."""
    if np.array_equal(given, wanted):
        return values
    position = np.full(shape[0] * shape[1], -1)
    position[given] = np.arange(len(given))
    rows, columns = np.divmod(wanted, shape[1])
    negated = -rows % shape[0] * shape[1] + -columns % shape[1]
    return np.where(position[wanted] >= 0, values[:, position[wanted]], values[:, position[negated]].conj())
