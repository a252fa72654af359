"""Filters with a support mask or a spatial penalty, which couple the frequencies and so need conjugate gradients."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_values, finite_result, numeric, transpose_advice
from fastcf.solvers._cg import (
    SolveResult,
    Stopping,
    System,
    as_start,
    conjugate_gradients,
    stopping_rule,
    warn_unless_converged,
)
from fastcf.solvers._normal_equations import DualEquations, NormalEquations
from fastcf.solvers._round_trip import round_trip
from fastcf.solvers._samples import Problem

_DEFAULT_RTOL: dict[type, float] = {np.float32: 1e-5, np.float64: 1e-11}
# The preconditioner solves each frequency with a larger reg, by these fractions of a channel's variance.
_DUAL_SHIFT = 0.1  # with fewer samples than channels, 1 / reg would swamp it in the null space
_MOST_PENALTY_SHIFT = 0.3  # it stands in for the typical penalty, up to this
_LEAST_SHIFT = 1e-6  # keeps dependent channels clear of rounding errors


class Constraints(NamedTuple):
    """The checked arguments of a constrained solve."""

    support: np.ndarray  # (H, W) bool
    penalty: np.ndarray  # (H, W), squared
    stopping: Stopping
    start: np.ndarray | None


def as_constraints(
    problem: Problem,
    dtype: type,
    support: ArrayLike | None,
    penalty: ArrayLike | None,
    rtol: float | None,
    maxiter: int | None,
    x0: ArrayLike | None,
) -> Constraints | None:
    """None if there is neither a support nor a penalty, so that each frequency can be solved exactly."""
    stopping = stopping_rule(rtol, maxiter, _DEFAULT_RTOL[dtype])
    start = as_start(x0, problem.filter_shape, "the filter")
    if support is None and penalty is None:
        return None
    mask = np.ones(problem.shape, bool) if support is None else _as_plane("support", support, problem)
    if not np.isin(mask, (0, 1)).all() or not mask.any():
        raise ValueError("support must be a boolean mask with at least one true value; pass soft weights as penalty")
    weights = np.zeros(problem.shape) if penalty is None else _as_plane("penalty", penalty, problem)
    check_values("penalty", weights)
    return Constraints(mask.astype(bool), weights.astype(np.float64) ** 2, stopping, start)


def _as_plane(name: str, value: ArrayLike, problem: Problem) -> np.ndarray:
    plane = numeric(name, value, {2: "(H, W)"})
    if plane.shape != problem.shape:
        advice = transpose_advice(name, plane.shape, problem.shape)
        raise ValueError(f"{name} must have the size of the samples, {problem.shape}, got {plane.shape}{advice}")
    return plane


def solve_filters(equations: NormalEquations, reg: float, constraints: Constraints | None) -> np.ndarray:
    problem = equations.problem
    if constraints is None:
        return problem.filters(equations.solve(reg))
    # The equations are circulant, so they hold for the support's bounding box wherever that lies.
    box = (..., _circular_span(constraints.support)[:, None], _circular_span(constraints.support.T))
    b = problem.filters(equations.rhs())[box]
    start = None if constraints.start is None else constraints.start[box]
    cropped = Constraints(constraints.support[box], constraints.penalty[box], constraints.stopping, start)
    result = _solve_in_float32(equations, b, reg, cropped) if equations.dtype is np.float32 else None
    result = result or _iterate(equations, b, reg, cropped, np.float64)
    warn_unless_converged(result, constraints.stopping, stacklevel=3)
    filters: np.ndarray = np.zeros(problem.filter_shape, equations.dtype)
    with np.errstate(over="ignore"):
        filters[box] = result.x.reshape(b.shape)
    return finite_result(filters)


def _circular_span(mask: np.ndarray) -> np.ndarray:
    """The shortest run of rows, which may wrap around, that covers the mask."""
    indices = np.flatnonzero(mask.any(axis=1))
    gaps = np.diff(indices, prepend=indices[-1] - len(mask))
    return (indices[gaps.argmax()] + np.arange(len(mask) - gaps.max() + 1)) % len(mask)


def _solve_in_float32(
    equations: NormalEquations, b: np.ndarray, reg: float, constraints: Constraints
) -> SolveResult | None:
    """None if rounding errors got in the way."""
    try:
        with np.errstate(all="ignore"):
            result = _iterate(equations, b, reg, constraints, np.float32)
    except np.linalg.LinAlgError:
        return None
    return result if result.converged or result.iterations >= constraints.stopping.maxiter else None


def _iterate(
    equations: NormalEquations, b: np.ndarray, reg: float, constraints: Constraints, dtype: type
) -> SolveResult:
    channels, shape, targets, _ = equations.problem
    inside = constraints.support.ravel()
    mask: np.ndarray = inside.astype(dtype)
    diagonal = reg + constraints.penalty.ravel()
    variances = equations.variances()
    channel_scales, cell_scales = _preconditioner_scales(equations, variances, diagonal, inside)
    scales = (channel_scales[:, None] * cell_scales).astype(dtype)
    weights = diagonal.astype(dtype)
    planes = (targets * channels, *constraints.support.shape)
    with (
        round_trip(planes, shape, dtype, equations.multiplier(dtype)) as data_term,
        round_trip(planes, shape, dtype, equations.inverse(channel_scales, dtype)) as solve_each_frequency,
    ):

        def multiply(h: np.ndarray) -> np.ndarray:
            return mask * data_term(h) + weights * h

        def precondition(r: np.ndarray) -> np.ndarray:
            return scales * solve_each_frequency(scales * r)

        system = System(multiply, precondition, variances, float(diagonal[inside].min()))
        rhs = b.reshape(targets, channels, -1).astype(dtype) * mask
        start = None if constraints.start is None else constraints.start.reshape(rhs.shape) * mask
        return conjugate_gradients(system, rhs, start, constraints.stopping)


def _preconditioner_scales(
    equations: NormalEquations, variances: np.ndarray, diagonal: np.ndarray, inside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The preconditioner is ``C (A + shifts)^-1 C``, where C damps the cells that the penalty weighs on.

    Returns ``shifts ** -0.5``, (K,), and C, (K, cells).
    """
    least = diagonal[inside].min()
    excess = np.where(inside, diagonal - least, 0)
    fraction = _DUAL_SHIFT if isinstance(equations, DualEquations) else _LEAST_SHIFT
    shifts = least + fraction * variances + np.minimum(np.median(excess[inside]), _MOST_PENALTY_SHIFT * variances)
    shifts = np.where(shifts > 0, shifts, 1)  # a blank channel with no reg, whose filter stays 0
    typical = (variances + shifts)[:, None]
    return shifts**-0.5, inside * np.sqrt(np.abs(typical) / (np.abs(typical) + excess))
