"""Preconditioned conjugate gradients, on several right-hand sides at once.

Vectors are C-contiguous (R, K, cells): R right-hand sides of K channels. In a job they are (R * K, cells).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import ceil_div, check_finite, number, numeric, whole_number
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels.cg_steps import ERROR, ITERATIONS, choose_steps, choose_turns, combine, measure, take_dots
from fastcf.spectral import Shape, fft, inverse_fft, scratch_spectra, transform_time, whole

_DEFAULT_MAXITER = 2000
_MOST_ITERATIONS = 1 << 23  # each has a residual to keep
_ROWS_AT_ONCE = 8  # enough to spread the cost of reading a matrix, and few enough to stay in cache
_TINY = np.finfo(np.float64).tiny
_CHANNEL_SLACK = 4  # with it, channels of like scales converge when the whole residual does
_WORST_START = 1e3  # a start with a larger relative residual costs more digits than it can save steps
_LEAST_PROGRESS = 0.7  # a restart must shrink the residual to this fraction, or rounding has the last word


class ConvergenceWarning(RuntimeWarning):
    """A solve stopped before reaching `rtol`."""


@dataclass(frozen=True, repr=False)
class SolveResult:
    """The outcome of a Toeplitz solve, or of a filter's with a support or a penalty.

    Attributes
    ----------
    x : array
        The solution.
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


class System(Protocol):
    """A positive definite matrix, as a tuple of its arrays. The methods record steps of a job."""

    def multiply(self, job: Job, x: Operand, out: Operand) -> None: ...

    def precondition(self, job: Job, x: Operand, out: Operand) -> None: ...


class _State(NamedTuple):
    b: Data
    x: Data
    r: Data
    p: Data
    channel_scales: Data  # (R, K)
    goal: Data
    residuals: Data  # at the start, and after each iteration
    progress: Data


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
    start = numeric("x0", x0, dict.fromkeys(range(1, 6), str(shape)))
    if start.shape != shape:
        raise ValueError(f"x0 must have the shape of {what}, {shape}, got {start.shape}")
    check_finite("x0", start)
    return start


def round_trip(
    job: Job, channels: int, size: Shape, shape: Shape, operate: Callable[..., None], x: Operand, out: Operand
) -> None:
    """Pad flat planes of `size` to `shape`, and let ``operate(job, spectra)`` change their spectra in place."""
    rows = len(x) // channels
    pieces = ceil_div(rows, _ROWS_AT_ONCE)
    planes = channels * ceil_div(rows, pieces)
    # With too few pieces to go round, threads share each step of a piece instead.
    with job.shared(x, 2 * len(x) * transform_time(shape) if pieces > 7 else 0, planes) as part:
        spectra = scratch_spectra(job, shape, planes, x.dtype)
        fft(job, whole(x.view((len(x), *size))).part(part), shape, spectra)
        operate(job, spectra)
        inverse_fft(job, spectra, shape, whole(out.view((len(x), *size))).part(part))


def conjugate_gradients(
    system: System,
    b: np.ndarray,
    x0: np.ndarray | None,
    stopping: Stopping,
    variances: np.ndarray,
    reg: np.ndarray | float,
    inverse: Callable[[np.ndarray], np.ndarray] | None = None,
) -> SolveResult:
    """Solve for each row of `b`. The system's diagonal is about ``variances[k] + reg`` in channel k.

    Given an `inverse` that is exact but for rounding, an iteration adds its product with the residual instead.
    The caller silences NumPy's warnings, and reports a result that is not finite.
    """
    b, norms = unit_rows(b)  # so that residuals are relative, and their squares never underflow
    goal = max(stopping.rtol, float(np.finfo(b.dtype).eps) / 8)
    maxiter = min(stopping.maxiter, _MOST_ITERATIONS)
    residuals = np.empty(1 << max(maxiter, _DEFAULT_MAXITER).bit_length())  # few sizes, so few plans
    x, r, progress = np.zeros(b.shape, b.dtype), b.copy(), np.zeros(2)
    scales = _channel_scales(b, variances, reg)
    state = _State(b, x, r, np.zeros(b.shape, b.dtype), np.maximum(scales, _TINY), goal, residuals, progress)
    previous_error = error = np.inf
    if x0 is not None:
        # A blank channel's solution is 0, and from any other start no residual would be small enough for it.
        np.divide(x0.reshape(b.shape), norms, out=x, where=scales[:, :, None] > 0)
        is_finite = _iterate(system, state, 0.0)
        hopeless = ~(is_finite & (_channel_norms(r).max(axis=1) < _WORST_START))
        x[hopeless], r[hopeless] = 0, b[hopeless]
        error = np.inf if hopeless.any() else float(progress[ERROR])
    # The recurrence drifts from the true residual, so start again from that for as long as it helps.
    while error > goal:
        if inverse is not None:
            x += inverse(r)
            progress[ITERATIONS] += previous_error < np.inf  # the first is the solve itself
        if not _iterate(system, state, 0.0 if inverse else float(maxiter)):
            raise np.linalg.LinAlgError("the system is not positive definite, or overflows; raise reg or rescale")
        error = float(progress[ERROR])
        if progress[ITERATIONS] >= maxiter or not error < _LEAST_PROGRESS * previous_error:
            break
        previous_error = error
    x *= norms
    count = int(progress[ITERATIONS])
    return SolveResult(x, count, residuals[1 : count + 1].copy(), error <= stopping.rtol)


