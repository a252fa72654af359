"""The vector updates of conjugate gradients. Vectors are (R, K, cells), with one row a right-hand side."""

from functools import partial

import numpy as np

from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array


@partial(inlined, reorder_sums=True)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += np.float64(a[i]) * np.float64(b[i])
    return total


@inlined
def _scale_and_add(x: Array, alpha: float, y: Array, beta: float) -> None:
    """x = alpha x + beta y"""
    a = x.dtype.type(alpha)
    b = x.dtype.type(beta)
    for i in range(len(x)):
        x[i] = a * x[i] + b * y[i]


@kernel
def update_directions(p: Array, r: Array, z: Array, rho: Array, errors: Array, goal: float) -> None:
    """p = z + beta p, in the rows that have not converged."""
    for row in range(len(r)):
        if errors[row] > goal:
            previous_rho = rho[row]
            rho[row] = _dot(r[row].ravel(), z[row].ravel())
            _scale_and_add(p[row].ravel(), rho[row] / previous_rho, z[row].ravel(), 1.0)


@kernel
def take_steps(x: Array, r: Array, p: Array, q: Array, rho: Array, errors: Array, goal: float) -> bool:
    """x += alpha p and r -= alpha q, in the rows that have not converged. False if the curvature is not positive."""
    for row in range(len(r)):
        if errors[row] > goal:
            curvature = _dot(p[row].ravel(), q[row].ravel())
            if not curvature > 0:
                return False
            alpha = rho[row] / curvature
            _scale_and_add(x[row].ravel(), 1.0, p[row].ravel(), alpha)
            _scale_and_add(r[row].ravel(), 1.0, q[row].ravel(), -alpha)
    return True


@kernel
def measure_residuals(r: Array, channel_scales: Array, errors: Array) -> tuple[float, float]:
    """Set each row's error to the largest of its norm and its channels' norms over their scales.

    Returns the largest norm and the largest error.
    """
    largest_norm = largest_error = 0.0
    for row in range(len(r)):
        squares = error = 0.0
        for k in range(r.shape[1]):
            channel_squares = _dot(r[row, k], r[row, k])
            squares += channel_squares
            error = max(error, np.sqrt(channel_squares) / channel_scales[row, k])
        norm = np.sqrt(squares) if np.isfinite(squares) else np.inf
        errors[row] = max(norm, error)
        largest_norm = max(largest_norm, norm)
        largest_error = max(largest_error, errors[row])
    return largest_norm, largest_error
