"""Ridge regression at the few frequencies where Cholesky would lose its digits.

Dependent channels or repeated samples make a system singular but for `reg`. Rounding errors in its null space are
then divided by `reg`. The true right-hand side has no part there, so these solves find that space and leave it out.
"""

import numpy as np

_EPSILON = np.finfo(np.float64).eps
_LEAST_EIGENVALUE = -1e-6  # of a matrix scaled to a unit diagonal; rounding cannot explain less


def solve_from_samples(samples: np.ndarray, targets: np.ndarray, reg: float) -> np.ndarray:
    """``X (X'X + reg I)^-1 c``, for samples as the columns of X, (D, K, N), and targets c, (D, N, R)."""
    u, values, vh = np.linalg.svd(samples, full_matrices=False)
    significant = values > 4 * _EPSILON * max(samples.shape[1:]) * values[:, :1]
    gains = np.where(significant, values / (values**2 + reg), 0)
    return u @ (gains[:, :, None] * (vh @ targets))


def solve_from_sums(a: np.ndarray, b: np.ndarray, reg: float) -> np.ndarray:
    """``(A + reg I)^-1 b``, for the lower triangles of A = X X', (D, K, K), and b = X c, (D, K, R)."""
    # Scaling to a unit diagonal keeps faint channels from passing for rounding errors.
    scales = np.sqrt(np.abs(np.einsum("dkk->dk", a).real) + reg)[:, :, None]
    values, vectors = np.linalg.eigh(a / scales / scales.swapaxes(1, 2))
    if values.min() < _LEAST_EIGENVALUE:
        raise np.linalg.LinAlgError(
            "the spectral covariance is not positive semidefinite; subtract only samples that were added, or raise reg"
        )
    noise = np.maximum(8 * _EPSILON * a.shape[1] * values[:, -1:], -2 * values[:, :1])
    roots = np.sqrt(np.where(values > noise, values, 0))
    projections = vectors.conj().swapaxes(1, 2) @ (b / scales)
    targets = projections / np.where(roots > 0, roots, np.inf)[:, :, None]
    return solve_from_samples(scales * vectors * roots[:, None], targets, reg)
