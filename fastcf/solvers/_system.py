"""The system S + U'U + reg I of one window size: products, the preconditioner and solves."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fastcf._runtime import (
    cached_property,
    check_finite,
    check_magnitude,
    check_memory,
    fast_length,
    fast_rows,
    finite_result,
    frozen,
    number,
    numeric,
    one_of,
    precision,
    whole_number,
)
from fastcf.solvers._covariance import as_toeplitz, check_symmetric, triangle_planes, wrapped
from fastcf.solvers._kernels.algebra import multiply
from fastcf.solvers._kernels.low_rank import gram_product
from fastcf.solvers._kernels.spectra import largest, round_trips, transformed
from fastcf.solvers.cg import Apply, SolveResult, conjugate_gradients
from fastcf.solvers.circulant import FactoredCirculant

METHODS = ("pcg", "cg", "cholesky")
_THREADED_DENSE_SIZE = 12_500


class ToeplitzSystem:
    """Does the work of `ToeplitzOperator` without importing SciPy. Vectors are the rows of (R, size) arrays."""

    def __init__(
        self,
        g: ArrayLike,
        shape: tuple[int, int],
        reg: float,
        low_rank: ArrayLike | None = None,
        dtype: type | None = None,
    ) -> None:
        g, shape = as_toeplitz(g, shape)
        self.reg = number("reg", reg)
        self.window, self.size = (len(g), *shape), len(g) * shape[0] * shape[1]
        u = None if low_rank is None or np.shape(low_rank)[:1] == (0,) else self.rows("low_rank", low_rank)
        self.dtype = dtype or (precision(g) if u is None else precision(g, u))
        self._g, self._u = frozen(g, self.dtype), None if u is None else frozen(u, self.dtype)
        check_symmetric("g", self._g)
        if self._u is not None:
            check_magnitude("low_rank", largest(self._u))
        self._planes = triangle_planes(len(g))
        self._embedding = (fast_rows(2 * shape[0] - 1), fast_length(2 * shape[1] - 1))

    def rows(self, name: str, value: ArrayLike) -> np.ndarray:
        """Windows, flat or not and single or stacked, as (R, size)."""
        array = numeric(name, value, {1: "(K*m*n,)", 2: "(R, K*m*n)", 3: "(K, m, n)", 4: "(R, K, m, n)"})
        if array.shape[-3:] != self.window and (array.ndim > 2 or array.shape[-1] != self.size):
            raise ValueError(f"{name} must end in the shape {self.window} or ({self.size},), got {array.shape}")
        return array.reshape(-1, self.size)

    def for_data(self, *arrays: np.ndarray) -> "ToeplitzSystem":
        """This system, in float64 if any of the arrays needs that."""
        return self if self.dtype is np.float64 or precision(*arrays) is np.float32 else self._double

    @cached_property
    def _double(self) -> "ToeplitzSystem":
        return ToeplitzSystem(self._g, self.window[1:], self.reg, self._u, np.float64)

    @cached_property
    def _spectrum(self) -> np.ndarray:
        """S is a corner of a circulant matrix of about twice the window's size; this is its transform."""
        spectrum = transformed(wrapped(self._g, self._planes, self._embedding, tapered=False), self._embedding)
        spectrum[:, self._planes % (self.window[0] + 1) == 0, 0] += self.reg
        return spectrum

    @cached_property
    def _nearest_circulant(self) -> FactoredCirculant:
        triangle = wrapped(self._g, self._planes, self.window[1:], tapered=True)
        return FactoredCirculant(triangle, self.window[0], self.reg)

    @contextmanager
    def multiplier(self, count: int) -> Iterator[Apply]:
        """Yield a function that multiplies `count` vectors by the system."""
        planes, u = (count * self.window[0], *self.window[1:]), self._u
        operate = partial(multiply, self._spectrum, self.window[0])
        with round_trips(planes, self._embedding, self.dtype, operate) as stationary:
            yield stationary if u is None else lambda x: stationary(x) + gram_product(u, frozen(x))

    def preconditioner(self, count: int) -> AbstractContextManager[Apply]:
        return self._nearest_circulant.solver(count)

    def toarray(self) -> np.ndarray:
        check_memory(f"the dense matrix for a {self.window} window", self._g.itemsize * self.size**2)
        windows = np.lib.stride_tricks.sliding_window_view(self._g, self.window[1:], axis=(2, 3))
        matrix = windows[:, :, ::-1, ::-1].transpose(0, 2, 3, 1, 4, 5).copy().reshape(self.size, self.size)
        if self._u is not None:
            with self._safe_blas():
                matrix += self._u.T @ self._u
        matrix.flat[:: self.size + 1] += self.reg
        return matrix

    def solve(
        self, b: ArrayLike, method: str = "pcg", rtol: float | None = None, maxiter: int | None = None,
        x0: ArrayLike | None = None,
    ) -> SolveResult:  # fmt: skip
        one_of("method", method, METHODS)
        sides = self.rows("b", b)
        system = self.for_data(sides)
        sides = sides.astype(system.dtype, copy=False)
        check_finite("b", sides)
        rtol = (1e-5 if system.dtype is np.float32 else 1e-6) if rtol is None else number("rtol", rtol)
        maxiter = 2000 if maxiter is None else whole_number("maxiter", maxiter, least=0)
        if x0 is not None:
            if np.shape(x0) != np.shape(b):
                raise ValueError(f"x0 must have the shape of b, {np.shape(b)}, got {np.shape(x0)}")
            x0 = self.rows("x0", x0).astype(system.dtype, copy=False)
            check_finite("x0", x0)
        if method == "cholesky":
            result = SolveResult(system._solve_dense(sides), 0, np.empty(0), True)
        else:
            preconditioner = system.preconditioner(len(sides)) if method == "pcg" else nullcontext(np.asarray)
            with preconditioner as precondition, system.multiplier(len(sides)) as apply:
                result = conjugate_gradients(apply, precondition, sides, x0, rtol, maxiter)
        return replace(result, x=finite_result(result.x, b=sides).reshape(np.shape(b)))

    def _safe_blas(self) -> AbstractContextManager:
        """OpenBLAS crashes when it shares the symmetric product of a very large matrix among threads."""
        return threadpool_limits(1) if self.size > _THREADED_DENSE_SIZE else nullcontext()

    def _solve_dense(self, sides: np.ndarray) -> np.ndarray:
        from scipy.linalg import cho_factor, cho_solve

        try:
            with self._safe_blas():
                factors = cho_factor(self.toarray().T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError("the system is not positive definite; raise reg") from None
        return cho_solve(factors, sides.T, check_finite=False).T
