"""The Toeplitz system as a SciPy linear operator."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from fastcf._runtime import flag
from fastcf.solvers._cg import SolveResult
from fastcf.solvers.stationary.covariance import as_toeplitz
from fastcf.solvers.stationary.toeplitz_system import ToeplitzSystem


class ToeplitzOperator(LinearOperator):
    """``S + U'U + reg I`` on windows flattened in C order. It keeps its transforms, and any dense factor.

    Parameters
    ----------
    g : array, (K, K, 2M-1, 2N-1)
        From `StationaryStats.covariance`.
    shape : (m, n)
        The window, at most (M, N).
    reg : float
    low_rank : array, (r, K, m, n) or (r, K*m*n), optional
        U, such as centred samples divided by the root of their number.
    copy : bool
        If false, it may refer to `g` and `low_rank`, which then must not change.
    """

    def __init__(
        self,
        g: ArrayLike,
        shape: tuple[int, int],
        reg: float = 0.0,
        low_rank: ArrayLike | None = None,
        *,
        copy: bool = True,
    ) -> None:
        if flag("copy", copy):
            g = as_toeplitz(g, shape)[0].copy()
            low_rank = deepcopy(low_rank)
        self._system = ToeplitzSystem(g, shape, reg, low_rank)
        super().__init__(np.dtype(self._system.dtype), (self._system.size, self._system.size))

    @property
    def preconditioner(self) -> LinearOperator:
        """The inverse of the circulant nearest to ``S + reg I``, to pass to SciPy's solvers as `M`."""
        apply = partial(self._on_columns, ToeplitzSystem.precondition)
        return LinearOperator(self.shape, apply, rmatvec=apply, matmat=apply, dtype=self.dtype)

    def solve(
        self,
        b: ArrayLike,
        method: str = "auto",
        rtol: float | None = None,
        maxiter: int | None = None,
        x0: ArrayLike | None = None,
    ) -> SolveResult:
        """Solve as `solve_toeplitz` does. `b` may also be flat, (K*m*n,) or (R, K*m*n)."""
        return self._system.solve(b, method, rtol, maxiter, x0)

    def toarray(self) -> np.ndarray:
        """Return the dense matrix, (K*m*n, K*m*n)."""
        return self._system.toarray()

    def _on_columns(self, method: Callable[[ToeplitzSystem, np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        if np.iscomplexobj(x):
            return self._on_columns(method, x.real) + 1j * self._on_columns(method, x.imag)
        vectors = self._system.as_vectors("x", np.asanyarray(x).T)
        return method(self._system.for_data(vectors), vectors).reshape(len(vectors), -1).T

    def _matmat(self, x: np.ndarray) -> np.ndarray:
        return self._on_columns(ToeplitzSystem.multiply, x)

    def _adjoint(self) -> ToeplitzOperator:
        return self

    _transpose = _adjoint
