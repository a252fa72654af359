"""The system S + U'U + reg I of one window size: products, the preconditioner and solves."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    MAX_VALUE,
    Job,
    Operand,
    cached_property,
    check_finite,
    check_memory,
    check_values,
    compiled,
    finite_result,
    frozen,
    number,
    numeric,
    one_of,
    precision,
    single_threaded_blas,
    transpose_advice,
)
from fastcf.solvers._cg import (
    LinearMap,
    SolveResult,
    System,
    as_start,
    conjugate_gradients,
    mapped,
    round_trip,
    stopping_rule,
    warn_unless_converged,
)
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.cg_steps import combine, solve_with_factor
from fastcf.solvers._kernels.low_rank import add_gram_product
from fastcf.solvers._kernels.multiply import multiply
from fastcf.solvers.stationary.circulant import circulant_factors, solve_factored, solve_with_factors
from fastcf.solvers.stationary.covariance import as_toeplitz, check_symmetric, triangle_planes, wrap
from fastcf.spectral import Shape, Spectra, fast_shape, fft_of, new_spectra, transform_time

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
    def _product_arguments(self) -> tuple:
        spectra = new_spectra(_embedding(self.shape), triangle_size(self.channels), self.dtype)
        _embed(self._g, self.shape, spectra)
        diagonal = np.arange(1, self.channels + 1).cumsum() - 1
        spectra[:, diagonal, 0] += self.reg
        return spectra, None if self._u is None else self._u.reshape(-1, self.size), self.shape, self.channels

    @cached_property
    def _circulant_factors(self) -> Spectra:
        return circulant_factors(self._g, self.shape, self.channels, self.reg)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return mapped(_multiply_vectors, self._product_arguments, "x", self._planes(vectors))

    def precondition(self, vectors: np.ndarray) -> np.ndarray:
        return mapped(
            solve_with_factors, (self._circulant_factors, self.shape, self.channels), "x", self._planes(vectors)
        )

    def _planes(self, vectors: np.ndarray) -> np.ndarray:
        return frozen(vectors, self.dtype).reshape(-1, vectors.shape[2])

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
        factors = None
        if method == "pcg":
            factors = system._circulant_factors
        elif method == "cholesky":  # the iteration only checks the dense solution, and refines it if need be
            factors, start = system._solve_dense(rhs)
        arguments = (method, factors, *system._product_arguments)
        result = conjugate_gradients(
            System(_record_system, arguments, system._variances, self.reg), rhs, start, stopping
        )
        x = finite_result(result.x, b=rhs)
        warn_unless_converged(result, stopping, stacklevel=3)
        return replace(result, x=x.reshape(np.shape(b)))

    def _safe_blas(self) -> AbstractContextManager:
        """OpenBLAS crashes when it shares the symmetric product of a very large matrix among threads."""
        return single_threaded_blas() if self.size > _THREADED_DENSE_SIZE else nullcontext()

    def _solve_dense(self, rhs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower factor, and the solutions."""
        from scipy.linalg import cho_factor, cho_solve

        try:
            with self._safe_blas():
                factors = cho_factor(self.toarray().T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError("the system is not positive definite; raise reg") from None
        columns = cho_solve(factors, rhs.reshape(-1, self.size).T, check_finite=False)
        return factors[0].T, finite_result(columns.T.reshape(rhs.shape), b=rhs)


def _embedding(shape: Shape) -> Shape:
    """S is a corner of a circulant matrix of this size."""
    return fast_shape((2 * shape[0] - 1, 2 * shape[1] - 1))


@compiled
def _embed(job: Job, g: Operand, shape: Shape, spectra: Operand) -> None:
    embedding = _embedding(shape)
    job.expect(spectra.shape[1] * transform_time(embedding))
    fft_of(job, partial(wrap, job, g, False), job.operand(triangle_planes(len(g))), embedding, embedding, spectra)


def _multiply(
    job: Job, spectra: Operand, u: Operand | None, shape: Shape, channels: int, x: Operand, out: Operand
) -> None:
    embedding = _embedding(shape)
    job.expect(
        len(x) * (2 * transform_time(embedding) + 0.05 * (spectra.size + (0 if u is None else u.size)) / channels)
    )
    round_trip(job, shape, embedding, partial(multiply, job, spectra, channels), x, out)
    if u is not None:
        add_gram_product(job, u, x, out)


_multiply_vectors = compiled(_multiply)


def _record_system(
    job: Job,
    b: Operand,
    method: str,
    factors: Operand,
    spectra: Operand,
    u: Operand | None,
    shape: Shape,
    channels: int,
) -> tuple[LinearMap, LinearMap]:
    job.expect(4 * len(b) * transform_time(_embedding(shape)))
    rows = (len(b) // channels, channels * b.shape[1])
    preconditioners: dict[str, LinearMap] = {
        "pcg": partial(solve_factored, job, factors, shape, channels),
        "cg": lambda r, z: job.call(combine, z, r, r, np.zeros(len(r)), 0.0),
        "cholesky": lambda r, z: job.call(solve_with_factor, factors, r.view(rows), z.view(rows)),
    }
    return partial(_multiply, job, spectra, u, shape, channels), preconditioners[method]


def _checked_energies(u: np.ndarray) -> np.ndarray:
    """Each channel's sum of squares, which also shows whether the values need a closer look."""
    energies = np.einsum("rki,rki->k", u, u)
    if not energies.max() <= MAX_VALUE**2:
        check_values("low_rank", u)
    return energies
