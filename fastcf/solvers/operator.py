"""The Toeplitz system as a SciPy linear operator."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from fastcf._runtime import finite_result
from fastcf.solvers._covariance import as_toeplitz
from fastcf.solvers._system import ToeplitzSystem
from fastcf.solvers.cg import Apply, SolveResult, on_each_row


class ToeplitzOperator(LinearOperator):
    """``S + U'U + reg I`` on windows flattened in C order. It keeps its transforms between solves.

    Parameters
    ----------
    g : array, (K, K, 2M-1, 2N-1)
        From `StationaryStats.covariance`.
    shape : (m, n)
        The window, at most (M, N).
    reg : float
    low_rank : array, (r, K, m, n) or (r, K*m*n), optional
        U, such as centred samples divided by the root of their number.
    """

    def __init__(
        self, g: ArrayLike, shape: tuple[int, int], reg: float = 0.0, low_rank: ArrayLike | None = None
    ) -> None:
        # Copies, so that the operator does not change when the caller's arrays do.
        lags, u = as_toeplitz(g, shape)[0].copy(), None if low_rank is None else np.array(low_rank)
        self._system = ToeplitzSystem(lags, shape, reg, u)
        super().__init__(np.dtype(self._system.dtype), (self._system.size, self._system.size))

    @property
    def preconditioner(self) -> LinearOperator:
        """The inverse of the circulant nearest to ``S + reg I``, to pass to SciPy's solvers as `M`."""
        apply = partial(self._on_columns, ToeplitzSystem.preconditioner)
        return LinearOperator(self.shape, apply, rmatvec=apply, matmat=apply, dtype=self.dtype)

    def solve(
        self,
        b: ArrayLike,
        method: str = "pcg",
        rtol: float | None = None,
        maxiter: int | None = None,
        x0: ArrayLike | None = None,
    ) -> SolveResult:
        """Solve as `solve_toeplitz` does. `b` may also be flat, (K*m*n,) or (R, K*m*n)."""
        return self._system.solve(b, method, rtol, maxiter, x0)

    def toarray(self) -> np.ndarray:
        """Return the dense matrix, (K*m*n, K*m*n)."""
        return self._system.toarray()

    def _on_columns(
        self, method: Callable[[ToeplitzSystem, int], AbstractContextManager[Apply]], x: np.ndarray
    ) -> np.ndarray:
        rows = self._system.rows("x", np.asarray(x).T)
        system = self._system.for_data(rows)
        with method(system, len(rows)) as apply:
            return finite_result(on_each_row(apply, rows.astype(system.dtype, copy=False)), x=rows).T

    def _matmat(self, x: np.ndarray) -> np.ndarray:
        return self._on_columns(ToeplitzSystem.multiplier, x)

    def _adjoint(self) -> "ToeplitzOperator":
        return self

    _transpose = _adjoint
