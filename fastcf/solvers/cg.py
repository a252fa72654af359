"""Preconditioned conjugate gradients, on several right-hand sides at once."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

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


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)[:, None]  # not BLAS, which would start threads of its own


def _descend(apply: Apply, precondition: Apply, x: np.ndarray, r: np.ndarray, goal: float, steps: int) -> list:
    """Improve `x` in place from its residual `r`, and return the worst residual after each step."""
    history: list[float] = []
    squares, direction, previous = _dot(r, r), np.zeros_like(r), np.ones((len(r), 1), r.dtype)
    while len(history) < steps and (active := squares > goal**2).any():
        z = precondition(r)
        alignment = _dot(r, z)
        direction *= alignment / previous * active
        direction += z
        image = apply(direction)
        curvature = np.where(active, _dot(direction, image), np.inf)  # finished rows take steps of 0
        if not curvature.min() > 0:
            raise np.linalg.LinAlgError("the system is not positive definite (negative curvature); raise reg")
        step = alignment / curvature
        x += step * direction
        r -= step * image
        squares, previous = _dot(r, r), np.where(active, alignment, 1)
        history.append(float(squares.max()) ** 0.5)
    return history


def conjugate_gradients(
    apply: Apply, precondition: Apply, b: np.ndarray, x0: np.ndarray | None, rtol: float, maxiter: int
) -> SolveResult:
    """Solve ``apply(x) = b`` for each row of `b`."""
    norms = np.sqrt(np.einsum("ij,ij->i", b, b, dtype=np.float64))[:, None]
    scale = np.where(norms > 0, norms, 1).astype(b.dtype)
    b = b / scale  # unit rows keep every product in range, and make residuals relative
    x = np.zeros_like(b) if x0 is None else x0 / scale * (norms > 0)
    r = b.copy() if x0 is None else b - apply(x)
    goal = max(rtol, float(np.finfo(b.dtype).eps) / 8)
    history: list[float] = []
    before, residual = np.inf, float(_dot(r, r).max()) ** 0.5
    # The recurrence drifts from the true residual, so start again from that for as long as it helps.
    while goal < residual < 0.7 * before and len(history) < maxiter:
        history += _descend(apply, precondition, x, r, goal, maxiter - len(history))
        r = b - apply(x)
        before, residual = residual, float(_dot(r, r).max()) ** 0.5
        history[-1:] = [residual]
    if not residual <= rtol:
        advice = "raise maxiter or reg" if len(history) >= maxiter else f"{b.dtype} can do no better; raise rtol"
        message = f"conjugate gradients did not converge: residual {residual:.2g} after {len(history)} iterations"
        warnings.warn(f"{message}, above rtol={rtol:g}; {advice}", ConvergenceWarning, stacklevel=4)
    return SolveResult(x * scale, len(history), np.array(history), residual <= rtol)
