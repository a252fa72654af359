"""The steps of conjugate gradients. Vectors are (R * K, cells), with K planes for each right-hand side.

Threads share the planes. So each plane gives a partial sum, and takes a coefficient, in arrays of (R, K).
"""

import numpy as np

from fastcf._runtime.jobs import GO_ON, REFUSE, STOP, Job, Operand
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, dot, load_within, pitch, splat, store_within, width

ITERATIONS, ERROR = range(2)  # the items of `progress`
_NEAR_ROUNDING = 100  # machine epsilons of residual
_REBOUND_POWER = -0.2  # of epsilon: the error grows with the square of a rebound, and so stays small
_VALUE_TIME = 0.5  # nanoseconds, with that of fetching it from another core


def take_dots(job: Job, a: Operand, b: Operand, dots: Operand) -> None:
    with job.shared(a, _VALUE_TIME * a.size) as planes:
        job.call(_take_dots, a[planes], b[planes], dots.view((len(a),))[planes])


def combine(job: Job, out: Operand, x: Operand, sign: float, y: Operand, coefficients: Operand | None = None) -> None:
    """``out = x + sign * coefficients * y``, with a coefficient for each item of the first axis."""
    factors = job.operand(np.ones(len(out))) if coefficients is None else coefficients.view((len(out),))
    with job.shared(out, _VALUE_TIME * out.size) as planes:
        job.call(_combine, out[planes], x[planes], sign, y[planes], factors[planes], out.size // len(out))


def weigh(job: Job, out: Operand, weights: Operand, x: Operand, *, is_added: bool = False) -> None:
    """Set `out` to ``weights * x``, or add that. All are contiguous, and of one size."""
    with job.shared(out, _VALUE_TIME * out.size) as planes:
        job.call(_weigh, out[planes], weights.view(out.shape)[planes], x[planes], is_added)


@kernel
def _take_dots(a: Array, b: Array, dots: Array) -> None:
    for plane in range(len(a)):
        dots[plane] = dot(a[plane], b[plane], 0.0)


@kernel
def _combine(out: Array, x: Array, sign: float, y: Array, coefficients: Array, size: int) -> None:
    for plane in range(len(out)):
        coefficient = splat(out, sign * coefficients[plane])
        for i in range(0, size, width(out)):
            change = coefficient * load_within(y, plane * pitch(y, 0) + i, size - i)
            total = load_within(x, plane * pitch(x, 0) + i, size - i) + change
            store_within(out, plane * pitch(out, 0) + i, size - i, total)


@kernel
def _weigh(out: Array, weights: Array, x: Array, is_added: int) -> None:
    for i in range(0, out.size, width(out)):
        product = load_within(weights, i, out.size - i) * load_within(x, i, out.size - i)
        store_within(out, i, out.size - i, product + load_within(out, i, out.size - i) if is_added else product)


@inlined
def _row_sum(dots: Array, row: int) -> float:
    total = 0.0
    for k in range(dots.shape[1]):
        total += dots[row, k]
    return total


@kernel
def choose_turns(dots: Array, errors: Array, goal: float, rho: Array, progress: Array, betas: Array) -> None:
    """Begin an iteration, from the dots of r and z. Rows that have converged rest."""
    progress[ITERATIONS] += 1
    for row in range(len(dots)):
        previous_rho, rho[row] = rho[row], _row_sum(dots, row)
        for k in range(dots.shape[1]):
            betas[row, k] = rho[row] / previous_rho if errors[row] > goal else 0.0


@kernel
def choose_steps(dots: Array, errors: Array, goal: float, rho: Array, progress: Array, alphas: Array) -> int:
    """From the dots of p and q. A curvature that is not positive is refused."""
    for row in range(len(dots)):
        curvature = _row_sum(dots, row)
        if errors[row] > goal and not curvature > 0:
            return REFUSE
        for k in range(dots.shape[1]):
            alphas[row, k] = rho[row] / curvature if errors[row] > goal else 0.0
    return GO_ON


@kernel
def measure(
    squares: Array, errors: Array, goal: float, rho: Array, progress: Array,
    channel_scales: Array, residuals: Array, maxiter: float, least: Array, epsilon: float, is_fresh: int,
) -> int:  # fmt: skip
    """A row's error is the largest of its norm and its channels' norms over their scales. Stops when all are small."""
    residual = progress[ERROR] = 0.0
    for row in range(len(squares)):
        norm = np.sqrt(_row_sum(squares, row))
        errors[row] = norm if norm < np.inf else np.inf
        residual = max(residual, errors[row])
        for k in range(squares.shape[1]):
            errors[row] = max(errors[row], np.sqrt(squares[row, k]) / channel_scales[row, k])
        least[row] = errors[row] if is_fresh else min(least[row], errors[row])
        if least[row] < _NEAR_ROUNDING * epsilon and errors[row] > epsilon**_REBOUND_POWER * least[row]:
            errors[row] = 0  # it rests: a nearly singular system has begun to amplify its rounding errors
        progress[ERROR] = max(progress[ERROR], errors[row])
        if is_fresh:
            rho[row] = np.inf  # so that the old direction is dropped
    residuals[int(progress[ITERATIONS])] = residual
    return GO_ON if progress[ERROR] > goal and progress[ITERATIONS] < maxiter else STOP
