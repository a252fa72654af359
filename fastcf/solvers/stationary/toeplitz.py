"""Linear systems with a block-Toeplitz covariance."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import numeric, precision
from fastcf.solvers._cg import SolveResult
from fastcf.solvers.stationary.covariance import as_windows
from fastcf.solvers.stationary.toeplitz_system import ToeplitzSystem


def solve_toeplitz(
    g: ArrayLike,
    b: ArrayLike,
    reg: float = 0.01,
    method: str = "auto",
    rtol: float | None = None,
    maxiter: int | None = None,
    x0: ArrayLike | None = None,
) -> SolveResult:
    """Solve ``(S + reg I) x = b``, where ``S[(p, u), (q, v)] = g[p, q, v - u]``.

    Parameters
    ----------
    g : array, (K, K, 2M-1, 2N-1)
        From `StationaryStats.covariance`.
    b : array, (K, m, n) or (R, K, m, n)
        The window (m, n) is at most (M, N). All R share the transforms and the preconditioner.
    reg : float
    method : {"auto", "pcg", "cg", "cholesky"}
        Conjugate gradients with or without the nearest circulant as preconditioner, or a dense solve,
        which is checked against `rtol` too and refined if it falls short. ``"auto"`` takes the first or the last,
        by their estimated times, and lets many right-hand sides share their iterations.
    rtol : float, optional
        Stop at ``norm(r) <= rtol * norm(b)``, once faint channels have converged too.
        The default is 1e-5 in float32 and 1e-6 in float64.
    maxiter : int, optional
        The default is 2000. With ``rtol=0`` it is a fixed budget, and there is no warning.
    x0 : array shaped like `b`, optional
        Where to start.

    Returns
    -------
    SolveResult

    Warns
    -----
    ConvergenceWarning
        If `rtol` was not reached.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the system proves not to be positive definite.
    """
    g = numeric("g", g, {4: "(K, K, 2M-1, 2N-1)"})
    b = as_windows("b", b, len(g))
    system = ToeplitzSystem(g, np.shape(b)[-2:], reg, dtype=precision(g, b))
    return system.solve(b, method, rtol, maxiter, x0)
