"""Between spectra and complex arrays in NumPy's order, which saved statistics use."""

import numpy as np
from numpy.typing import DTypeLike

from fastcf.spectral._layout import BLOCK, Blocks, Packing, Shape, new_spectra


def to_complex(spectra: Blocks, lanes: np.ndarray) -> np.ndarray:
    """The (lanes, planes) complex values in these lanes, counted through all blocks."""
    parts = spectra[lanes // BLOCK, :, :, lanes % BLOCK]
    return np.ascontiguousarray(parts, np.float64).view(np.complex128)[..., 0]


def put_complex(spectra: Blocks, lanes: np.ndarray, values: np.ndarray) -> None:
    """The inverse of `to_complex`."""
    spectra[lanes // BLOCK, :, :, lanes % BLOCK] = np.stack([values.real, values.imag], axis=-1)


def to_half_fft2(spectra: Blocks, shape: Shape) -> np.ndarray:
    """The first ``H // 2 + 1`` rows of each plane's `numpy.fft.fft2`."""
    return _at_frequencies(spectra, shape, _half_indices(shape).reshape(-1, shape[1]))


def to_rfft2(spectra: Blocks, shape: Shape) -> np.ndarray:
    return _at_frequencies(spectra, shape, np.arange(shape[0])[:, None] * shape[1] + np.arange(shape[1] // 2 + 1))


def _at_frequencies(spectra: Blocks, shape: Shape, wanted: np.ndarray) -> np.ndarray:
    held = _fft2_indices(shape)
    return _reindexed(to_complex(spectra, np.arange(len(held))).T, held, wanted, shape)


def from_half_fft2(planes: np.ndarray, shape: Shape, dtype: DTypeLike = np.float64) -> Blocks:
    """The inverse of `to_half_fft2`."""
    spectra = new_spectra(shape, len(planes), dtype)
    values = _reindexed(planes.reshape(len(planes), -1), _half_indices(shape), _fft2_indices(shape), shape)
    put_complex(spectra, np.arange(values.shape[1]), values.T)
    return spectra


def impulse_spectra(shape: Shape, dtype: np.dtype) -> Blocks:
    """A plane for each cell."""
    impulses = np.eye(shape[0] * shape[1]).reshape(-1, *shape)
    return from_half_fft2(np.fft.fft2(impulses)[:, : shape[0] // 2 + 1], shape, dtype)


def _half_indices(shape: Shape) -> np.ndarray:
    return np.arange((shape[0] // 2 + 1) * shape[1])


def _fft2_indices(shape: Shape) -> np.ndarray:
    """The flat index in the full transform of each lane's frequency."""
    packing = Packing.of(shape)
    indices = np.arange(packing.kept)
    if packing.width == 2:  # the two frequencies lie half a row apart
        indices = ((indices + indices // packing.columns * packing.columns)[:, None] + [0, packing.columns]).ravel()
    return np.pad(indices, (0, -len(indices) % BLOCK))


def _reindexed(values: np.ndarray, given: np.ndarray, wanted: np.ndarray, shape: Shape) -> np.ndarray:
    """Columns of `values` for the `wanted` frequencies. One that is not given is its negative's conjugate."""
    position = np.full(shape[0] * shape[1], -1)
    position[given] = np.arange(len(given))
    rows, columns = np.divmod(wanted, shape[1])
    negated = -rows % shape[0] * shape[1] + -columns % shape[1]
    return np.where(position[wanted] >= 0, values[:, position[wanted]], values[:, position[negated]].conj())
