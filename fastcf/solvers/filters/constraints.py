"""Filters with a support mask or a spatial penalty, which couple the frequencies and so need conjugate gradients."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_values, finite_result, numeric, transpose_advice
from fastcf._runtime.jobs import Data, Job, Operand
from fastcf.solvers import _cg
from fastcf.solvers._cg import SolveResult, Stopping
from fastcf.solvers._kernels.cg_steps import weigh
from fastcf.solvers.filters.normal_equations import NormalEquations, fill_solution
from fastcf.solvers.filters.operators import DualOperator, PrimalOperator
from fastcf.solvers.filters.regulariser import Reg, check_above_rounding
from fastcf.solvers.filters.samples import Problem
from fastcf.spectral import Shape, by_frequency, planes_of

_DEFAULT_RTOL: dict[type, float] = {np.float32: 1e-5, np.float64: 1e-10}
# A small residual is not enough, since strong frequencies dominate it. By default the error is bounded too.
_MOST_ERROR: dict[type, float] = {np.float32: 1e-3, np.float64: 1e-8}
_LEAST_RTOL = 1e-15
_FLOAT32_ITERATIONS = 200  # by then its rounding has slowed the iteration, and float64 takes over
_FLOAT32_POWER_RANGE = 1e3  # from a channel's typical frequency to its strongest

# The preconditioner solves each frequency with a larger reg, by these fractions of a channel's power.
_DUAL_SHIFT = 0.1  # of the typical; with fewer samples than channels, 1 / reg would swamp it in the null space
_MOST_PENALTY_SHIFT = 0.3  # of the mean; it stands in for the typical penalty, up to this
_LEAST_SHIFT = 30  # rounding errors of the strongest frequency


class _Power(NamedTuple):
    """Of each channel, over the frequencies."""

    mean: np.ndarray
    typical: np.ndarray
    peak: np.ndarray


class Region(NamedTuple):
    """Where a filter may lie. The equations are circulant, so they hold for the support's box wherever that is."""

    box: tuple  # the index of the shortest runs of rows and columns that cover the support; they may wrap round
    support: np.ndarray  # (m, n) bool
    penalty: np.ndarray  # (1 or K, m, n), squared


class Constraints(NamedTuple):
    """The checked arguments of a constrained solve."""

    region: Region
    stopping: Stopping
    most_error: float | None  # relative, in the filter
    start: np.ndarray | None
    report: Callable[[SolveResult], object] | None

    @classmethod
    def to_convergence(cls, region: Region, dtype: type, maxiter: int, start: np.ndarray) -> "Constraints":
        return cls(region, Stopping(_DEFAULT_RTOL[dtype], maxiter), _MOST_ERROR[dtype], start, None)

    def of_problem(self, index: int) -> "Constraints":
        return self if self.start is None else self._replace(start=self.start[index])


def as_constraints(
    problem: Problem,
    dtype: type,
    support: ArrayLike | None,
    penalty: ArrayLike | None,
    rtol: float | None,
    maxiter: int | None,
    x0: ArrayLike | None,
    report: Callable[[SolveResult], object] | None,
    problems: tuple[int, ...] = (),
) -> Constraints | None:
    """None if there is neither a support nor a penalty, so that each frequency can be solved exactly."""
    if report is not None and not callable(report):
        raise TypeError(f"report must be a function, such as a list's append, got {type(report).__name__}")
    if support is None and penalty is None and rtol is None and maxiter is None and x0 is None:
        return None
    stopping = _cg.stopping_rule(rtol, maxiter, _DEFAULT_RTOL[dtype])
    start = _cg.as_start(x0, problems + problem.filter_shape, "the filter")
    if support is None and penalty is None:
        return None
    region = as_region(np.ones(problem.shape, bool) if support is None else support, penalty, problem.shape)
    check_channels(region, problem.channels)
    return Constraints(region, stopping, _MOST_ERROR[dtype] if rtol is None else None, start, report)


def as_region(support: ArrayLike, penalty: ArrayLike | None, shape: Shape) -> Region:
    mask = _as_planes("support", support, {2: "(H, W)"}, shape)
    if (mask != mask.astype(bool)).any() or not mask.any():
        raise ValueError("support must be a boolean mask with at least one true value; pass soft weights as penalty")
    layouts = {2: "(H, W)", 3: "(K, H, W)"}
    weights = np.zeros(shape) if penalty is None else _as_planes("penalty", penalty, layouts, shape)
    check_values("penalty", weights)
    box = (..., _circular_span(mask)[:, None], _circular_span(mask.T))
    return Region(box, mask[box].astype(bool), np.square(weights.reshape(-1, *shape)[box], dtype=np.float64))


