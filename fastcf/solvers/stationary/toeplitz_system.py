"""The system S + U'U + reg I of one window size: products, the preconditioner and solves."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    MAX_VALUE,
    cached_property,
    ceil_div,
    check_finite,
    check_memory,
    check_values,
    finite_result,
    frozen,
    number,
    numeric,
    one_of,
    precision,
    run_each,
    single_threaded_blas,
    transpose_advice,
)
from fastcf._runtime.jobs import Data, Job, Operand
from fastcf.solvers import _cg
from fastcf.solvers._block_cg import block_start
from fastcf.solvers._cg import SolveResult, Stopping
from fastcf.solvers._dense import DenseFactor, safe_blas
from fastcf.solvers._kernels.blocks import diagonal_planes
from fastcf.solvers._kernels.cg_steps import combine
from fastcf.solvers._kernels.low_rank import add_gram_product
from fastcf.solvers._kernels.multiply import multiply
from fastcf.solvers.stationary.circulant import FactoredCirculant, apply
from fastcf.solvers.stationary.covariance import as_toeplitz, check_symmetric, wrapped_spectra
from fastcf.spectral import Shape, fast_shape, frequency_count, transform_time

METHODS = ("auto", "pcg", "cg", "cholesky")
_USUAL_ITERATIONS = 22
_LEAST_BLOCK, _MOST_BLOCK = 8, 64  # right-hand sides that share their directions
_MOST_UNASKED_BYTES = 512 << 20  # of a dense factor


class _Steps(NamedTuple):
    """The `System` for conjugate gradients."""

    channels: int
    shape: Shape
    embedding: Shape  # S + reg I is a corner of a circulant matrix of this size
    spectra: Data  # of that matrix
    u: Data
    preconditioner: FactoredCirculant | None = None

    def multiply(self, job: Job, x: Operand, out: Operand) -> None:
        _cg.round_trip(job, self.channels, self.shape, self.embedding, self._multiply_spectra, x, out)
        if self.u is not None:
            add_gram_product(job, self.u, x, out)

    def _multiply_spectra(self, job: Job, x: Operand) -> None:
        multiply(job, self.spectra, self.channels, x)

    def precondition(self, job: Job, x: Operand, out: Operand) -> None:
        if self.preconditioner is None:
            combine(job, out, x, 0.0, x)
        else:
            self.preconditioner.solve(job, x, out)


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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_dense_factor"}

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
    def _steps(self) -> _Steps:
        embedding = fast_shape((2 * self.shape[0] - 1, 2 * self.shape[1] - 1))
        spectra = wrapped_spectra(self._g, embedding, tapered=False)
        spectra[:, diagonal_planes(self.channels), 0] += self.reg
        u = None if self._u is None else self._u.reshape(-1, self.size)
        return _Steps(self.channels, self.shape, embedding, spectra, u)

    @cached_property
    def _nearest_circulant(self) -> FactoredCirculant:
        triangle = wrapped_spectra(self._g, self.shape, tapered=True)
        return FactoredCirculant.of(triangle, self.channels, self.shape, self.reg)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return apply(_Steps.multiply, self._steps, "x", frozen(vectors, self.dtype))

    def precondition(self, vectors: np.ndarray) -> np.ndarray:
        return apply(FactoredCirculant.solve, self._nearest_circulant, "x", frozen(vectors, self.dtype))

    def toarray(self) -> np.ndarray:
        check_memory(f"the dense matrix for a {(self.channels, *self.shape)} window", self._g.itemsize * self.size**2)
        windows = np.lib.stride_tricks.sliding_window_view(self._g, self.shape, axis=(2, 3))
        matrix = windows[:, :, ::-1, ::-1].transpose(0, 2, 3, 1, 4, 5).copy().reshape(self.size, self.size)
        if self._u is not None:
            u = self._u.reshape(-1, self.size)
            with safe_blas(self.size):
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
        stopping = _cg.stopping_rule(rtol, maxiter, 1e-5 if system.dtype is np.float32 else 1e-6)
        start = _cg.as_start(x0, np.shape(b), "b")
        with np.errstate(all="ignore"):
            result = system._solve(rhs, method, start, stopping)
        x = finite_result(result.x, b=rhs)
        _cg.warn_unless_converged(result, stopping)
        return replace(result, x=x.reshape(np.shape(b)))

    def _solve(self, rhs: np.ndarray, method: str, start: np.ndarray | None, stopping: Stopping) -> SolveResult:
        if method == "auto" and start is None and stopping.rtol and stopping.maxiter:
            # Rounding can defeat either of these where it only slows the plain iteration.
            with suppress(np.linalg.LinAlgError, ValueError):
                if self._is_dense_quicker(len(rhs)):
                    if (result := self._solve(rhs, "cholesky", None, stopping)).converged:
                        return result
                elif len(rhs) >= _LEAST_BLOCK:
                    return self._solve_in_blocks(rhs, stopping)
        steps = self._steps._replace(preconditioner=self._nearest_circulant if method in ("auto", "pcg") else None)
        inverse = self._dense_factor.solve if method == "cholesky" else None
        start = None if inverse else start
        return _cg.conjugate_gradients(steps, rhs, start, stopping, self._variances, self.reg, inverse)

    def _solve_in_blocks(self, rhs: np.ndarray, stopping: Stopping) -> SolveResult:
        def solve(block: np.ndarray) -> SolveResult:
            with np.errstate(all="ignore"):
                start, residuals = block_start(self.multiply, self.precondition, block, stopping)
                remaining = Stopping(stopping.rtol, stopping.maxiter - len(residuals))
                return _cg.resumed(residuals, self._solve(block, "pcg", start, remaining))

        _ = self._steps, self._nearest_circulant  # before threads would each make them
        with single_threaded_blas():
            results = run_each(solve, np.array_split(rhs, ceil_div(len(rhs), _MOST_BLOCK)), 100.0 * rhs.size)
        count = max(each.iterations for each in results)
        residuals = np.max([np.pad(each.residuals, (0, count - each.iterations), "edge") for each in results], axis=0)
        x = np.concatenate([each.x for each in results])
        return SolveResult(x, count, residuals, all(each.converged for each in results))

    def _is_dense_quicker(self, count: int) -> bool:
        """By rough nanoseconds in float32."""
        embedding, size = self._steps.embedding, self.size
        transforms = 2 * self.channels * (transform_time(embedding) + transform_time(self.shape))
        products = 0.06 * self.channels**2 * (frequency_count(embedding) + frequency_count(self.shape))
        low_rank = 0 if self._u is None else self._u.size
        iterating = count * _USUAL_ITERATIONS * (transforms + products + 0.08 * low_rank)
        factoring = 0 if "_dense_factor" in vars(self) else size * (2 * size + 0.004 * size**2 + 0.01 * low_rank) + 1e5
        is_affordable = self._g.itemsize * size**2 <= _MOST_UNASKED_BYTES
        return is_affordable and factoring + size**2 * (0.2 + 0.015 * count) < iterating

    @cached_property
    def _dense_factor(self) -> DenseFactor:
        return DenseFactor(self.toarray())


def _checked_energies(u: np.ndarray) -> np.ndarray:
    """Each channel's sum of squares, which also shows whether the values need a closer look."""
    energies = np.einsum("rki,rki->k", u, u)
    if not energies.max() <= MAX_VALUE**2:
        check_values("low_rank", u)
    return energies
