"""Streaming statistics for a multi-channel correlation filter."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import aligned, check_memory, number, precision, transpose_advice
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._cg import SolveResult
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._statistics import Statistics
from fastcf.solvers.filters.constraints import as_constraints, solve_filters
from fastcf.solvers.filters.normal_equations import Dual, NormalEquations, Primal, fill_solution, suits_dual
from fastcf.solvers.filters.regulariser import Reg, as_reg
from fastcf.solvers.filters.samples import SAMPLE_LAYOUTS, PlanesLike, Problem, Samples, as_samples, sum_samples
from fastcf.spectral import Blocks, Transformed, from_half_fft2, to_half_fft2

_MOST_WAITING = 256  # samples, unless there are more channels than that
_COUNT_ROUNDING = 1e-12
_SUM_ROUNDING = 1e-5  # float32 transforms round differently in batches of other sizes


class _State(NamedTuple):
    """The statistics are ``decay * sums``, plus those of the waiting samples.

    Samples wait, as spectra, for a batch to fill, or to be solved as they are while they are fewer than the channels.
    """

    problem: Problem | None = None
    dtype: type = np.float32
    total_weight: float = 0
    sums: Blocks | None = None
    decay: float = 1.0
    waiting: tuple[tuple[Blocks, np.ndarray], ...] = ()  # the spectra of x and then of y, and the weights
    waiting_count: int = 0

    @property
    def is_online(self) -> bool:
        """Whether a decay came last. A tracker reads the statistics after each update, so nothing should wait."""
        return self.decay != 1 and self.sums is not None

    @property
    def has_few_samples(self) -> bool:
        """Whether all samples are waiting, and are fewer than the channels."""
        return self.sums is None and self.problem is not None and self.waiting_count < self.problem.channels

    def waiting_samples(self) -> Samples:
        assert self.problem is not None
        channels, shape, targets, _ = self.problem
        spectra, weights = zip(*self.waiting, strict=True)
        blocks = np.concatenate(spectra, axis=1)
        lengths = np.outer(list(map(len, weights)), (channels, targets)).ravel()
        is_y = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
        x = Transformed(blocks, (self.waiting_count, channels, *shape), np.flatnonzero(~is_y))
        y = Transformed(blocks, (self.waiting_count, targets, *shape), np.flatnonzero(is_y))
        return Samples(x, y, np.concatenate(weights), blocks.dtype.type)

    def plus(self, problem: Problem, samples: Samples) -> _State:
        """With these samples in the sums, or waiting."""
        _, dtype, total_weight, sums, decay, waiting, waiting_count = self
        if samples.dtype is np.float64:
            dtype = np.float64
        total_weight += sum(samples.weights.tolist())
        count = len(samples.weights)
        fewer_than_channels = sums is None and waiting_count + count < problem.channels
        if not fewer_than_channels and (self.is_online or 2 * count >= problem.batch):
            sums = sum_samples(problem, samples, sums, decay)
            return _State(problem, dtype, total_weight, sums, 1.0, waiting, waiting_count)
        check_memory("keeping these samples", 8 * (waiting_count + count) * math.prod(samples.x.shape[1:]))
        spectra = spectral.new_spectra(problem.shape, count * (problem.channels + problem.targets), samples.dtype)
        if not _transform_both(samples.x, spectral.broadcast(samples.y, count, problem.targets), spectra):
            samples.check_values()
        waiting = (*waiting, (spectra, samples.weights))
        state = _State(problem, dtype, total_weight, sums, decay, waiting, waiting_count + count)
        if fewer_than_channels or state.waiting_count < min(problem.batch, _MOST_WAITING):
            return state
        return state.summed()

    def summed(self) -> _State:
        """The same statistics, all in `sums`."""
        if self.waiting:
            assert self.problem is not None
            sums = sum_samples(self.problem, self.waiting_samples(), self.sums, self.decay)
        elif self.sums is not None and self.decay != 1:
            sums = np.multiply(self.sums, self.decay, out=aligned(self.sums.shape, np.float64))
        else:
            return self
        return _State(self.problem, self.dtype, self.total_weight, sums)


class SpectralStats(Statistics):
    """Streaming sums for a multi-channel correlation filter, in memory that does not grow with the samples.

    Statistics of the same shapes merge with ``a + b``, ``a - b`` takes a part out again, and they pickle.
    A call that is refused or interrupted changes nothing.
    """

    def __init__(self) -> None:
        super().__init__()
        self._state = _State()
        self._last_targets: tuple = (None, None, None)

    @property
    def count(self) -> float:
        """The number of samples, scaled by their weights and by any `decay`."""
        weight = self._state.total_weight
        return int(weight) if weight % 1 == 0 else weight

    def update(self, x: PlanesLike, y: PlanesLike, weights: ArrayLike | None = None) -> Self:
        """Add samples and their desired responses.

        Parameters
        ----------
        x : array or Spectra, (N, K, H, W), or (K, H, W) for one sample
        y : array or Spectra
            For a batch, (H, W), (N, H, W) or (N, R, H, W). For one sample, (H, W) or (R, H, W).
        weights : float or array, (N,), optional
            Not negative. The default is 1 for each sample.
        """
        problem, samples = as_samples(x, y, weights)
        with self._lock:
            state = self._state
            _check_matches(state.problem, problem)
            if state.is_online and isinstance(samples.y, np.ndarray) and len(samples.y) == 1:
                samples = self._with_target_spectra(samples)
            self._state = state.plus(problem, samples)
        return self

    def decay(self, factor: float) -> Self:
        """Scale the weight of all samples so far by `factor`, from 0 to 1, as a tracker does."""
        factor = number("factor", factor, most=1)
        with self._lock:
            problem, dtype, total_weight, sums, decay, waiting, waiting_count = self._state
            waiting = waiting and tuple([(spectra, weights * factor) for spectra, weights in waiting])
            self._state = _State(problem, dtype, total_weight * factor, sums, decay * factor, waiting, waiting_count)
        return self

    def select(self, targets: ArrayLike) -> SpectralStats:
        """Return a copy that keeps only these of the R targets, in this order."""
        state = self._summed()
        problem = state.problem
        chosen = np.asarray(targets)
        available = range(problem.targets if problem and problem.bank else 0)
        valid = chosen.ndim == 1 and chosen.dtype.kind in "iu" and chosen.size and np.isin(chosen, available).all()
        if problem is None or state.sums is None or not valid:
            raise ValueError(
                f"targets must be indices into a bank of targets that these statistics hold, got {targets!r:.80}"
            )
        triangle = triangle_size(problem.channels)
        cross = triangle + chosen.astype(np.intp)[:, None] * problem.channels + np.arange(problem.channels)
        problem = problem._replace(targets=len(chosen))
        sums = state.sums.take(np.append(np.arange(triangle), cross), axis=1, out=problem.new_sums())
        return self._with_state(state._replace(problem=problem, sums=sums))

    def solve(
        self,
        reg: ArrayLike = 0.01,
        *,
        support: ArrayLike | None = None,
        penalty: ArrayLike | None = None,
        rtol: float | None = None,
        maxiter: int | None = None,
        x0: ArrayLike | None = None,
        report: Callable[[SolveResult], object] | None = None,
    ) -> np.ndarray:
        """Return the filter, (K, H, W) or (R, K, H, W). The arguments are those of `solve_mccf`."""
        equations, ridge = self._equations(reg)
        constraints = as_constraints(equations.problem, equations.dtype, support, penalty, rtol, maxiter, x0, report)
        return solve_filters(equations, ridge, constraints)

    def correlate(self, x: PlanesLike, reg: ArrayLike = 0.01) -> np.ndarray:
        """Return ``correlate(x, self.solve(reg), "circular")`` without transforming the filter back.

        Parameters
        ----------
        x : array or Spectra, (K, H, W) or (N, K, H, W)
        reg : float or array, (K,)

        Returns
        -------
        array, (H, W), with an axis of N for a stack and then one of R for a bank of targets
        """
        planes = spectral.as_planes("x", x, SAMPLE_LAYOUTS)
        equations, ridge = self._equations(reg)
        channels, shape, targets, bank = equations.problem
        if planes.shape[-3:] != (channels, *shape):
            advice = transpose_advice("x", planes.shape, (channels, *shape))
            raise ValueError(f"x must end in the samples' shape, {(channels, *shape)}, got {planes.shape}{advice}")
        dtype = equations.dtype if precision(planes) is np.float32 else np.float64
        responses: np.ndarray = np.empty(planes.shape[:-3] + (targets,) * bank + shape, dtype)
        return fill_solution(equations, ridge, responses, spectral.readable(planes, dtype))

    def _with_target_spectra(self, samples: Samples) -> Samples:
        """A tracker passes the same targets with every frame, so the last ones' spectra are kept."""
        x, y, weights, dtype = samples
        types, values, spectra = self._last_targets
        if types != (dtype, y.dtype) or values != np.ascontiguousarray(y).data:
            spectra = spectral.transform("y", y, dtype)
            self._last_targets = ((dtype, y.dtype), bytearray(y.tobytes()), spectra)
        return Samples(x, spectra, weights, dtype)

    def _summed(self) -> _State:
        with self._lock:
            summed = self._state.summed()
            if not self._state.has_few_samples:  # those solve better as they are
                self._state = summed
            return summed

    def _equations(self, reg: ArrayLike) -> tuple[NormalEquations, Reg]:
        state = self._state
        problem = state.problem
        if problem is None:
            raise ValueError("there are no samples to solve for; call update first")
        ridge = as_reg(reg, problem.channels)
        if state.sums is None and suits_dual(problem, state.waiting_count, ridge):
            return Dual.of(problem, state.waiting_samples()), ridge
        if state.waiting or state.decay != 1:
            state = self._summed()
        return Primal(problem, state.dtype, state.sums), ridge

    def _with_state(self, state: _State) -> Self:
        statistics = self.from_state({})
        statistics._state = state
        return statistics

    def _copy(self) -> Self:
        return self._with_state(self._state)

    def _merged(self, other: Self, sign: int) -> Self:
        a = self._summed()
        b = other._summed()
        if b.problem is None or b.sums is None:
            return self._with_state(a)
        _check_matches(a.problem, b.problem)
        total_weight = a.total_weight + sign * b.total_weight
        if total_weight < -_COUNT_ROUNDING * a.total_weight:
            raise ValueError(f"cannot take {b.total_weight:g} samples out of {a.total_weight:g}")
        sums = b.sums
        if a.sums is not None:
            sums = (np.add if sign > 0 else np.subtract)(a.sums, b.sums, out=b.problem.new_sums())
        if sign < 0 and total_weight <= _COUNT_ROUNDING * a.total_weight:
            if np.abs(sums).max() > _SUM_ROUNDING * np.abs(b.sums).max():
                raise ValueError("cannot take out samples that were never added")
            return self._with_state(_State())
        dtype = np.float64 if np.float64 in (a.dtype, b.dtype) else np.float32
        return self._with_state(_State(b.problem, dtype, total_weight, sums))

    def __getstate__(self) -> dict[str, Any]:
        state = self._summed()
        if state.problem is None or state.sums is None:
            return {"count": 0}
        sums = to_half_fft2(state.sums, state.problem.shape)
        return {**state.problem._asdict(), "count": state.total_weight, "dtype": state.dtype.__name__, "sums": sums}

    def __setstate__(self, state: dict[str, Any]) -> None:
        SpectralStats.__init__(self)
        if "sums" in state:
            problem = Problem(state["channels"], tuple(state["shape"]), state["targets"], state["bank"])
            sums = from_half_fft2(state["sums"], problem.shape)
            self._state = _State(problem, np.dtype(state["dtype"]).type, state["count"], sums)

    def __repr__(self) -> str:
        state = self._state
        if state.problem is None:
            return "SpectralStats(empty)"
        return f"SpectralStats({state.total_weight:g} {state.problem}, {state.dtype.__name__})"


def _check_matches(held: Problem | None, given: Problem) -> None:
    if held is not None and held != given:
        raise ValueError(f"these statistics hold {held}, but x and y are {given}")


@compiled
def _transform_both(job: Job, x: Data, y: Data, spectra: Operand) -> None:
    x_tiles, y_tiles = (spectral.samples_of(planes, spectra.dtype) for planes in (x, y))
    spectral.fft(job, x_tiles, x_tiles.size, spectra[:, : len(x_tiles.numbers)])
    spectral.fft(job, y_tiles, y_tiles.size, spectra[:, len(x_tiles.numbers) :])
