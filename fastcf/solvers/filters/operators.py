"""The matrix A of the normal equations as conjugate gradients applies it, in place, to the spectra of filters.

`prepared` adds the inverse of ``D A D + I``, where D has the channels' `scales` on its diagonal.
"""

from typing import NamedTuple

import numpy as np

from fastcf._runtime import aligned
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate
from fastcf.solvers._kernels.blocks import diagonal_planes, triangle_size
from fastcf.solvers._kernels.cg_steps import combine
from fastcf.solvers._kernels.multiply import multiply, scale
from fastcf.spectral import BLOCK, Blocks, conjugate_products

_BLOCKS_AT_ONCE = 8  # that go through all the steps of a product while they are in cache


class PrimalOperator(NamedTuple):
    channels: int
    matrices: Data
    factors: Data = None

    def powers(self) -> np.ndarray:
        """The diagonal, (blocks, K, BLOCK)."""
        return self.matrices[:, diagonal_planes(self.channels), 0]

    def prepared(self, scales: np.ndarray, dtype: type) -> "PrimalOperator":
        entry_scales = np.outer(scales, scales)[np.tril_indices(self.channels)]
        factors = _factors(scaled_planes(self.matrices, entry_scales, np.float64), self.channels, dtype)
        return PrimalOperator(self.channels, scaled_planes(self.matrices, 1, dtype), factors)

    def multiply(self, job: Job, filters: Operand) -> None:
        multiply(job, self.matrices, self.channels, filters)

    def solve(self, job: Job, filters: Operand) -> None:
        cholesky.substitute(job, self.factors, self.channels, filters)


class DualOperator(NamedTuple):
    channels: int
    x: Data
    scaled_x: Data = None
    factors: Data = None

    def powers(self) -> np.ndarray:
        by_sample = self.x.reshape(len(self.x), -1, self.channels, 2, BLOCK)
        return np.einsum("bnkpl,bnkpl->bkl", by_sample, by_sample)

    def prepared(self, scales: np.ndarray, dtype: type) -> "DualOperator":
        count = self.x.shape[1] // self.channels
        scaled_x = scaled_planes(self.x, scales, dtype)
        sums = aligned((len(self.x), triangle_size(count), 2, BLOCK), np.float64)
        _gram(scaled_x, count, sums, np.ones(self.channels))
        return DualOperator(self.channels, scaled_planes(self.x, 1, dtype), scaled_x, _factors(sums, count, dtype))

    def multiply(self, job: Job, filters: Operand) -> None:
        with job.shared(filters, 0.2 * self.x.size, _BLOCKS_AT_ONCE) as blocks:
            coefficients = self._project(job, self.x[blocks], filters[blocks])
            combine_samples(job, self.x[blocks], self.x.shape[1] // self.channels, coefficients, filters[blocks])

    def solve(self, job: Job, filters: Operand) -> None:
        """By Woodbury's identity, the inverse is ``I - X (X'X + I)^-1 X'``."""
        count = self.x.shape[1] // self.channels
        with job.shared(filters, 0.2 * self.x.size, _BLOCKS_AT_ONCE) as blocks:
            coefficients = self._project(job, self.scaled_x[blocks], filters[blocks])
            cholesky.substitute(job, self.factors[blocks], count, coefficients)
            explained = job.scratch(filters[blocks].shape, filters.dtype)
            combine_samples(job, self.scaled_x[blocks], count, coefficients, explained)
            combine(job, filters[blocks], filters[blocks], -1.0, explained)

    def _project(self, job: Job, x: Operand, filters: Operand) -> Operand:
        """``sum over k of x[n, k] conj(filters[r, k])``, as R * N planes."""
        coefficients = job.scratch((len(x), x.shape[1] * filters.shape[1] // self.channels**2, 2, BLOCK), x.dtype)
        conjugate_products(job, x, filters, coefficients, self.channels, transpose_out=True)
        return coefficients


def gram(job: Job, x: Operand, count: int, sums: Operand, channel_weights: Data) -> None:
    """The triangle of the conjugate of X'X, for `count` samples. Its solutions are conjugates too."""
    accumulate(job, sums, Start(sums, 0.0), Vectors(x, count, 1, len(channel_weights)), None, channel_weights)


def combine_samples(job: Job, x: Operand, count: int, coefficients: Operand, out: Operand) -> None:
    """``out[r, k] = sum over n of x[n, k] conj(coefficients[r, n])``"""
    conjugate_products(job, x, coefficients, out, count, transpose_x=True, transpose_out=True)


def scaled_planes(spectra: Blocks, scales: np.ndarray | float, dtype: type, sign: float = 1.0) -> Blocks:
    out = aligned(spectra.shape, dtype)
    _scale(spectra, np.array(scales, np.float64, ndmin=1), out, sign)
    return out


def _factors(triangles: Blocks, size: int, dtype: type) -> Blocks:
    return cholesky.factors_of(triangles, size, 1.0, aligned(triangles.shape, dtype), "the spectral covariance + reg I")


_gram = compiled(gram)
_scale = compiled(scale)