def check_channels(region: Region, channels: int) -> None:
    if len(region.penalty) not in (1, channels):
        raise ValueError(
            f"penalty must be one plane, or one for each of the {channels} channels; got {len(region.penalty)}"
        )


def _as_planes(name: str, value: ArrayLike, layouts: dict[int, str], shape: Shape) -> np.ndarray:
    planes = numeric(name, value, layouts)
    if planes.shape[-2:] != shape:
        advice = transpose_advice(name, planes.shape, shape)
        raise ValueError(f"{name} must have the size of the samples, {shape}, got {planes.shape}{advice}")
    return planes


def _circular_span(mask: np.ndarray) -> np.ndarray:
    """The shortest run of rows, which may wrap around, that covers the mask."""
    indices = np.flatnonzero(mask.any(axis=1))
    gaps = indices - np.append(indices[-1] - len(mask), indices[:-1])
    return (indices[gaps.argmax()] + np.arange(len(mask) - gaps.max() + 1)) % len(mask)


def solve_filters(equations: NormalEquations, reg: Reg, constraints: Constraints | None) -> np.ndarray:
    problem = equations.problem
    if constraints is None:
        return fill_solution(equations, reg, np.empty(problem.filter_shape, equations.dtype))
    result = solve_constrained(equations, reg.by_channel(problem.channels), constraints)
    _cg.warn_unless_converged(result, constraints.stopping)
    if constraints.report:
        constraints.report(result)
    return result.x


def solve_constrained(
    equations: NormalEquations, reg: np.ndarray, constraints: Constraints, pull: np.ndarray | float = 0
) -> SolveResult:
    """`reg` is by channel, and `pull` is added to the right-hand side within the box."""
    problem = equations.problem
    box, support, penalty = constraints.region
    filters: np.ndarray = np.zeros(problem.filter_shape, equations.dtype)
    start = None if constraints.start is None else constraints.start[box] * support
    with np.errstate(all="ignore"):
        system = _ConstrainedSystem(equations, support, reg[:, None, None] + penalty)
        b = (system.rhs[box] + pull) * support
        result = system.solve(b.reshape(problem.targets, problem.channels, -1), start, constraints)
        filters[box] = result.x.reshape(b.shape)
    return replace(result, x=finite_result(filters))


