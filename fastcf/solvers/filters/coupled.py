"""The two forms of the normal equations as conjugate gradients needs them, when a constraint couples frequencies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from fastcf._runtime import Job, Operand, Part, aligned, compiled
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.multiply import multiply, subtract
from fastcf.solvers.filters.normal_equations import (
    WHAT,
    DualEquations,
    NormalEquations,
    PrimalEquations,
    combine_samples,
    gram,
    scaled_planes,
)
from fastcf.solvers.filters.samples import Problem
from fastcf.spectral import BLOCK, Spectra, conjugate_products, new_spectra

Operation = Callable[[Operand], None]  # records a change to the spectra of filters, in place

_BLOCKS_AT_ONCE = 4  # that go through all steps of an operation while they are in cache
_CONJUGATE = np.repeat([[1.0], [-1.0]], BLOCK, axis=1)  # a factor for spectra


class DataTerm(ABC):
    """A and b. ``record(job, problem, *arrays)`` gives two `Operation`s: the products with A and with an inverse."""

    rhs: Spectra  # b, in float64
    powers: np.ndarray  # the diagonal of A, (blocks, K, BLOCK)
    record: Callable[..., tuple[Operation, Operation]]

    @abstractmethod
    def arrays(self, scales: np.ndarray, dtype: type) -> tuple[Spectra, ...]:
        """With these, the inverse is that of ``D A D + I``, where D has the channels' `scales` on its diagonal."""


def data_term(equations: NormalEquations) -> DataTerm:
    if isinstance(equations, DualEquations):
        return DualTerm(equations)
    assert isinstance(equations, PrimalEquations)
    return PrimalTerm(equations)


def _factors(a: Spectra, size: int, holds_samples: bool, dtype: type) -> Spectra:
    """Of I plus the triangles `a`, or plus the Gram matrices of `a` if it holds samples."""
    factors: Spectra = aligned((len(a), triangle_size(size), 2, BLOCK), dtype)
    ratios = np.empty((len(a), BLOCK))
    _factor(a, size, holds_samples, factors, ratios)
    cholesky.check_pivots(ratios.ravel(), size, WHAT)
    return factors


@compiled
def _factor(job: Job, a: Operand, size: int, holds_samples: bool, factors: Operand, ratios: Operand) -> None:
    job.expect(0.02 * a.size * size)
    if holds_samples:
        samples, a = a, job.scratch(factors.shape, np.float64)
        gram(job, samples, size, a)
    cholesky.factor(job, a, 1.0, np.ones(size), factors, ratios)


class PrimalTerm(DataTerm):
    def __init__(self, equations: PrimalEquations) -> None:
        self._channels = equations.size
        self._matrices, cross = np.split(equations.sums, [triangle_size(self._channels)], axis=1)
        self.rhs = scaled_planes(cross, _CONJUGATE, np.float64)
        self.powers = self._matrices[:, np.cumsum(np.arange(1, self._channels + 1)) - 1, 0]

    def arrays(self, scales: np.ndarray, dtype: type) -> tuple[Spectra, ...]:
        entry_scales = np.outer(scales, scales)[np.tril_indices(len(scales))]
        scaled = scaled_planes(self._matrices, entry_scales[:, None, None], np.float64)
        matrices = self._matrices if dtype is np.float64 else scaled_planes(self._matrices, 1.0, dtype)
        return matrices, _factors(scaled, len(scales), False, dtype)

    @staticmethod
    def record(job: Job, problem: Problem, matrices: Operand, factors: Operand) -> tuple[Operation, Operation]:
        job.expect(0.1 * matrices.size * problem.targets)
        return partial(multiply, job, matrices, problem.channels), partial(
            cholesky.substitute, job, factors, problem.channels
        )


class DualTerm(DataTerm):
    def __init__(self, equations: DualEquations) -> None:
        channels, shape, targets, _ = equations.problem
        self._count = equations.size
        self._x, y = equations.weighted_spectra()
        self.rhs = new_spectra(shape, targets * channels, np.float64)
        _combine_samples(self._x, self._count, y, self.rhs)
        by_sample = self._x.reshape(len(self._x), self._count, channels, 2, BLOCK)
        self.powers = np.einsum("bnkpl,bnkpl->bkl", by_sample, by_sample)

    def arrays(self, scales: np.ndarray, dtype: type) -> tuple[Spectra, ...]:
        scaled = scaled_planes(self._x, np.tile(scales, self._count)[:, None, None], dtype)
        x = self._x if dtype is np.float64 else scaled_planes(self._x, 1.0, dtype)
        return x, scaled, _factors(scaled, self._count, True, dtype)

    @staticmethod
    def record(
        job: Job, problem: Problem, x: Operand, scaled: Operand, factors: Operand
    ) -> tuple[Operation, Operation]:
        channels, _, targets, _ = problem
        count = x.shape[1] // channels
        job.expect(0.2 * x.size * targets)

        def project(x: Operand, filters: Operand, blocks: Part) -> Operand:
            """``sum over k of x[n, k] conj(filters[r, k])``, as R * N planes."""
            coefficients = job.scratch_for(blocks, len(x), (targets * count, 2, BLOCK), x.dtype)
            conjugate_products(job, x[blocks], filters[blocks], coefficients, channels, transpose_out=True)
            return coefficients

        def multiply(filters: Operand) -> None:
            with job.shared(x, _BLOCKS_AT_ONCE) as blocks:
                combine_samples(job, x[blocks], count, project(x, filters, blocks), filters[blocks])

        def solve(filters: Operand) -> None:
            """By Woodbury's identity, the inverse is ``I - X (X'X + I)^-1 X'``."""
            with job.shared(x, _BLOCKS_AT_ONCE) as blocks:
                coefficients = project(scaled, filters, blocks)
                cholesky.substitute(job, factors[blocks], count, coefficients)
                explained = job.scratch_for(blocks, len(x), filters.shape[1:], x.dtype)
                combine_samples(job, scaled[blocks], count, coefficients, explained)
                job.call(subtract, filters[blocks], explained)

        return multiply, solve


_combine_samples = compiled(combine_samples)
