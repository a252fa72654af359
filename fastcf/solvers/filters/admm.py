"""An online filter of limited support, as in BACF and STRCF."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import aligned, check_values, frozen, number, numeric, overflow, precision, whole_number
from fastcf._runtime.jobs import Data, Job, Operand, Varying, compiled, numbers
from fastcf.solvers._kernels import rank_one
from fastcf.solvers.filters.batches import as_batch
from fastcf.solvers.filters.constraints import Constraints, as_region, check_channels, solve_constrained
from fastcf.solvers.filters.normal_equations import normal_equations
from fastcf.solvers.filters.online import OnlineFilter, State, check_shape
from fastcf.solvers.filters.regulariser import Reg, as_reg
from fastcf.solvers.filters.samples import MOST_WEIGHT, PlanesLike
from fastcf.spectral import BLOCK, Planes, by_problem, known_spectra, scratch_spectra, whole

_RHO = 0.3  # of a sample's mean power; two steps then gain most on HOG, grey levels and noise
_MOST_ADMM_STEPS = 10


class ConstrainedFilter(OnlineFilter):
    """A filter with a limited support, which moves a little with each sample, as in BACF and STRCF.

    It begins as 0, and moves towards the minimiser of `solve_mccf`'s objective for the latest sample, plus
    ``inertia |h - h_before|^2``.

    Parameters
    ----------
    support : bool array, (H, W)
        The filter is zero outside it.
    reg : float or array, (K,)
    penalty : array, (H, W) or (K, H, W), optional
    inertia : float
    rho : float, optional
        ADMM's weight. A larger one takes shorter steps. The default follows each sample's power, and the inertia.
    """

    def __init__(
        self,
        support: ArrayLike,
        reg: ArrayLike = 0.01,
        penalty: ArrayLike | None = None,
        inertia: float = 0,
        *,
        rho: float | None = None,
    ) -> None:
        super().__init__()
        self._shape = numeric("support", support, {2: "(H, W)"}).shape
        self._region = as_region(support, penalty, self._shape)
        self._reg = as_reg(reg)
        self._inertia = number("inertia", inertia, most=MOST_WEIGHT)
        self._rho = None if rho is None else number("rho", rho, most=MOST_WEIGHT, above=True)
        self._diagonals: dict[tuple, np.ndarray] = {}

    @property
    def taps(self) -> np.ndarray:
        """The filter within the smallest box round its support, (K, m, n) or (B, K, m, n). It is read-only."""
        return frozen(self._learned().taps)

    def update(self, x: PlanesLike, y: PlanesLike, steps: int = 2, *, inertia: float | None = None) -> Self:
        """Learn from a sample.

        Parameters
        ----------
        x : array or Spectra, (K, H, W), or (B, K, H, W) for B independent filters
        y : array or Spectra, (H, W) or (B, H, W)
        steps : int
            The first ten are ADMM's, with a multiplier that starts at 0. Any more are of conjugate gradients,
            which stops when it has reached the minimiser.
        inertia : float, optional
            For this sample alone.
        """
        steps = whole_number("steps", steps)
        inertia = self._inertia if inertia is None else number("inertia", inertia, most=MOST_WEIGHT)
        with self._lock:
            x, y, dtype = self._as_sample(x, y)
            before = self._blank(x.shape, dtype) if self._state is None else self._state.as_type(dtype)
            state = before._replace(spectra=aligned(before.spectra.shape, dtype), taps=np.empty_like(before.taps))
            rho = (inertia + self._reg.least, _RHO) if self._rho is None else (self._rho, 0.0)
            terms = (self._diagonal(x.shape[-3], dtype), inertia, rho)
            if not _admm(x, y, terms, Varying(min(steps, _MOST_ADMM_STEPS) - 1), before, state):
                spectral.check_planes(dtype, x=x, y=y)
                raise overflow(dtype, "x", "y")
            if steps > _MOST_ADMM_STEPS:
                state = self._converged(x, y, steps - _MOST_ADMM_STEPS, inertia, before.taps, state)
            self._state = state
        return self

    def filter(self) -> np.ndarray:
        """Return the filter, shaped like the samples."""
        return self._padded(self._learned())

    def restart_from(self, taps: ArrayLike) -> Self:
        """Replace the filter by other `taps` of the same shape."""
        with self._lock:
            state = self._learned()
            values = numeric("taps", taps, {state.taps.ndim: str(state.taps.shape)})
            if values.shape != state.taps.shape:
                raise ValueError(f"taps must have the shape {state.taps.shape}, got {values.shape}")
            check_values("taps", values)
            self._state = self._with_taps(state.as_type(precision(values, state.taps)), values)
        return self

    def _with_taps(self, state: State, taps: np.ndarray) -> State:
        taps = np.where(self._region.support, taps, 0).astype(state.taps.dtype)
        return state._replace(taps=taps, spectra=spectral.spectra_of("taps", taps, self._shape, taps.dtype))

    def _blank(self, shape: tuple[int, ...], dtype: type) -> State:
        check_shape(shape, self._shape, 2)
        check_channels(self._region, shape[-3])
        _, rows, columns = self._region.box
        impulses = np.zeros((2, *self._shape))
        impulses[0, rows[0], columns[0]] = impulses[1, -rows[0], -columns[0]] = 1
        offset = None if impulses[0, 0, 0] else spectral.transform("support", impulses, np.float64).blocks
        taps: np.ndarray = np.zeros(shape[:-2] + self._region.support.shape, dtype)
        return State(shape, spectral.spectra_of("taps", taps, self._shape, dtype), None, taps, offset)

    def _diagonal(self, channels: int, dtype: type) -> np.ndarray:
        """The weight on each tap, which is infinite outside the support."""
        if (channels, dtype) not in self._diagonals:
            weights = self._reg.by_channel(channels)[:, None, None] + self._region.penalty
            with np.errstate(over="ignore"):
                self._diagonals[channels, dtype] = frozen(np.where(self._region.support, weights, np.inf), dtype)
        return self._diagonals[channels, dtype]

    def _padded(self, state: State) -> np.ndarray:
        filters = np.zeros(state.shape, state.taps.dtype)
        filters[self._region.box] = state.taps
        return filters

    def _converged(self, x: Planes, y: Planes, steps: int, inertia: float, before: np.ndarray, state: State) -> State:
        count, channels = state.problems, x.shape[-3]
        batch = as_batch(spectral.reshaped(x, count, 1, channels), spectral.reshaped(y, count, 1), None)
        starts, taps = self._padded(state).reshape(count, channels, *self._shape), []
        for index, pull in enumerate(inertia * before.reshape(count, *before.shape[-3:]).astype(np.float64)):
            constraints = Constraints.to_convergence(self._region, state.taps.dtype.type, steps, starts[index])
            equations = normal_equations(batch.problem, batch.samples(index), Reg(0.0))
            result = solve_constrained(equations, self._reg.by_channel(channels) + inertia, constraints, pull)
            taps.append(result.x[self._region.box])
        return self._with_taps(state, np.reshape(taps, before.shape))


@compiled
def _admm(job: Job, x: Data, y: Data, terms: tuple, more_steps: Operand, before: State, after: State) -> None:
    diagonal, inertia, rho_terms = terms
    channels = x.shape[-3]
    shape, dtype, problems = (x.shape[-2], x.shape[-1]), diagonal.dtype, after.problems
    sample = by_problem(known_spectra(job, x, dtype, problems), problems)
    target = known_spectra(job, y, dtype, problems)
    if after.offset is not None:  # the box is learned at the origin, so the target moves instead
        given, target = target, scratch_spectra(job, shape, 1, dtype, problems)
        spectral.conjugate_products(job, given, after.offset[:, 1:], target, 1)
    ones, rho = np.ones(channels, dtype), job.scratch((problems,), np.float64)
    powers = job.scratch((len(sample), BLOCK), dtype)
    job.call(rank_one.measure_powers, sample, ones, *rho_terms, powers, rho)
    v = job.scratch(after.spectra.shape, dtype)  # the unconstrained filter plus the scaled multiplier

    def step(h: Operand, previous: Operand) -> None:
        now, before_now, result = (by_problem(each, problems) for each in (h, previous, v))
        arrays = (sample, by_problem(target, problems), now, before_now, powers, result)
        with job.shared(sample, 0.1 * sample.size) as blocks:
            job.call(rank_one.fit_sample, *(each[blocks] for each in arrays), numbers(len(sample))[blocks], rho, ones)
        spectral.inverse_fft(job, v, shape, whole(after.taps))
        job.call(rank_one.shrink, after.taps, before.taps, diagonal, rho, inertia)
        spectral.fft(job, whole(after.taps), shape, after.spectra)

    step(before.spectra, before.spectra)
    with job.each(more_steps):
        step(after.spectra, v)