class _ConstrainedSystem:
    """A + diag(`diagonal`) on the cells of `support`. Vectors are (R, K, cells of its bounding box)."""

    def __init__(self, equations: NormalEquations, support: np.ndarray, diagonal: np.ndarray) -> None:
        channels, self._shape, _, _ = equations.problem
        self._dtype = equations.dtype
        self._operator: PrimalOperator | DualOperator
        self._operator, rhs = equations.operator()
        self.rhs = planes_of(rhs, equations.problem.filter_shape)
        self._size = (support.shape[0], support.shape[1])
        self._inside = support.ravel()
        self._diagonal = diagonal.reshape(channels, -1)
        self._floors = self._diagonal[:, self._inside].min(axis=1)  # the least of them bounds the eigenvalues
        powers = np.abs(by_frequency(self._operator.powers(), self._shape))
        if self._size == self._shape and support.all():  # a channel without any weight is then as if unconstrained
            free = powers[~self._diagonal.any(axis=1) & powers.any(axis=1)]
            check_above_rounding(free, free, self._shape, self._dtype)
        sampled = np.sort(powers[:, :: powers.shape[1] // 64 | 1], axis=1)
        self._power = _Power(powers.mean(axis=1), sampled[:, sampled.shape[1] // 2], powers.max(axis=1))

    def solve(self, b: np.ndarray, start: np.ndarray | None, constraints: Constraints) -> SolveResult:
        """Reach `rtol`, in float32 if that can do it; then go on in float64 until the error is bounded."""
        rtol, maxiter = constraints.stopping
        result = self._try_float32(b, start, Stopping(rtol, min(maxiter, _FLOAT32_ITERATIONS)))
        if result is None:
            result = self._iterate(b, start, constraints.stopping, np.float64)
        elif not result.converged and result.iterations < maxiter:
            result = self._resume(b, result, Stopping(rtol, maxiter))
        # The error is at most the residual over the least eigenvalue. A poor start inflates x, so look again.
        while result.converged and constraints.most_error is not None:
            gain = min(_norm(x) / _norm(rhs) if rhs.any() else np.inf for x, rhs in zip(result.x, b, strict=True))
            needed = max(constraints.most_error * self._floors.min() * gain, _LEAST_RTOL)
            if not needed < rtol:
                break
            rtol = needed / 2
            result = self._resume(b, result, Stopping(rtol, maxiter))
            result = replace(result, converged=result.converged or result.iterations < maxiter)  # at float64's limit
        return result

    def _try_float32(self, b: np.ndarray, start: np.ndarray | None, stopping: Stopping) -> SolveResult | None:
        power = self._power
        sizes = np.append(power.peak, np.abs(b).max())  # which must be far from float32's overflow and underflow
        is_flat = (power.peak < _FLOAT32_POWER_RANGE * power.typical).all()
        if self._dtype is np.float64 or not is_flat or not (sizes.min() > 1e-18 and sizes.max() < 1e18):
            return None
        try:
            result = self._iterate(b, start, stopping, np.float32)
        except np.linalg.LinAlgError:  # rounding made dependent channels look indefinite
            return None
        return result if np.isfinite(result.x).all() else None

    def _resume(self, b: np.ndarray, earlier: SolveResult, stopping: Stopping) -> SolveResult:
        remaining = Stopping(stopping.rtol, stopping.maxiter - earlier.iterations)
        return _cg.resumed(earlier.residuals, self._iterate(b, earlier.x, remaining, np.float64))

    def _iterate(self, b: np.ndarray, start: np.ndarray | None, stopping: Stopping, dtype: type) -> SolveResult:
        channel_scales, cell_scales = self._preconditioner_scales(dtype)
        by_cell = (self._inside, self._diagonal, channel_scales[:, None] * cell_scales)
        weights: list[np.ndarray] = [np.full(b.shape, each, dtype) for each in by_cell]
        system = _Steps(self._operator.prepared(channel_scales, dtype), self._size, self._shape, *weights)
        return _cg.conjugate_gradients(system, b.astype(dtype), start, stopping, self._power.mean, self._floors)

    def _preconditioner_scales(self, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The preconditioner is ``C (A + shifts)^-1 C``, where C damps the cells that the penalty weighs on.

        Returns ``shifts ** -0.5``, (K,), and C, (K, cells).
        """
        power = self._power
        excess = np.where(self._inside, self._diagonal - self._floors[:, None], 0)
        typical_excess = np.sort(excess[:, self._inside])[:, np.count_nonzero(self._inside) // 2]
        shifts = self._floors + np.minimum(typical_excess, _MOST_PENALTY_SHIFT * power.mean)
        if isinstance(self._operator, DualOperator):
            shifts += _DUAL_SHIFT * power.typical
        shifts += _LEAST_SHIFT * len(shifts) * float(np.finfo(dtype).eps) * power.peak
        shifts[shifts == 0] = 1  # a blank channel with no reg, whose filter stays 0
        level = (power.mean + shifts)[:, None]
        return shifts**-0.5, self._inside * (np.sqrt(level / (level + excess)) if excess.any() else 1)


class _Steps(NamedTuple):
    """The `System` of a constrained solve."""

    operator: PrimalOperator | DualOperator
    size: Shape
    shape: Shape
    mask: Data
    diagonal: Data
    scales: Data

    def multiply(self, job: Job, x: Operand, out: Operand) -> None:
        _cg.round_trip(job, self.operator.channels, self.size, self.shape, self.operator.multiply, x, out)
        weigh(job, out, self.mask, out)
        weigh(job, out, self.diagonal, x, is_added=True)

    def precondition(self, job: Job, x: Operand, out: Operand) -> None:
        weigh(job, out, self.scales, x)
        _cg.round_trip(job, self.operator.channels, self.size, self.shape, self.operator.solve, out, out)
        weigh(job, out, self.scales, out)


def _norm(values: np.ndarray) -> float:
    peak = float(np.abs(values).max())
    return peak and peak * float(np.sqrt(np.square(values / peak, dtype=np.float64).sum()))
