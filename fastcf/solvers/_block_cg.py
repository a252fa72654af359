"""Conjugate gradients in which the right-hand sides share their directions, and so need about half the iterations."""

from collections.abc import Callable

import numpy as np

from fastcf.solvers._cg import Stopping, unit_rows

Product = Callable[[np.ndarray], np.ndarray]

_DEPENDENT = 100  # machine epsilons; an eigenvalue of the directions' unit Gram matrix below this is rounding
_PATIENCE = 10  # iterations without a better residual


def block_start(
    multiply: Product, precondition: Product, b: np.ndarray, stopping: Stopping
) -> tuple[np.ndarray, list[float]]:
    """Solutions for the rows of `b`, for `conjugate_gradients` to check and finish, and each iteration's residual."""
    unit, norms = unit_rows(b)
    r = unit.reshape(len(b), -1)
    x, change = np.zeros_like(r), np.empty_like(r)
    p = q = r
    inverse = None
    residuals = [1.0]
    for _ in range(stopping.maxiter):
        if not (residuals[-1] > stopping.rtol and min(residuals) in residuals[-_PATIENCE:]):
            break
        z = precondition(r.reshape(b.shape)).reshape(r.shape)
        if inverse is not None:
            z -= np.matmul(z @ q.T @ inverse, p, out=change)
        p, q = z, multiply(z.reshape(b.shape)).reshape(r.shape)
        inverse = _pseudo_inverse(p @ q.T)
        steps = r @ p.T @ inverse
        x += np.matmul(steps, p, out=change)
        r -= np.matmul(steps, q, out=change)
        residuals.append(float(np.sqrt(np.einsum("ri,ri->r", r, r).max())))
    return x.reshape(b.shape) * norms, residuals[1:]


def _pseudo_inverse(gram: np.ndarray) -> np.ndarray:
    """Repeated or solved right-hand sides make directions dependent, so those are left out."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), np.finfo(gram.dtype).tiny), dtype=np.float64)
    values, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
    kept = values > _DEPENDENT * np.finfo(gram.dtype).eps
    roots = vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]
    return (roots @ roots.T).astype(gram.dtype)
