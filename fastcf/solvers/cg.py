"""Preconditioned conjugate gradients, on several right-hand sides at once."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.vector import inlined, kernel

Apply = Callable[[np.ndarray], np.ndarray]


class ConvergenceWarning(RuntimeWarning):
    """Conjugate gradients stopped before reaching `rtol`."""


@dataclass(frozen=True)
class SolveResult:
    """The outcome of a Toeplitz solve.

    Attributes
    ----------
    x : array shaped like b
    iterations : int
    residuals : array, (iterations,)
        ``norm(r) / norm(b)`` after each iteration, for the worst right-hand side.
    converged : bool
        Whether the residual, computed afresh from `x`, is within `rtol`.
    """

    x: np.ndarray
    iterations: int
    residuals: np.ndarray
    converged: bool


@inlined
def _dot(a: Any, b: Any, row: int) -> float:
    total, length = v.splat(a, 0), a.shape[1]
    for i in range(0, length, v.width(a)):
        at = row * length + i
        total = total + v.load_within(a, at, length - i) * v.load_within(b, at, length - i)
    return v.sum_lanes(total)


@inlined
def _combine(out: Any, keep: float, other: Any, share: float, row: int) -> None:
    length = out.shape[1]
    for i in range(0, length, v.width(out)):
        at, room = row * length + i, length - i
        mixed = v.load_within(out, at, room) * v.splat(out, keep) + v.load_within(other, at, room) * v.splat(out, share)
        v.store_within(out, at, room, mixed)


@kernel
def _turn(direction: Any, r: Any, z: Any, alignment: Any, norms: Any, goal: float) -> None:
    """Make the preconditioned residual `z` conjugate to the earlier directions."""
    for row in range(len(r)):
        if norms[row] > goal:
            before, alignment[row] = alignment[row], _dot(r, z, row)
            _combine(direction, alignment[row] / before, z, 1.0, row)


@kernel
def _advance(x: Any, r: Any, direction: Any, image: Any, alignment: Any, norms: Any, goal: float) -> float:
    """Step to the minimum along `direction`. Returns the worst residual, or -1 if there is no minimum."""
    worst = 0.0
    for row in range(len(r)):
        if norms[row] > goal:
            curvature = _dot(direction, image, row)
            if not curvature > 0:
                return -1.0
            _combine(x, 1.0, direction, alignment[row] / curvature, row)
            _combine(r, 1.0, image, -alignment[row] / curvature, row)
            norms[row] = np.sqrt(_dot(r, r, row))
        worst = max(worst, norms[row])
    return worst


def unit_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A C-ordered copy with each row scaled to a peak of 1, and the peaks.

    Rows share transforms, so a faint one would otherwise take on a strong one's rounding errors.
    """
    peaks = np.abs(rows).max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):  # callers report values that are not finite
        return np.divide(rows, np.where(peaks > 0, peaks, 1), order="C"), peaks


def on_each_row(apply: Apply, rows: np.ndarray) -> np.ndarray:
    """Apply a linear map to rows of any scales."""
    if len(rows) == 1:
        return apply(rows)
    scaled, peaks = unit_rows(rows)
    with np.errstate(all="ignore"):
        return apply(scaled) * peaks


def _norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))  # BLAS would start threads of its own


def _descend(
    apply: Apply, precondition: Apply, x: np.ndarray, r: np.ndarray, norms: np.ndarray, goal: float, steps: int
) -> list[float]:
    """Improve `x` in place from its residual `r`, and return the worst residual after each step."""
    history: list[float] = []
    direction, alignment = np.zeros_like(r), np.ones(len(r))
    while len(history) < steps and (not history or history[-1] > goal):
        _turn(direction, r, precondition(r), alignment, norms, goal)
        history.append(_advance(x, r, direction, apply(direction), alignment, norms, goal))
        if history[-1] < 0:
            raise np.linalg.LinAlgError("the system is not positive definite (negative curvature); raise reg")
    return history


def conjugate_gradients(
    apply: Apply, precondition: Apply, b: np.ndarray, x0: np.ndarray | None, rtol: float, maxiter: int
) -> SolveResult:
    """Solve ``apply(x) = b`` for each row of `b`."""
    b, peaks = unit_rows(b)
    sizes = _norms(b)[:, None]
    b /= np.maximum(sizes, 1)  # so that residuals are relative
    scale = (peaks * np.maximum(sizes, 1)).astype(b.dtype)
    x = np.zeros_like(b) if x0 is None else np.multiply(x0 / np.where(sizes > 0, scale, 1), sizes > 0, order="C")
    r = b.copy() if x0 is None else b - apply(x)
    goal, norms = max(rtol, float(np.finfo(b.dtype).eps) / 8), _norms(r)
    history: list[float] = []
    before, residual = np.inf, float(norms.max())
    # The recurrence drifts from the true residual, so start again from that for as long as it helps.
    while goal < residual < 0.7 * before and len(history) < maxiter:
        history += _descend(apply, precondition, x, r, norms, goal, maxiter - len(history))
        r = b - apply(x)
        norms = _norms(r)
        before, residual = residual, float(norms.max())
        history[-1] = residual
    if not residual <= rtol:
        advice = "raise maxiter or reg" if len(history) >= maxiter else f"{b.dtype} can do no better; raise rtol"
        message = f"conjugate gradients did not converge: residual {residual:.2g} after {len(history)} iterations"
        warnings.warn(f"{message}, above rtol={rtol:g}; {advice}", ConvergenceWarning, stacklevel=4)
    return SolveResult(x * scale, len(history), np.array(history), residual <= rtol)
