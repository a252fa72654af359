"""What the filters that learn from one sample at a time share: their state, its checks, and their response."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastcf import spectral
from fastcf._runtime import overflow, precision, transpose_advice
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._statistics import Locking
from fastcf.solvers.filters.regulariser import Reg
from fastcf.solvers.filters.samples import PlanesLike
from fastcf.spectral import BLOCK, Planes, by_problem

_LAYOUTS = {3: "(K, H, W)", 4: "(B, K, H, W)"}
_TARGET_LAYOUTS = {2: "(H, W)", 3: "(B, H, W)"}


class State(NamedTuple):
    """Of B filters. An update replaces it whole, so one that is refused or interrupted changes nothing."""

    shape: tuple[int, ...]  # of a sample
    spectra: Data  # of the filters, or of their numerators
    power: Data = None  # the spectra of their denominators, less reg
    taps: Data = None  # within the box of their support
    offset: Data = None  # the spectra of two impulses, at the box's corner and opposite it

    @property
    def problems(self) -> int:
        return math.prod(self.shape[:-3])

    def as_type(self, dtype: type) -> State:
        if self.spectra.dtype == dtype:
            return self
        return State(self.shape, *(None if each is None else each.astype(dtype) for each in self[1:]))


class OnlineFilter(Locking):
    _state: State | None = None
    _reg: Reg

    def correlate(self, x: PlanesLike) -> np.ndarray:
        """Return ``correlate(x, self.filter(), "circular")``, without transforming the filter back.

        Parameters
        ----------
        x : array or Spectra
            Shaped like the samples. A single filter also takes a stack, (N, K, H, W), such as several scales.

        Returns
        -------
        array, (H, W), after any axis of B or N
        """
        state = self._learned()
        planes = spectral.as_planes("x", x, _LAYOUTS)
        check_shape(planes.shape, state.shape, len(state.shape))
        dtype = precision(planes, state.spectra)
        responses: np.ndarray = np.empty(planes.shape[:-3] + planes.shape[-2:], dtype)
        if not _respond(spectral.readable(planes, dtype), state.as_type(dtype), self._reg.largest, responses):
            spectral.check_planes(dtype, x=planes)
            raise overflow(dtype)
        return responses

    def _learned(self) -> State:
        if self._state is None:
            raise ValueError("there is no filter yet; call update first")
        return self._state

    def _as_sample(self, x: Any, y: Any) -> tuple[Planes, Planes, type]:
        x, y = spectral.as_planes("x", x, _LAYOUTS), spectral.as_planes("y", y, _TARGET_LAYOUTS)
        if y.shape not in (x.shape[-2:], x.shape[:-3] + x.shape[-2:]):
            advice = transpose_advice("x", x.shape, y.shape[-2:])
            raise ValueError(f"y must be one plane for x of {x.shape}, or one a problem; got {y.shape}{advice}")
        if self._state is None:
            self._reg.check_channels(x.shape[-3])
            dtype = precision(x, y)
        else:
            check_shape(x.shape, self._state.shape, max(_LAYOUTS))
            dtype = precision(x, y, self._state.spectra)
        if x.ndim > y.ndim + 1:
            y = spectral.broadcast(spectral.transform("y", y, dtype), x.shape[0])
        return spectral.readable(x, dtype), spectral.readable(y, dtype), dtype

    def __repr__(self) -> str:
        state = self._state
        return f"{type(self).__name__}({'empty' if state is None else f'{state.spectra.dtype}{list(state.shape)}'})"


def check_shape(given: tuple[int, ...], wanted: tuple[int, ...], axes: int) -> None:
    """Compare so many of the last axes."""
    if given[-axes:] != wanted:
        advice = transpose_advice("x", given, wanted)
        raise ValueError(f"x must end in the filter's shape, {wanted}, got {given}{advice}")


def divide_by_power(job: Job, state: State, reg: Operand, spectra: Operand, out: Operand) -> None:
    power, spectra, out = (by_problem(each, state.problems) for each in (state.power, spectra, out))
    cholesky.solve(job, power, reg, np.ones(1), spectra, 1.0, out, job.scratch((len(power), BLOCK), power.dtype))


@compiled
def _respond(job: Job, x: Data, state: State, reg: Operand, out: Operand) -> None:
    channels, shape, problems = x.shape[-3], x.shape[-2:], state.problems
    products = spectral.scratch_spectra(job, shape, math.prod(out.shape[:-2]) // problems, out.dtype, problems)
    spectra = spectral.known_spectra(job, x, out.dtype, problems)
    spectral.conjugate_products(job, spectra, state.spectra, products, channels, problems=problems)
    if state.power is not None:
        divide_by_power(job, state, reg, products, products)
    if state.offset is not None:
        spectral.conjugate_products(job, products, state.offset[:, :1], products, 1)
    spectral.inverse_fft(job, products, shape, spectral.whole(out))
