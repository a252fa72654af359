"""Preconditioned conjugate gradients, on several right-hand sides at once.

Vectors are C-contiguous (R, K, cells): R right-hand sides of K channels.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    Job,
    Operand,
    check_finite,
    check_values,
    compiled,
    finite_result,
    number,
    numeric,
    whole_number,
)
from fastcf.solvers._kernels import cg_steps
from fastcf.spectral import LIMITS, Shape, fft, inverse_fft, scratch_spectra, whole

LinearMap = Callable[[Operand, Operand], None]  # records how (R * K, cells) vectors give others

_DEFAULT_MAXITER = 2000
_MOST_ITERATIONS = 1 << 23  # each has a residual to keep
_LARGEST_START = 1e25  # relative to b; the transform refuses values that are not much larger
_CHANNEL_SLACK = 4  # with it, channels of like scales converge when the whole residual does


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
    """A positive definite matrix. Its diagonal is about ``variances[k] + reg`` in channel k.

    ``record(job, b, *arguments)`` gives two `LinearMap`s: the product with the matrix, and the preconditioner.
    """

    record: Callable[..., tuple[LinearMap, LinearMap]]
    arguments: tuple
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


def round_trip(
    job: Job, size: Shape, shape: Shape, operate: Callable[[Operand], None], x: Operand, out: Operand
) -> None:
    """A `LinearMap` that pads planes of `size` to `shape`, and lets `operate` change their spectra in place."""
    with job.each(1):  # frees the scratch
        spectra = scratch_spectra(job, shape, len(x), x.dtype)
        fft(job, whole(x.view((len(x), *size))), shape, spectra)
        operate(spectra)
        inverse_fft(job, spectra, shape, whole(out.view((len(x), *size))))


def mapped(linear_map: Callable[..., bool], arguments: tuple, name: str, x: np.ndarray) -> np.ndarray:
    """The result of a compiled `LinearMap` that takes these arguments first."""
    out = np.empty_like(x)
    if not linear_map(*arguments, x, out):
        check_values(name, x, LIMITS[x.dtype.type])
        out[...] = np.inf
    return finite_result(out, **{name: x})


def conjugate_gradients(system: System, b: np.ndarray, x0: np.ndarray | None, stopping: Stopping) -> SolveResult:
    """Solve for each row of `b`."""
    b, norms = _unit_rows(b)  # so that residuals are relative, and their squares never underflow
    goal = max(stopping.rtol, float(np.finfo(b.dtype).eps) / 8)
    maxiter = min(stopping.maxiter, _MOST_ITERATIONS)
    residuals = np.empty(2 << max(maxiter, _DEFAULT_MAXITER).bit_length())  # few sizes, so few plans
    progress = np.array([0, np.inf, np.inf])
    x = np.zeros_like(b)
    with np.errstate(all="ignore"):  # callers report a result that is not finite
        if x0 is not None:
            np.divide(x0.reshape(b.shape), norms, out=x, where=norms > 0)
            x[~(np.abs(x).max(axis=(1, 2)) < _LARGEST_START)] = 0
        state = (x, np.zeros_like(b), _channel_scales(system, b), goal, float(maxiter), residuals, progress)
        if not _iterate(b, *state, x0 is not None, system.record, *system.arguments):
            raise np.linalg.LinAlgError("the system is not positive definite (negative curvature); raise reg")
        iterations, error, _ = progress.tolist()
        return SolveResult(
            x * norms, int(iterations), residuals[1 : int(iterations) + 1].copy(), error <= stopping.rtol
        )


@compiled
def _iterate(
    job: Job, b: Operand, x: Operand, p: Operand, channel_scales: Operand, goal: Operand, maxiter: Operand,
    residuals: Operand, progress: Operand, has_start: bool, record: Callable[..., Any], *arguments: Any,
) -> None:  # fmt: skip
    rows, channels, cells = b.shape
    b, x, p = (each.view((rows * channels, cells)) for each in (b, x, p))
    multiply, precondition = record(job, b, *arguments)
    r, z, q = (job.scratch(b.shape, b.dtype) for _ in range(3))
    errors, rho = (job.scratch((rows,), np.float64) for _ in range(2))
    row_dots, row_coefficients = (job.scratch((rows, channels), np.float64) for _ in range(2))
    dots, coefficients = (each.view((len(b),)) for each in (row_dots, row_coefficients))
    ones = job.operand(np.ones(len(b)))
    measure = partial(
        job.call, cg_steps.measure, row_dots, channel_scales, errors, goal, rho, maxiter, residuals, progress
    )

    def combine(out: Operand, x: Operand, y: Operand, weights: Operand, sign: float) -> None:
        with job.shared(b) as planes:
            job.call(cg_steps.combine, out[planes], x[planes], y[planes], weights[planes], sign)

    def take_dots(x: Operand, y: Operand) -> None:
        with job.shared(b) as planes:
            job.call(cg_steps.plane_dots, x[planes], y[planes], dots[planes])

    if has_start:
        multiply(x, q)
    combine(r, b, q if has_start else x, ones, -1.0)
    if has_start:
        job.call(cg_steps.drop_hopeless_starts, x, r, b, channels)
    # The recurrence drifts from the true residual, so start again from that for as long as it helps.
    with job.repeat():
        take_dots(r, r)
        measure(1)
        with job.repeat():
            precondition(r, z)
            take_dots(r, z)
            job.call(cg_steps.choose_turns, row_dots, errors, goal, rho, row_coefficients)
            combine(p, z, p, coefficients, 1.0)
            multiply(p, q)
            take_dots(p, q)
            job.call(cg_steps.choose_steps, row_dots, errors, goal, rho, row_coefficients)
            combine(x, x, p, coefficients, 1.0)
            combine(r, r, q, coefficients, -1.0)
            take_dots(r, r)
            measure(0)
        multiply(x, q)
        combine(r, b, q, ones, -1.0)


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
