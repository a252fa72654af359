"""The steps of conjugate gradients. Vectors are (R * K, cells), with K planes for each right-hand side.

Threads share the planes. So each plane gives a partial sum, and takes a coefficient of its own.
"""

import numpy as np

from fastcf.solvers._kernels.compiler import GO_ON, REFUSE, STOP, inlined, kernel
from fastcf.solvers._kernels.vector import Array, dot, load_within, pitch, splat, store_within, width

ITERATIONS, ERROR, ERROR_AT_RESTART = range(3)  # the items of `progress`
_LEAST_PROGRESS = 0.7  # a restart must shrink the residual to this fraction, or rounding has the last word
_WORST_START = 1e3  # a start with a larger relative residual costs more digits than it can save steps


@kernel
def plane_dots(a: Array, b: Array, dots: Array) -> None:
    for plane in range(len(a)):
        dots[plane] = dot(a[plane], b[plane], 0.0)


@kernel
def combine(out: Array, x: Array, y: Array, coefficients: Array, sign: float) -> None:
    """``out = x + sign * coefficients * y``"""
    for plane in range(len(out)):
        coefficient = splat(out, sign * coefficients[plane])
        end = (plane + 1) * pitch(out, 0)
        for i in range(plane * pitch(out, 0), end, width(out)):
            store_within(out, i, end - i, load_within(x, i, end - i) + coefficient * load_within(y, i, end - i))


@kernel
def weigh(out: Array, weights: Array, x: Array, is_added: int) -> None:
    """Set `out` to ``weights * x``, or add that. All have one shape."""
    for i in range(0, out.size, width(out)):
        room = out.size - i
        product = load_within(weights, i, room) * load_within(x, i, room)
        store_within(out, i, room, product + load_within(out, i, room) if is_added else product)


@inlined
def _row_sum(dots: Array, row: int) -> float:
    total = 0.0
    for k in range(dots.shape[1]):
        total += dots[row, k]
    return total


@inlined
def _fill_row(coefficients: Array, row: int, value: float) -> None:
    for k in range(coefficients.shape[1]):
        coefficients[row, k] = value


@kernel
def choose_turns(dots: Array, errors: Array, goal: float, rho: Array, betas: Array) -> None:
    """From the (R, K) dots of r and z. Rows that have converged rest."""
    for row in range(len(dots)):
        previous_rho, rho[row] = rho[row], _row_sum(dots, row)
        _fill_row(betas, row, rho[row] / previous_rho if errors[row] > goal else 0.0)


@kernel
def choose_steps(dots: Array, errors: Array, goal: float, rho: Array, alphas: Array) -> int:
    """From the (R, K) dots of p and q. Refuses a curvature that is not positive."""
    for row in range(len(dots)):
        curvature = _row_sum(dots, row)
        if errors[row] > goal and not curvature > 0:
            return REFUSE
        _fill_row(alphas, row, rho[row] / curvature if errors[row] > goal else 0.0)
    return GO_ON


@kernel
def measure(
    squares: Array, channel_scales: Array, errors: Array, goal: float, rho: Array,
    maxiter: float, residuals: Array, progress: Array, is_restart: int,
) -> int:  # fmt: skip
    """Record the residuals after a step, or as computed afresh, and stop if there is no more to gain.

    A row's error is the largest of its norm and its channels' norms over their scales.
    """
    progress[ITERATIONS] += not is_restart
    residual = error = 0.0
    for row in range(len(squares)):
        norm = np.sqrt(_row_sum(squares, row))
        errors[row] = norm if norm < np.inf else np.inf
        residual = max(residual, errors[row])
        for k in range(squares.shape[1]):
            errors[row] = max(errors[row], np.sqrt(squares[row, k]) / channel_scales[row, k])
        error = max(error, errors[row])
        if is_restart:
            rho[row] = np.inf  # so that the old direction is dropped
    residuals[int(progress[ITERATIONS])] = residual
    progress[ERROR] = error
    if is_restart:
        if not error < _LEAST_PROGRESS * progress[ERROR_AT_RESTART]:
            return STOP
        progress[ERROR_AT_RESTART] = error
    return GO_ON if error > goal and progress[ITERATIONS] < maxiter else STOP


@kernel
def drop_hopeless_starts(x: Array, r: Array, b: Array, channels: int) -> None:
    for first in range(0, len(x), channels):
        is_useful = True
        for plane in range(first, first + channels):
            is_useful &= dot(r[plane], r[plane], 0.0) < _WORST_START**2
        for plane in range(first, first if is_useful else first + channels):
            for i in range(x.shape[1]):
                x[plane, i] = 0
                r[plane, i] = b[plane, i]


@kernel
def solve_with_factor(lower: Array, b: Array, x: Array) -> None:
    """Solve ``L L' x = b`` for each row of `b`, with a dense factor."""
    for row in range(len(b)):
        solution = x[row]
        for i in range(len(lower)):
            solution[i] = (b[row, i] - dot(lower[i][:i], solution[:i], 0.0)) / lower[i, i]
        for i in range(len(lower) - 1, -1, -1):
            solution[i] /= lower[i, i]
            for j in range(i):
                solution[j] -= lower[i, j] * solution[i]