@compiled
def _iterate(job: Job, system: System, state: _State, maxiter: Operand) -> None:
    """Iterate from x and its residual r, and end with r computed afresh."""
    rows, channels, cells = state.b.shape
    b, x, r, p = (each.view((rows * channels, cells)) for each in state[:4])
    z, q = (job.scratch(b.shape, b.dtype) for _ in range(2))
    errors, least_errors, rho = (job.scratch((rows,), np.float64) for _ in range(3))
    epsilon = float(np.finfo(b.dtype).eps)
    dots, coefficients = (job.scratch((rows, channels), np.float64) for _ in range(2))
    scalars = (dots, errors, state.goal, rho, state.progress)

    def measure_residuals(is_fresh: bool) -> None:
        take_dots(job, r, r, dots)
        job.call(measure, *scalars, state.channel_scales, state.residuals, maxiter, least_errors, epsilon, is_fresh)

    with job.scope():  # `measure` stops this block if there is nothing to do
        measure_residuals(True)
        with job.repeat():
            system.precondition(job, r, z)
            take_dots(job, r, z, dots)
            job.call(choose_turns, *scalars, coefficients)
            combine(job, p, z, 1.0, p, coefficients)
            system.multiply(job, p, q)
            take_dots(job, p, q, dots)
            job.call(choose_steps, *scalars, coefficients)
            combine(job, x, x, 1.0, p, coefficients)
            combine(job, r, r, -1.0, q, coefficients)
            measure_residuals(False)
    system.multiply(job, x, q)
    combine(job, r, b, -1.0, q)
    measure_residuals(True)


def resumed(earlier: ArrayLike, result: SolveResult) -> SolveResult:
    """With the `earlier` residuals, of the iterations that gave it its start."""
    residuals = np.append(earlier, result.residuals)
    return SolveResult(result.x, len(residuals), residuals, result.converged)


def warn_unless_converged(result: SolveResult, stopping: Stopping) -> None:
    if result.converged or not stopping.rtol:  # which can only be meant as a fixed budget
        return
    if result.iterations >= stopping.maxiter:
        advice = "raise maxiter or reg"
    else:
        advice = f"{result.x.dtype} can do no better; raise rtol or reg"
    residual = f", at a residual of {result.residuals[-1]:.2g}" if result.iterations else ""
    message = f"the solve had not converged after {result.iterations} iterations{residual}; {advice}"
    modules = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(currentframe()))
    depth = len(list(takewhile(lambda package: package.startswith("fastcf.solvers"), modules)))
    warnings.warn(message, ConvergenceWarning, stacklevel=depth + 1)


def _channel_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("rki,rki->rk", rows, rows, dtype=np.float64))  # BLAS would start threads of its own


def unit_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A C-ordered copy with each row scaled to a norm of 1, and the norms."""
    peaks = np.abs(rows).max(axis=(1, 2), keepdims=True)
    unit = np.divide(rows, np.where(peaks > 0, peaks, 1), order="C")
    norms = np.sqrt((_channel_norms(unit) ** 2).sum(axis=1)).astype(rows.dtype)[:, None, None]
    unit /= np.maximum(norms, 1)
    return unit, peaks * norms


def _channel_scales(b: np.ndarray, variances: np.ndarray, reg: np.ndarray | float) -> np.ndarray:
    """What each channel's residual is measured against, so that a strong channel cannot hide a faint one.

    It is the channel's part of `b`, or what the other channels' solutions feed into it if that is more.
    """
    norms = _channel_norms(b)
    deviations = np.sqrt(np.abs(variances))
    whitened_solution = norms * deviations / np.maximum(deviations**2 + reg, _TINY)
    coupling = deviations * whitened_solution.max(axis=1, keepdims=True)
    return _CHANNEL_SLACK * np.maximum(norms, coupling)
