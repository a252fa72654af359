"""The system S + U'U + reg I of one window size: products, the preconditioner and solves."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    MAX_VALUE,
    Shape,
    Spectra,
    cached_property,
    check_finite,
    check_memory,
    check_values,
    fast_length,
    fast_rows,
    finite_result,
    frozen,
    number,
    numeric,
    one_of,
    precision,
    single_threaded_blas,
    spectra_of,
    transpose_advice,
)
from fastcf.solvers._cg import (
    LinearMap,
    SolveResult,
    System,
    as_start,
    conjugate_gradients,
    stopping_rule,
    warn_unless_converged,
)
from fastcf.solvers._circulant import FactoredCirculant
from fastcf.solvers._covariance import as_toeplitz, check_symmetric, triangle_planes, wrapped
from fastcf.solvers._kernels.low_rank import gram_product
from fastcf.solvers._kernels.multiply import multiply
from fastcf.solvers._round_trip import round_trip

METHODS = ("pcg", "cg", "cholesky")
_THREADED_DENSE_SIZE = 12_500


class ToeplitzSystem:
    """Does the work of `ToeplitzOperator` without importing SciPy. Vectors are (R, K, m * n)."""

    def __init__(
        self, g: ArrayLike, shape: Shape, reg: float, low_rank: ArrayLike | None = None, dtype: type | None = None
    ) -> None:
        g, self.shape = as_toeplitz(g, shape)
        self.reg = number("reg", reg)
        self.channels = len(g)
        self.size = self.channels * self.shape[0] * self.shape[1]
        u = None if low_rank is None or np.shape(low_rank)[:1] == (0,) else self.as_vectors("low_rank", low_rank)
        self.dtype = dtype or (precision(g) if u is None else precision(g, u))
        self._g = frozen(g, self.dtype)
        self._u = None if u is None else frozen(u, self.dtype)
        self._variances = self._g[:, :, self.shape[0] - 1, self.shape[1] - 1].diagonal().astype(np.float64)
        check_symmetric("g", self._g, self._variances)
        if self._u is not None:
            self._variances += _checked_energies(self._u) / self._u.shape[2]
        self._embedding = (fast_rows(2 * self.shape[0] - 1), fast_length(2 * self.shape[1] - 1))

    def as_vectors(self, name: str, value: ArrayLike) -> np.ndarray:
        """Windows, flat or not and single or stacked, as (R, K, m * n)."""
        array = numeric(name, value, {1: "(K*m*n,)", 2: "(R, K*m*n)", 3: "(K, m, n)", 4: "(R, K, m, n)"})
        window = (self.channels, *self.shape)
        wanted = window if array.ndim > 2 else (self.size,)
        if array.shape[-len(wanted) :] != wanted:
            advice = transpose_advice(name, array.shape, wanted)
            raise ValueError(f"{name} must end in the shape {window} or ({self.size},), got {array.shape}{advice}")
        return array.reshape(-1, self.channels, self.size // self.channels)

    def for_data(self, data: np.ndarray) -> "ToeplitzSystem":
        """This system, in float64 if the data needs that."""
        return self if self.dtype is np.float64 or precision(data) is np.float32 else self._in_float64

    @cached_property
    def _in_float64(self) -> "ToeplitzSystem":
        u = None if self._u is None else self._u.reshape(-1, self.size)
        return ToeplitzSystem(self._g, self.shape, self.reg, u, np.float64)

    @cached_property
    def _spectra(self) -> Spectra:
        """S is a corner of a circulant matrix of about twice the window's size; this is its transform."""
        planes = triangle_planes(self.channels)
        circulant = wrapped(self._g, planes, self._embedding, tapered=False)
        circulant[planes % (self.channels + 1) == 0, 0, 0] += self.reg
        return spectra_of(circulant, self._embedding)

    @cached_property
    def _nearest_circulant(self) -> FactoredCirculant:
        triangle = wrapped(self._g, triangle_planes(self.channels), self.shape, tapered=True)
        return FactoredCirculant(triangle, self.channels, self.reg)

    @contextmanager
    def multiplier(self, count: int) -> Iterator[LinearMap]:
        """Yield a function that multiplies `count` vectors by the system."""
        operate = partial(multiply, self._spectra, self.channels)
        with round_trip((count * self.channels, *self.shape), self._embedding, self.dtype, operate) as stationary:
            yield stationary if self._u is None else lambda x: stationary(x) + self._low_rank_product(x)

    def _low_rank_product(self, x: np.ndarray) -> np.ndarray:
        assert self._u is not None
        return gram_product(self._u.reshape(-1, self.size), frozen(x).reshape(-1, self.size)).reshape(x.shape)

    def preconditioner(self, count: int) -> AbstractContextManager[LinearMap]:
        return self._nearest_circulant.solver(count)

    def toarray(self) -> np.ndarray:
        check_memory(f"the dense matrix for a {(self.channels, *self.shape)} window", self._g.itemsize * self.size**2)
        windows = np.lib.stride_tricks.sliding_window_view(self._g, self.shape, axis=(2, 3))
        matrix = windows[:, :, ::-1, ::-1].transpose(0, 2, 3, 1, 4, 5).copy().reshape(self.size, self.size)
        if self._u is not None:
            u = self._u.reshape(-1, self.size)
            with self._safe_blas():
                matrix += u.T @ u
        matrix.flat[:: self.size + 1] += self.reg
        return matrix

    def solve(
        self, b: ArrayLike, method: str, rtol: float | None, maxiter: int | None, x0: ArrayLike | None
    ) -> SolveResult:
        one_of("method", method, METHODS)
        rhs = self.as_vectors("b", b)
        system = self.for_data(rhs)
        rhs = frozen(rhs, system.dtype)
        check_finite("b", rhs)
        stopping = stopping_rule(rtol, maxiter, 1e-5 if system.dtype is np.float32 else 1e-6)
        start = as_start(x0, np.shape(b), "b")
        preconditioner: AbstractContextManager[LinearMap]
        if method == "cholesky":  # the iteration only checks the dense solution, and refines it if need be
            solve_dense = system._dense_solver()
            start = finite_result(solve_dense(rhs), b=rhs)
            preconditioner = nullcontext(solve_dense)
        else:
            preconditioner = system.preconditioner(len(rhs)) if method == "pcg" else nullcontext(np.asarray)
        with preconditioner as precondition, system.multiplier(len(rhs)) as apply:
            result = conjugate_gradients(System(apply, precondition, system._variances, self.reg), rhs, start, stopping)
        x = finite_result(result.x, b=rhs)
        warn_unless_converged(result, stopping, stacklevel=3)
        return replace(result, x=x.reshape(np.shape(b)))

    def _safe_blas(self) -> AbstractContextManager:
        """OpenBLAS crashes when it shares the symmetric product of a very large matrix among threads."""
        return single_threaded_blas() if self.size > _THREADED_DENSE_SIZE else nullcontext()

    def _dense_solver(self) -> LinearMap:
        from scipy.linalg import cho_factor, cho_solve

        try:
            with self._safe_blas():
                factors = cho_factor(self.toarray().T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError("the system is not positive definite; raise reg") from None

        def solve(rhs: np.ndarray) -> np.ndarray:
            columns = cho_solve(factors, rhs.reshape(-1, self.size).T, check_finite=False)
            return np.ascontiguousarray(columns.T).reshape(rhs.shape)

        return solve


def _checked_energies(u: np.ndarray) -> np.ndarray:
    """Each channel's sum of squares, which also shows whether the values need a closer look."""
    energies = np.einsum("rki,rki->k", u, u)
    if not energies.max() <= MAX_VALUE**2:
        check_values("low_rank", u)
    return energies
