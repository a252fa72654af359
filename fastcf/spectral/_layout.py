"""The one layout of spectra.

Spectra are (blocks, planes, 2, BLOCK): the real parts of 16 frequencies, then their imaginary parts, so that SIMD
lanes run across frequencies on any CPU. About half of the frequencies are kept, and the others follow by symmetry.
Lanes past the last frequency repeat the first, so that every lane holds a system that can be solved.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import Job, Operand, aligned, ceil_div, check_memory

BLOCK = 16
Shape = tuple[int, int]
Spectra = np.ndarray


class Packing(NamedTuple):
    """How a real plane is read as a complex one, since FFTW's complex transforms are twice as fast as its real ones.

    Two neighbouring columns make one complex column, unless their number is odd. Planes are never mixed, so a
    faint one is as accurate beside a strong one as it is alone. A single column is read as a row.
    """

    rows: int
    columns: int
    is_paired: bool

    @classmethod
    def of(cls, shape: Shape) -> "Packing":
        rows, columns = shape[::-1] if shape[1] == 1 else shape
        return cls(rows, columns, False) if columns % 2 else cls(rows, columns // 2, True)

    @property
    def kept(self) -> int:
        """How many of the complex transform's first values give the spectrum. With pairs, each gives two."""
        last_row = self.columns if self.rows % 2 and self.rows > 1 else self.columns // 2 + 1
        return self.rows // 2 * self.columns + last_row


@lru_cache(1024)
def frequency_count(shape: Shape) -> int:
    packing = Packing.of(shape)
    return packing.kept * (2 if packing.is_paired else 1)


def spectra_shape(shape: Shape, planes: int) -> tuple[int, ...]:
    return ceil_div(frequency_count(shape), BLOCK), planes, 2, BLOCK


@lru_cache(1024)
def _checked_shape(shape: Shape, planes: int, dtype: Any) -> tuple[int, ...]:
    size = 2 * planes * frequency_count(shape) * np.dtype(dtype).itemsize
    check_memory(f"the spectra of {planes:,} planes of {shape}", size)
    return spectra_shape(shape, planes)


def new_spectra(shape: Shape, planes: int, dtype: Any) -> Spectra:
    return aligned(_checked_shape(shape, planes, dtype), dtype)


def scratch_spectra(job: Job, shape: Shape, planes: int, dtype: Any) -> Operand:
    # An odd number of planes keeps one plane's blocks from falling into a single cache set.
    return job.scratch(_checked_shape(shape, planes | 1, dtype), dtype)[:, :planes]


def to_complex(spectra: Spectra, lanes: np.ndarray) -> np.ndarray:
    """The (lanes, planes) complex values in these lanes, counted through all blocks."""
    parts = spectra[lanes // BLOCK, :, :, lanes % BLOCK]
    return np.ascontiguousarray(parts, np.float64).view(np.complex128)[..., 0]


def put_complex(spectra: Spectra, lanes: np.ndarray, values: np.ndarray) -> None:
    """The inverse of `to_complex`."""
    spectra[lanes // BLOCK, :, :, lanes % BLOCK] = np.stack([values.real, values.imag], axis=-1)


def to_half_fft2(spectra: Spectra, shape: Shape) -> np.ndarray:
    """The first ``H // 2 + 1`` rows of each plane's `numpy.fft.fft2`."""
    held = _fft2_indices(shape)
    values = _reindexed(to_complex(spectra, np.arange(len(held))).T, held, _half_indices(shape), shape)
    return values.reshape(len(values), -1, shape[1])


def from_half_fft2(planes: np.ndarray, shape: Shape) -> Spectra:
    """The inverse of `to_half_fft2`, in float64."""
    spectra = new_spectra(shape, len(planes), np.float64)
    values = _reindexed(planes.reshape(len(planes), -1), _half_indices(shape), _fft2_indices(shape), shape)
    put_complex(spectra, np.arange(values.shape[1]), values.T)
    return spectra


def _half_indices(shape: Shape) -> np.ndarray:
    return np.arange((shape[0] // 2 + 1) * shape[1])


def _fft2_indices(shape: Shape) -> np.ndarray:
    """The flat index in the full transform of each lane's frequency."""
    packing = Packing.of(shape)
    indices = np.arange(packing.kept)
    if packing.is_paired:  # the two frequencies lie half a row apart
        indices = ((indices + indices // packing.columns * packing.columns)[:, None] + [0, packing.columns]).ravel()
    return np.pad(indices, (0, -len(indices) % BLOCK))


def _reindexed(values: np.ndarray, given: np.ndarray, wanted: np.ndarray, shape: Shape) -> np.ndarray:
    """Columns of `values` for the `wanted` frequencies. One that is not given is its negative's conjugate."""
    position = np.full(shape[0] * shape[1], -1)
    position[given] = np.arange(len(given))
    rows, columns = np.divmod(wanted, shape[1])
    negated = -rows % shape[0] * shape[1] + -columns % shape[1]
    return np.where(position[wanted] >= 0, values[:, position[wanted]], values[:, position[negated]].conj())
