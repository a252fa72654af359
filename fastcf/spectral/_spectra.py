"""Transforms that users keep, and pass in place of planes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import numeric, precision
from fastcf.spectral._half_fft2 import to_rfft2
from fastcf.spectral._tiles import Planes, Transformed, transform

_LAYOUTS = {2: "(H, W)", 3: "(K, H, W)", 4: "(N, K, H, W)", 5: "(B, N, K, H, W)"}


class Spectra:
    """The transforms of planes, made once.

    They stand in for samples and targets in every filter solver, and for both arguments of a circular `correlate`.
    They never change. Indexing picks along the axes before the planes, and copies nothing.

    Parameters
    ----------
    x : array, (H, W), (K, H, W), (N, K, H, W) or (B, N, K, H, W)

    Examples
    --------
    >>> Spectra(np.ones((3, 2, 4)))[0].rfft2().real.tolist()
    [[8.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """

    def __init__(self, x: ArrayLike | Spectra) -> None:
        planes = as_planes("x", x, _LAYOUTS)
        self._planes = transform("x", planes, precision(planes))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the planes."""
        return self._planes.shape

    @property
    def dtype(self) -> np.dtype:
        """float32 if the planes were that or narrower floats, and otherwise float64."""
        return self._planes.dtype

    def rfft2(self) -> np.ndarray:
        """Return what `numpy.fft.rfft2` gives for the planes."""
        values = to_rfft2(Spectra(self)._planes.blocks, (self.shape[-2], self.shape[-1]))
        return values.reshape(*self.shape[:-1], -1).astype(np.result_type(self.dtype, np.complex64))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Spectra:
        keys = np.index_exp[key]
        if any(each is ... for each in keys) or sum(each is not None for each in keys) > len(self.shape) - 2:
            raise IndexError(f"Spectra of shape {self.shape} take indices only for the axes before the last two")
        part = Spectra.__new__(Spectra)
        part._planes = rearranged(self._planes, lambda planes: planes[*keys, :, :])
        return part

    def __getstate__(self) -> dict[str, Any]:
        return vars(Spectra(self))  # without the planes that it was picked from

    def __array__(self, *arguments: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("Spectra cannot be made an array or stacked; pass the planes that they were made from")

    def __repr__(self) -> str:
        return f"Spectra({self.dtype}{list(self.shape)})"


def as_planes(name: str, value: ArrayLike | Spectra | Planes, layouts: dict[int, str]) -> Planes:
    """As `numeric`, but `Spectra` are welcome."""
    planes = value._planes if type(value) is Spectra else value
    if type(planes) is not Transformed:
        return numeric(name, planes, layouts)
    if planes.ndim not in layouts or 0 in planes.shape:
        numeric(name, np.broadcast_to(0, planes.shape), layouts)  # for its error
    return planes


def rearranged(planes: Planes, change: Callable[[np.ndarray], np.ndarray]) -> Planes:
    """Index, reshape or broadcast the axes before the last two."""
    if not isinstance(planes, Transformed):
        return change(planes)
    numbers = np.arange(math.prod(planes.shape[:-2])) if planes.numbers is None else planes.numbers
    numbers = change(numbers.reshape(*planes.shape[:-2], 1, 1))
    return Transformed(planes.blocks, numbers.shape[:-2] + planes.shape[-2:], np.ravel(numbers))


def reshaped(planes: Planes, *leading: int) -> Planes:
    """With these axes before the last two."""
    return planes.reshape(leading + planes.shape[-2:])


def broadcast(planes: Planes, *leading: int) -> Planes:
    if planes.shape[:-2] == leading:
        return planes
    return rearranged(planes, lambda each: np.broadcast_to(each, leading + each.shape[-2:]))
