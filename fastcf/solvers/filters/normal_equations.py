"""The equations ``(A + reg I) H = b`` of a correlation filter at each frequency, in their two forms.

With the N samples as the columns of X, A is X X' and b is X conj(Y). Filters are spectra of R * K planes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcf import spectral
from fastcf._runtime import batches, ceil_div, check_values
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.blocks import ENTRY, triangle_size
from fastcf.solvers.filters.operators import DualOperator, PrimalOperator, combine_samples, gram, scaled_planes
from fastcf.solvers.filters.rank_deficient import solve_from_samples, solve_from_sums
from fastcf.solvers.filters.samples import LIMITS, Problem, Samples, sum_samples
from fastcf.spectral import BLOCK, Spectra, fft, scratch_spectra, to_complex, whole

# Below these pivot ratios, a float64 Cholesky solve keeps too few digits for a result of that type.
_LEAST_PIVOT: dict[type, float] = {np.float32: 1e-10, np.float64: 1e-7}
_CAREFUL_BATCH = 1 << 21  # entries of the matrices that are solved at once
_CACHED_BYTES = 64 << 10  # of samples that go through all the steps of a solve at once


class Primal(NamedTuple):
    """One K x K system a frequency, from the sums that `accumulate` gathers."""

    problem: Problem
    dtype: type
    sums: Data

    def solve(self, job: Job, reg: Operand, filters: Operand, ratios: Operand) -> None:
        channels = self.problem.channels
        cholesky.solve(
            job, self.sums, reg, np.ones(channels), self.sums[:, triangle_size(channels) :], -1.0, filters, ratios
        )

    def careful_solver(self, reg: float) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
        """The size of a system, and a function from lanes to their (lanes, K, R) complex solutions."""
        channels = self.problem.channels

        def solve_lanes(lanes: np.ndarray) -> np.ndarray:
            triangle, cross = np.split(to_complex(self.sums, lanes), [triangle_size(channels)], axis=1)
            a = np.zeros((len(lanes), channels, channels), np.complex128)
            a[:, *np.tril_indices(channels)] = triangle
            return solve_from_sums(a, cross.conj().reshape(len(a), -1, channels).swapaxes(1, 2), reg)

        return channels, solve_lanes

    def operator(self) -> tuple[PrimalOperator, Spectra]:
        """A, and b in float64."""
        matrices, cross = np.split(self.sums, [triangle_size(self.problem.channels)], axis=1)
        return PrimalOperator(self.problem.channels, matrices), scaled_planes(cross, np.array([1, -1]), np.float64)


class Dual(NamedTuple):
    """One N x N system a frequency, for fewer samples than channels: ``H = X (X'X + reg / weights)^-1 conj(Y)``."""

    problem: Problem
    dtype: type
    x: Data
    y: Data  # (R, N, H, W)
    weights: Data

    @classmethod
    def of(cls, problem: Problem, samples: Samples) -> "Dual":
        x, y, weights, dtype, _ = samples
        if 0 in weights.tolist() and weights.any():  # such samples would make the system singular
            samples.check_values()
            x, y, weights = x[weights > 0], y if len(y) == 1 else y[weights > 0], weights[weights > 0]
        by_sample = y if len(y) == len(x) else np.broadcast_to(y, (len(x), *y.shape[1:]))
        return cls(problem, dtype, x, by_sample.swapaxes(0, 1), weights)

    def solve(self, job: Job, reg: Operand, filters: Operand, ratios: Operand) -> None:
        channels, shape, targets, _ = self.problem
        count = len(self.x)
        x, y = (scratch_spectra(job, shape, count * each, filters.dtype) for each in (channels, targets))
        fft(job, whole(self.x, LIMITS[self.dtype]), shape, x)
        fft(job, whole(self.y, LIMITS[self.dtype]), shape, y)
        step = min(ceil_div(_CACHED_BYTES, count * channels * ENTRY * x.itemsize), ceil_div(len(x), 16))
        with job.shared(x, 0.02 * x.size * (count + 4 * targets), step) as blocks:
            sums = job.scratch((step, triangle_size(count), 2, BLOCK), np.float64)
            coefficients = job.scratch((step, targets * count, 2, BLOCK), np.float64)
            gram(job, x[blocks], count, sums)
            cholesky.solve(job, sums, reg, self.weights, y[blocks], 1.0, coefficients, ratios[blocks])
            combine_samples(job, x[blocks], count, coefficients, filters[blocks])

    def careful_solver(self, reg: float) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
        x, y = self._weighted_spectra()

        def solve_lanes(lanes: np.ndarray) -> np.ndarray:
            samples = to_complex(x, lanes).reshape(len(lanes), len(self.x), -1).swapaxes(1, 2)
            targets = to_complex(y, lanes).reshape(len(lanes), -1, len(self.x)).swapaxes(1, 2)
            return solve_from_samples(samples, targets.conj(), reg)

        return len(self.x), solve_lanes

    def operator(self) -> tuple[DualOperator, Spectra]:
        x, y = self._weighted_spectra()
        b = spectral.new_spectra(self.problem.shape, self.problem.targets * self.problem.channels, np.float64)
        _combine_samples(x, len(self.x), y, b)
        return DualOperator(self.problem.channels, x), b

    def _weighted_spectra(self) -> tuple[Spectra, Spectra]:
        """Of x as N * K planes and of y as R * N, in float64 and times the roots of the weights."""
        channels, shape, targets, _ = self.problem
        x = spectral.spectra_of("x", self.x, shape, self.dtype, LIMITS[self.dtype])
        y = spectral.spectra_of("y", self.y, shape, self.dtype, LIMITS[self.dtype])
        roots = np.sqrt(self.weights)[:, None]
        x_roots, y_roots = roots.repeat(channels, axis=0), np.tile(roots, (targets, 1))
        return scaled_planes(x, x_roots, np.float64), scaled_planes(y, y_roots, np.float64)


NormalEquations = Primal | Dual


def normal_equations(problem: Problem, samples: Samples) -> NormalEquations:
    """The smaller of the two forms."""
    if len(samples.x) < problem.channels:
        return Dual.of(problem, samples)
    return Primal(problem, samples.dtype, sum_samples(problem, samples))


def fill_solution(equations: NormalEquations, reg: float, out: np.ndarray, x: np.ndarray | None = None) -> np.ndarray:
    """Fill `out` with the filters, or with their responses to the samples `x`."""
    if _solve_and_apply(equations, reg, _LEAST_PIVOT[equations.dtype], x, out):
        return out
    if x is not None:
        check_values("x", x, LIMITS[out.dtype.type])
    if not _apply_to(equations.problem, _careful_filters(equations, reg, out.dtype), x, out):
        raise ValueError(f"the result overflows {out.dtype}; rescale the data")
    return out


def _careful_filters(equations: NormalEquations, reg: float, dtype: np.dtype) -> Spectra:
    """The filters, with those systems solved again whose pivots show that digits were lost."""
    channels, shape, targets, _ = equations.problem
    size, solve_lanes = equations.careful_solver(reg)
    filters = spectral.new_spectra(shape, targets * channels, dtype)
    ratios = np.empty((len(filters), BLOCK))
    _solve(equations, reg, filters, ratios)
    lane_ratios = ratios.ravel()[: spectral.frequency_count(shape)]
    if reg == 0:
        cholesky.check_pivots(lane_ratios, size, "the spectral covariance + reg I")
        return filters
    inexact = np.flatnonzero(~(lane_ratios > _LEAST_PIVOT[equations.dtype]))
    for span in batches(len(inexact), max(_CAREFUL_BATCH // (size * channels), 1)):
        with np.errstate(over="ignore"):  # the caller reports a result that is not finite
            spectral.put_complex(
                filters, inexact[span], solve_lanes(inexact[span]).swapaxes(1, 2).reshape(len(span), -1)
            )
    return filters


@compiled
def _solve_and_apply(
    job: Job, equations: NormalEquations, reg: Operand, least_pivot: Operand, x: Operand | None, out: Operand
) -> None:
    channels, shape, targets, _ = equations.problem
    filters = scratch_spectra(job, shape, targets * channels, out.dtype)
    with job.each(1):  # frees the scratch
        ratios = job.scratch((len(filters), BLOCK), np.float64)
        equations.solve(job, reg, filters, ratios)
        job.call(cholesky.require_pivots, ratios, least_pivot)
    _apply(job, equations.problem, filters, x, out)


def _apply(job: Job, problem: Problem, filters: Operand, x: Operand | None, out: Operand) -> None:
    channels, shape, targets, _ = problem
    results = filters
    if x is not None:
        count = len(whole(x).stack)
        spectra, results = (scratch_spectra(job, shape, count * each, out.dtype) for each in (channels, targets))
        fft(job, whole(x, LIMITS[out.dtype.type]), shape, spectra)
        spectral.conjugate_products(job, spectra, filters, results, channels)
    spectral.inverse_fft(job, results, shape, whole(out))


_apply_to = compiled(_apply)
_combine_samples = compiled(combine_samples)
_solve = compiled(lambda job, equations, *arguments: equations.solve(job, *arguments))
