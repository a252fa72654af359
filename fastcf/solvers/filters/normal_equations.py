"""The equations ``(A + reg I) H = b`` of a correlation filter at each frequency, in their two forms.

With the N samples as the columns of X, A is X X' and b is X conj(Y). Filters are spectra of R * K planes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcf._runtime import Job, Operand, aligned, batches, ceil_div, check_values, compiled
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate
from fastcf.solvers._kernels.blocks import ENTRY, triangle_size
from fastcf.solvers.filters.rank_deficient import solve_from_samples, solve_from_sums
from fastcf.solvers.filters.samples import Problem, Samples, sum_samples, transformed
from fastcf.spectral import (
    BLOCK,
    LIMITS,
    Spectra,
    conjugate_products,
    fft,
    frequency_count,
    inverse_fft,
    new_spectra,
    put_complex,
    scratch_spectra,
    to_complex,
    transform_time,
    whole,
)

WHAT = "the spectral covariance + reg I"
# Below these pivot ratios, a float64 Cholesky solve keeps too few digits for a result of that type.
_LEAST_PIVOT: dict[type, float] = {np.float32: 1e-10, np.float64: 1e-7}
_CAREFUL_BATCH = 1 << 21  # entries of the matrices that are solved at once
_CACHED_BYTES = 64 << 10  # of samples that go through all the steps of a solve at once


class NormalEquations(ABC):
    """Jobs solve them by ``record(job, problem, reg, filters, ratios, *arrays)``."""

    problem: Problem
    dtype: type  # of the filters
    size: int  # of each system
    samples: Samples | None = None  # if their values are not yet checked
    arrays: tuple
    record: Callable[..., None]

    @abstractmethod
    def _solve_carefully(self, reg: float) -> Callable[[np.ndarray], np.ndarray]:
        """A function from lanes to their (lanes, K, R) complex solutions."""

    def filters(self, reg: float) -> np.ndarray:
        return self._solved(reg, np.empty(self.problem.filter_shape, self.dtype), None)

    def responses(self, reg: float, x: np.ndarray, dtype: type) -> np.ndarray:
        """Of the filters to (N, K, H, W) samples, as (N, R, H, W)."""
        return self._solved(reg, np.empty((len(x), self.problem.targets, *self.problem.shape), dtype), x)

    def _solved(self, reg: float, out: np.ndarray, x: np.ndarray | None) -> np.ndarray:
        least_pivot = _LEAST_PIVOT[self.dtype]
        if _solve_and_apply(self.problem, out, x, least_pivot, self.record, reg, *self.arrays):
            return out
        if self.samples:
            self.samples.check_values()
        if x is not None:
            check_values("x", x, LIMITS[out.dtype.type])
        if not _apply_given(self.problem, out, x, self._repaired(reg, out.dtype)):
            raise ValueError(f"the result overflows {out.dtype}; rescale the data")
        return out

    def _repaired(self, reg: float, dtype: np.dtype) -> Spectra:
        """The filters, with those systems solved again whose pivots show that digits were lost."""
        channels, shape, targets, _ = self.problem
        filters = new_spectra(shape, targets * channels, dtype)
        ratios = np.empty((len(filters), BLOCK))
        _solve(self.record, self.problem, reg, filters, ratios, *self.arrays)
        lane_ratios = ratios.ravel()[: frequency_count(shape)]
        if reg == 0:
            cholesky.check_pivots(lane_ratios, self.size, WHAT)
            return filters
        inexact = np.flatnonzero(~(lane_ratios > _LEAST_PIVOT[self.dtype]))
        solve_lanes = self._solve_carefully(reg)
        for span in batches(len(inexact), max(_CAREFUL_BATCH // (self.size * channels), 1)):
            with np.errstate(over="ignore"):  # the caller reports a result that is not finite
                put_complex(filters, inexact[span], solve_lanes(inexact[span]).swapaxes(1, 2).reshape(len(span), -1))
        return filters


@compiled
def _solve(job: Job, record: Callable[..., None], *arguments: Any) -> None:
    record(job, *arguments)


@compiled
def _solve_and_apply(
    job: Job, problem: Problem, out: Operand, x: Operand | None, least_pivot: Operand,
    record: Callable[..., None], reg: Operand, *arrays: Operand,
) -> None:  # fmt: skip
    channels, shape, targets, _ = problem
    job.expect((targets * channels + (0 if x is None else len(x) * (channels + targets))) * transform_time(shape))
    filters = scratch_spectra(job, shape, targets * channels, out.dtype)
    ratios = job.scratch((len(filters), BLOCK), np.float64)
    record(job, problem, reg, filters, ratios, *arrays)
    with job.shared(ratios) as blocks:
        job.call(cholesky.require_pivots, ratios[blocks], least_pivot)
    _apply(job, problem, out, x, filters)


def _apply(job: Job, problem: Problem, out: Operand, x: Operand | None, filters: Operand) -> None:
    """Fill `out` with the responses to `x`, or without that with the filters themselves."""
    channels, shape, targets, _ = problem
    results = filters
    if x is not None:
        spectra = scratch_spectra(job, shape, len(x) * channels, out.dtype)
        results = scratch_spectra(job, shape, len(x) * targets, out.dtype)
        fft(job, whole(x), shape, spectra)
        conjugate_products(job, spectra, filters, results, channels)
    inverse_fft(job, results, shape, whole(out))


_apply_given = compiled(_apply)


def normal_equations(problem: Problem, samples: Samples) -> NormalEquations:
    """The smaller of the two forms."""
    if len(samples.x) < problem.channels:
        return DualEquations(problem, samples)
    return PrimalEquations(problem, sum_samples(problem, samples), samples.dtype)


def _solve_time(size: int, targets: int) -> float:
    """Of one block."""
    return size * (6 + size * (0.2 * size + 1 + 1.2 * targets))


class PrimalEquations(NormalEquations):
    """One K x K system a frequency, from the sums that `accumulate` gathers."""

    def __init__(self, problem: Problem, sums: Spectra, dtype: type) -> None:
        self.problem = problem
        self.dtype = dtype
        self.size = problem.channels
        self.sums = sums
        self.arrays = (sums,)

    @staticmethod
    def record(job: Job, problem: Problem, reg: Operand, filters: Operand, ratios: Operand, sums: Operand) -> None:
        channels, _, targets, _ = problem
        job.expect(len(sums) * _solve_time(channels, targets))
        cholesky.solve(job, sums, reg, np.ones(channels), sums[:, triangle_size(channels) :], True, filters, ratios)

    def _solve_carefully(self, reg: float) -> Callable[[np.ndarray], np.ndarray]:
        def solve_lanes(lanes: np.ndarray) -> np.ndarray:
            triangle, cross = np.split(to_complex(self.sums, lanes), [triangle_size(self.size)], axis=1)
            a = np.zeros((len(lanes), self.size, self.size), np.complex128)
            a[:, *np.tril_indices(self.size)] = triangle
            return solve_from_sums(a, cross.conj().reshape(len(a), -1, self.size).swapaxes(1, 2), reg)

        return solve_lanes


class DualEquations(NormalEquations):
    """One N x N system a frequency, for fewer samples than channels: ``H = X (X'X + reg / weights)^-1 conj(Y)``."""

    def __init__(self, problem: Problem, samples: Samples) -> None:
        x, y, weights, self.dtype, _ = samples
        self.problem = problem
        self.samples = samples
        if 0 in weights.tolist() and weights.any():  # such samples would make the system singular
            samples.check_values()
            kept = weights > 0
            x, y, weights = x[kept], y if len(y) == 1 else y[kept], weights[kept]
        self.size = len(x)
        self.arrays = (x, y, weights)

    @staticmethod
    def record(
        job: Job,
        problem: Problem,
        reg: Operand,
        filters: Operand,
        ratios: Operand,
        x: Operand,
        y: Operand,
        weights: Operand,
    ) -> None:
        channels, shape, targets, _ = problem
        count = len(x)
        block_time = _solve_time(count, targets) + count * channels * (0.6 * count + 2 * targets)
        job.expect(count * (channels + targets) * transform_time(shape) + len(filters) * block_time)
        x_spectra = scratch_spectra(job, shape, count * channels, filters.dtype)
        y_spectra = scratch_spectra(job, shape, targets * count, filters.dtype)
        fft(job, whole(x), shape, x_spectra)
        by_target = y.view((targets, count, *shape), (y.pitches[1], y.pitches[0] if len(y) > 1 else 0, *y.pitches[2:]))
        fft(job, whole(by_target), shape, y_spectra)
        step = min(
            ceil_div(_CACHED_BYTES, count * channels * ENTRY * filters.itemsize),
            ceil_div(len(filters), 4 * job.threads),
        )
        with job.shared(filters, step) as blocks:
            sums = job.scratch_for(blocks, len(filters), (triangle_size(count), 2, BLOCK), np.float64)
            coefficients = job.scratch_for(blocks, len(filters), (targets * count, 2, BLOCK), np.float64)
            gram(job, x_spectra[blocks], count, sums)
            cholesky.solve(job, sums, reg, weights, y_spectra[blocks], False, coefficients, ratios[blocks])
            combine_samples(job, x_spectra[blocks], count, coefficients, filters[blocks])

    def weighted_spectra(self) -> tuple[Spectra, Spectra]:
        """Of x as N * K planes and of y as R * N, in float64 and times the roots of the weights."""
        x, y, weights = self.arrays
        channels, shape, targets, _ = self.problem
        by_target = np.broadcast_to(y, (len(x), targets, *shape)).swapaxes(0, 1)
        roots = np.sqrt(weights)[:, None, None]
        return (
            scaled_planes(transformed("x", x, self.dtype), roots.repeat(channels, axis=0), np.float64),
            scaled_planes(transformed("y", by_target, self.dtype), np.tile(roots, (targets, 1, 1)), np.float64),
        )

    def _solve_carefully(self, reg: float) -> Callable[[np.ndarray], np.ndarray]:
        x, y = self.weighted_spectra()

        def solve_lanes(lanes: np.ndarray) -> np.ndarray:
            samples = to_complex(x, lanes).reshape(len(lanes), self.size, -1).swapaxes(1, 2)
            targets = to_complex(y, lanes).reshape(len(lanes), -1, self.size).swapaxes(1, 2)
            return solve_from_samples(samples, targets.conj(), reg)

        return solve_lanes


def gram(job: Job, x: Operand, count: int, sums: Operand) -> None:
    """The triangle of the conjugate of X'X, for `count` samples. Its solutions are conjugates too."""
    channels = x.shape[1] // count
    accumulate(
        job, sums, Start(sums, 0.0), Vectors(x, count, sample_step=1, entry_step=channels), None, np.ones(channels)
    )


def combine_samples(job: Job, x: Operand, count: int, coefficients: Operand, out: Operand) -> None:
    """``out[r, k] = sum over n of x[n, k] conj(coefficients[r, n])``"""
    conjugate_products(job, x, coefficients, out, count, transpose_x=True, transpose_out=True)


def scaled_planes(spectra: Spectra, scales: np.ndarray | float, dtype: type) -> Spectra:
    with np.errstate(over="ignore"):  # callers report a result that is not finite
        return np.multiply(spectra, scales, out=aligned(spectra.shape, dtype), casting="same_kind")
