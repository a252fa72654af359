"""The usual online filter, as in MOSSE and DSST."""

from __future__ import annotations

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import aligned, number, overflow
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels.rank_one import blend_sample
from fastcf.solvers.filters.online import OnlineFilter, State, divide_by_power
from fastcf.solvers.filters.regulariser import as_reg, check_above_rounding
from fastcf.solvers.filters.samples import PlanesLike


class RunningFilter(OnlineFilter):
    """The ratio of two running means at each frequency, as in MOSSE and DSST.

    They are of ``X conj(Y)``, and of the power summed over the channels. After one update the filter is what
    `solve_mccf` gives for that sample.

    Parameters
    ----------
    reg : float or array, (K,)
    rate : float
        The weight of each sample after the first, from 0 to 1.
    """

    def __init__(self, reg: ArrayLike = 0.01, rate: float = 0.025) -> None:
        super().__init__()
        self._reg = as_reg(reg)
        self._rate = number("rate", rate, most=1)
        if self._reg.largest and not self._reg.least:
            raise ValueError("reg must be above 0 for all channels or for none")

    def update(self, x: PlanesLike, y: PlanesLike, rate: float | None = None) -> Self:
        """Learn from a sample.

        Parameters
        ----------
        x : array or Spectra, (K, H, W), or (B, K, H, W) for B independent filters
        y : array or Spectra, (H, W) or (B, H, W)
        rate : float, optional
            For this sample alone.
        """
        rate = self._rate if rate is None else number("rate", rate, most=1)
        with self._lock:
            x, y, dtype = self._as_sample(x, y)
            shape, problems = x.shape[-2:], math.prod(x.shape[:-3])
            cross = spectral.new_spectra(shape, problems * x.shape[-3], dtype)
            state = State(x.shape, cross, spectral.new_spectra(shape, problems, dtype))
            before, rate = (state, 1.0) if self._state is None else (self._state.as_type(dtype), rate)
            weights = None if self._reg.weights is None else self._reg.weights.astype(dtype)
            if not _blend(x, y, weights, rate, before, state):
                spectral.check_planes(dtype, x=x, y=y)
                raise overflow(dtype, "x", "y")
            self._state = state
        return self

    def filter(self) -> np.ndarray:
        """Return the filter, shaped like the samples."""
        state = self._learned()
        filters = aligned(state.spectra.shape, state.spectra.dtype)
        _quotient(state, self._reg.largest, state.spectra, filters)
        return spectral.planes_of(filters, state.shape)

    def _learned(self) -> State:
        state = super()._learned()
        if not self._reg.largest:
            shape = (state.shape[-2], state.shape[-1])
            powers = spectral.by_frequency(state.power[:, :, 0].astype(np.float64), shape)
            check_above_rounding(powers, powers, shape, state.power.dtype)
        return state


_quotient = compiled(divide_by_power)


@compiled
def _blend(job: Job, x: Data, y: Data, weights: Data, rate: Operand, before: State, after: State) -> None:
    dtype, problems = after.spectra.dtype, after.problems
    weights = np.ones(x.shape[-3], dtype) if weights is None else weights
    sample = [spectral.known_spectra(job, planes, dtype, problems) for planes in (x, y)]
    means = (before.spectra, before.power, after.spectra, after.power)
    arrays = [spectral.by_problem(each, problems) for each in (*sample, *means)]
    with job.shared(arrays[0], 0.1 * after.spectra.size) as blocks:
        job.call(blend_sample, weights, rate, *(each[blocks] for each in arrays))
