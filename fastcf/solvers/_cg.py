"""Preconditioned conjugate gradients, on several right-hand sides at once.

Vectors are C-contiguous (R, K, cells): R right-hand sides of K channels.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_finite, number, numeric, whole_number
from fastcf.solvers._kernels.cg_steps import measure_residuals, take_steps, update_directions

LinearMap = Callable[[np.ndarray], np.ndarray]

_DEFAULT_MAXITER = 2000
_CHANNEL_SLACK = 4  # with it, channels of like scales converge when the whole residual does
_WORST_START = 1e3  # a start with a larger relative residual costs more digits than it can save steps
_LEAST_PROGRESS = 0.7  # a restart must shrink the residual to this fraction, or rounding has the last word


class ConvergenceWarning(RuntimeWarning):
    """A solve stopped before reaching `rtol`."""


@dataclass(frozen=True, repr=False)
class SolveResult:
    """The outcome of a Toeplitz solve.

    Attributes
    ----------
    x : array shaped like b
    iterations : int
    residuals : array, (iterations,)
        ``norm(r) / norm(b)`` after each iteration, for the worst right-hand side.
    converged : bool
        Whether the residual, computed afresh from `x`, is within `rtol`, and each channel's within four times
        `rtol` of that channel's own scale.
    """

    x: np.ndarray
    iterations: int
    residuals: np.ndarray
    converged: bool

    def __repr__(self) -> str:
        residual = f", residual={self.residuals[-1]:.2g}" if len(self.residuals) else ""
        solution = f"x={self.x.dtype}{list(self.x.shape)}"
        return f"SolveResult({solution}, iterations={self.iterations}{residual}, converged={self.converged})"


class System(NamedTuple):
    """A positive definite matrix. Its diagonal is about ``variances[k] + reg`` in channel k."""

    multiply: LinearMap
    precondition: LinearMap
    variances: np.ndarray
    reg: float


class Stopping(NamedTuple):
    rtol: float
    maxiter: int


def stopping_rule(rtol: float | None, maxiter: int | None, default_rtol: float) -> Stopping:
    return Stopping(
        default_rtol if rtol is None else number("rtol", rtol),
        _DEFAULT_MAXITER if maxiter is None else whole_number("maxiter", maxiter, least=0),
    )


def as_start(x0: ArrayLike | None, shape: tuple[int, ...], what: str) -> np.ndarray | None:
    """Check a starting point against the `shape` of `what`."""
    if x0 is None:
        return None
    start = numeric("x0", x0, dict.fromkeys(range(1, 5), str(shape)))
    if start.shape != shape:
        raise ValueError(f"x0 must have the shape of {what}, {shape}, got {start.shape}")
    check_finite("x0", start)
    return start


def conjugate_gradients(system: System, b: np.ndarray, x0: np.ndarray | None, stopping: Stopping) -> SolveResult:
    """Solve for each row of `b`."""
    b, norms = _unit_rows(b)  # so that residuals are relative, and their squares never underflow
    channel_scales = _channel_scales(system, b)
    x, r = _starting_point(system, b, norms, x0)
    goal = max(stopping.rtol, float(np.finfo(b.dtype).eps) / 8)
    errors = np.empty(len(b))
    _, error = measure_residuals(r, channel_scales, errors)
    residuals: list[float] = []
    previous_error = np.inf
    # The recurrence drifts from the true residual, so start again from that for as long as it helps.
    while goal < error < _LEAST_PROGRESS * previous_error and len(residuals) < stopping.maxiter:
        previous_error = error
        p = np.zeros_like(b)
        rho = np.ones(len(b))
        while error > goal and len(residuals) < stopping.maxiter:
            z = system.precondition(r)
            update_directions(p, r, z, rho, errors, goal)
            q = system.multiply(p)
            if not take_steps(x, r, p, q, rho, errors, goal):
                raise np.linalg.LinAlgError("the system is not positive definite (negative curvature); raise reg")
            residual, error = measure_residuals(r, channel_scales, errors)
            residuals.append(residual)
        r = b - system.multiply(x)
        residuals[-1], error = measure_residuals(r, channel_scales, errors)
    with np.errstate(over="ignore"):  # callers report a result that is not finite
        return SolveResult(x * norms, len(residuals), np.array(residuals), error <= stopping.rtol)


def _starting_point(
    system: System, b: np.ndarray, norms: np.ndarray, x0: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """x and its residual, for `b` scaled down by `norms`."""
    x = np.zeros_like(b)
    if x0 is None:
        return x, b.copy()
    with np.errstate(all="ignore"):
        np.divide(x0.reshape(b.shape), norms, out=x, where=norms > 0)
        r = b - system.multiply(x)
        hopeless = ~(_channel_norms(r).max(axis=1) < _WORST_START)
    x[hopeless] = 0
    r[hopeless] = b[hopeless]
    return x, r


def warn_unless_converged(result: SolveResult, stopping: Stopping, stacklevel: int) -> None:
    if result.converged:
        return
    if result.iterations >= stopping.maxiter:
        advice = "raise maxiter or reg"
    else:
        advice = f"{result.x.dtype} can do no better; raise rtol or reg"
    residual = f", at a residual of {result.residuals[-1]:.2g}" if result.iterations else ""
    message = "the solve had not converged"
    warnings.warn(
        f"{message} after {result.iterations} iterations{residual}; {advice}", ConvergenceWarning, stacklevel + 1
    )


def _channel_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("rki,rki->rk", rows, rows, dtype=np.float64))  # BLAS would start threads of its own


def _unit_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A C-ordered copy with each row scaled to a norm of 1, and the norms."""
    peaks = np.abs(rows).max(axis=(1, 2), keepdims=True)
    unit = np.divide(rows, np.where(peaks > 0, peaks, 1), order="C")
    norms = np.sqrt((_channel_norms(unit) ** 2).sum(axis=1)).astype(rows.dtype)[:, None, None]
    unit /= np.maximum(norms, 1)
    with np.errstate(over="ignore"):
        return unit, peaks * norms


def _channel_scales(system: System, b: np.ndarray) -> np.ndarray:
    """What each channel's residual is measured against, so that a strong channel cannot hide a faint one.

    It is the channel's part of `b`, or what the other channels' solutions feed into it if that is more.
    """
    norms = _channel_norms(b)
    tiny = np.finfo(np.float64).tiny
    deviations = np.sqrt(np.abs(system.variances))
    whitened_solution = norms * deviations / np.maximum(deviations**2 + system.reg, tiny)
    coupling = deviations * whitened_solution.max(axis=1, keepdims=True)
    return _CHANNEL_SLACK * np.maximum(np.maximum(norms, coupling), tiny)
