"""The equations ``(A + reg I) H = b`` of a correlation filter at each frequency, in their two forms.

With the N samples as the columns of X, A is X X' and b is X conj(Y). Filters are spectra of R * K planes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcf import spectral
from fastcf._runtime import batches, ceil_div, overflow
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels import cholesky
from fastcf.solvers._kernels.accumulate import Start, Vectors
from fastcf.solvers._kernels.blocks import ENTRY, diagonal_planes, triangle_size
from fastcf.solvers._kernels.multiply import scale
from fastcf.solvers._kernels.rank_one import add_exact_filters
from fastcf.solvers.filters.operators import DualOperator, PrimalOperator, combine_samples, gram, scaled_planes
from fastcf.solvers.filters.rank_deficient import solve_from_samples, solve_from_sums
from fastcf.solvers.filters.regulariser import Reg, check_above_rounding, powers_of
from fastcf.solvers.filters.samples import Problem, Samples, sum_samples
from fastcf.spectral import BLOCK, Blocks, Planes, known_spectra, rearranged, scratch_spectra, to_complex, whole

# Below these pivot ratios, a float64 Cholesky solve keeps too few digits for a result of that type.
LEAST_PIVOT: dict[type, float] = {np.float32: 1e-10, np.float64: 1e-7}
_CAREFUL_BATCH = 1 << 21  # entries of the matrices that are solved at once
_CACHED_BYTES = 64 << 10  # of samples that go through all the steps of a solve at once

# From some lanes, (K, 1) scales for the channels, and reg, to the (lanes, K, R) complex solutions.
LaneSolver = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


class Primal(NamedTuple):
    """One K x K system a frequency, from the sums that `accumulate` gathers."""

    problem: Problem
    dtype: type
    sums: Data

    @property
    def size(self) -> int:
        return self.problem.channels

    def solve(self, job: Job, reg: Reg, filters: Operand, ratios: Operand) -> None:
        cross = self.sums[:, triangle_size(self.size) :]
        cholesky.solve(job, self.sums, reg.largest, reg.channel_weights(self.size), cross, -1.0, filters, ratios)

    def diagonal(self, reg: Reg) -> np.ndarray:
        """Of the systems, (size, frequencies)."""
        powers = spectral.by_frequency(self.sums[:, diagonal_planes(self.size), 0], self.problem.shape)
        return powers + reg.by_channel(self.size)[:, None]

    def careful_solver(self) -> LaneSolver:
        def solve_lanes(lanes: np.ndarray, scales: np.ndarray, reg: float) -> np.ndarray:
            triangle, cross = np.split(to_complex(self.sums, lanes), [triangle_size(self.size)], axis=1)
            a = np.zeros((len(lanes), self.size, self.size), np.complex128)
            a[:, *np.tril_indices(self.size)] = triangle
            b = cross.conj().reshape(len(a), -1, self.size).swapaxes(1, 2)
            return solve_from_sums(scales * a * scales.T, scales * b, reg)

        return solve_lanes

    def operator(self) -> tuple[PrimalOperator, Blocks]:
        """A, and b in float64."""
        matrices, cross = np.split(self.sums, [triangle_size(self.size)], axis=1)
        return PrimalOperator(self.size, matrices), scaled_planes(cross, 1, np.float64, sign=-1.0)


class Dual(NamedTuple):
    """One N x N system a frequency, for fewer samples than channels: ``H = X (X'X + reg / weights)^-1 conj(Y)``."""

    problem: Problem
    dtype: type
    x: Data
    y: Data  # (R, N, H, W)
    weights: Data

    @classmethod
    def of(cls, problem: Problem, samples: Samples) -> "Dual":
        x, y, weights, dtype = samples
        y = spectral.broadcast(y, len(weights), problem.targets)
        if 0 in weights.tolist() and weights.any():  # such samples would make the system singular
            samples.check_values()
            x, y = (rearranged(planes, lambda each: each[weights > 0]) for planes in (x, y))
            weights = weights[weights > 0]
        return cls(problem, dtype, x, by_target(y), weights)

    @property
    def size(self) -> int:
        return len(self.weights)

    def solve(self, job: Job, reg: Reg, filters: Operand, ratios: Operand) -> None:
        x, y = (known_spectra(job, planes, filters.dtype) for planes in (self.x, self.y))
        solve_dual(job, x, y, self.weights, reg, filters, ratios)

    def diagonal(self, reg: Reg) -> np.ndarray:
        powers = powers_of(self._weighted_spectra()[0], self.problem.shape)
        return powers.reshape(self.size, self.problem.channels, -1).sum(axis=1)

    def careful_solver(self) -> LaneSolver:
        x, y = self._weighted_spectra()

        def solve_lanes(lanes: np.ndarray, scales: np.ndarray, reg: float) -> np.ndarray:
            samples = to_complex(x, lanes).reshape(len(lanes), self.size, -1).swapaxes(1, 2)
            targets = to_complex(y, lanes).reshape(len(lanes), -1, self.size).swapaxes(1, 2)
            return solve_from_samples(scales * samples, targets.conj(), reg)

        return solve_lanes

    def operator(self) -> tuple[DualOperator, Blocks]:
        x, y = self._weighted_spectra()
        b = spectral.new_spectra(self.problem.shape, self.problem.targets * self.problem.channels, np.float64)
        _combine_samples(x, self.size, y, b)
        return DualOperator(self.problem.channels, x), b

    def _weighted_spectra(self) -> tuple[Blocks, Blocks]:
        """Of x as N * K planes and of y as R * N, in float64 and times the roots of the weights."""
        x, y = (spectral.transform(*each, self.dtype).blocks for each in (("x", self.x), ("y", self.y)))
        roots = np.sqrt(self.weights)
        return scaled_planes(x, roots.repeat(self.problem.channels), np.float64), scaled_planes(y, roots, np.float64)


NormalEquations = Primal | Dual


def by_target(y: Planes) -> Planes:
    """From (..., N, R, H, W) to (..., R, N, H, W)."""
    *others, count, targets, _, _ = y.shape
    if 1 in (count, targets):
        return spectral.reshaped(y, *others, targets, count)
    return rearranged(y, lambda each: each.swapaxes(-3, -4))


def solve_dual(job: Job, x: Operand, y: Operand, weights: Data, reg: Reg, filters: Operand, ratios: Operand) -> None:
    """From the spectra of N * K and R * N planes. One sample needs no pivots, and leaves `ratios` alone."""
    count = len(weights)
    channels, targets = x.shape[1] // count, y.shape[1] // count
    channel_weights = reg.channel_weights(channels)
    if count == 1:
        vectors = Vectors(x, channels, 0), Vectors(y, targets, 0)
        add_exact_filters(reg.largest, channel_weights, job, filters, Start(filters, 0.0), *vectors, weights)
        return
    step = min(ceil_div(_CACHED_BYTES, count * channels * ENTRY * x.itemsize), ceil_div(len(x), 16))
    with job.shared(x, 0.02 * x.size * (count + 4 * targets), step) as blocks:
        sums = job.scratch((step, triangle_size(count), 2, BLOCK), np.float64)
        coefficients = job.scratch((step, targets * count, 2, BLOCK), np.float64)
        gram(job, x[blocks], count, sums, channel_weights)
        cholesky.solve(job, sums, reg.largest, weights, y[blocks], 1.0, coefficients, ratios[blocks])
        combine_samples(job, x[blocks], count, coefficients, filters[blocks])
        if reg.weights is not None:
            scale(job, filters[blocks], reg.weights, filters[blocks])


def suits_dual(problem: Problem, count: int, reg: Reg) -> bool:
    """It is the smaller form, but cannot leave only some channels without reg."""
    return count < problem.channels and (reg.weights is None or reg.least > 0)


def normal_equations(problem: Problem, samples: Samples, reg: Reg) -> NormalEquations:
    if suits_dual(problem, len(samples.weights), reg):
        return Dual.of(problem, samples)
    return Primal(problem, samples.dtype, sum_samples(problem, samples))


def fill_solution(equations: NormalEquations, reg: Reg, out: np.ndarray, x: Planes = None) -> np.ndarray:
    """Fill `out` with the filters, or with their responses to the samples `x`."""
    if reg.least and _solve_and_apply(equations, reg, LEAST_PIVOT[equations.dtype], x, out):
        return out
    if not _apply_to(equations.problem, _careful_filters(equations, reg, out.dtype), x, out):
        if x is not None:
            spectral.check_planes(out.dtype.type, x=x)
        raise overflow(out.dtype)
    return out


def _careful_filters(equations: NormalEquations, reg: Reg, dtype: np.dtype) -> Blocks:
    """The filters, with those systems solved again whose pivots show that digits were lost."""
    channels, shape, targets, _ = equations.problem
    solve_lanes = equations.careful_solver()
    filters = spectral.new_spectra(shape, targets * channels, dtype)
    ratios = np.ones((len(filters), BLOCK))
    _solve(equations, reg, filters, ratios)
    lane_ratios = ratios.ravel()[: spectral.frequency_count(shape)]
    if not reg.least:
        cholesky.check_pivots(lane_ratios, equations.size, "the spectral covariance + reg I")
        diagonal = equations.diagonal(reg)
        check_above_rounding(lane_ratios * diagonal, diagonal, shape, equations.dtype)
        return filters
    scales = np.sqrt(reg.channel_weights(channels))[:, None]
    inexact = np.flatnonzero(~(lane_ratios > LEAST_PIVOT[equations.dtype]))
    for span in batches(len(inexact), max(_CAREFUL_BATCH // (equations.size * channels), 1)):
        with np.errstate(all="ignore"):  # the caller reports a result that is not finite
            solutions = (scales * solve_lanes(inexact[span], scales, reg.largest)).swapaxes(1, 2)
            spectral.put_complex(filters, inexact[span], solutions.reshape(len(span), -1))
    return filters


@compiled
def _solve_and_apply(
    job: Job, equations: NormalEquations, reg: Reg, least_pivot: Operand, x: Data, out: Operand
) -> None:
    channels, shape, targets, _ = equations.problem
    filters = scratch_spectra(job, shape, targets * channels, out.dtype)
    with job.scope():
        ratios = job.scratch((len(filters), BLOCK), np.float64)
        equations.solve(job, reg, filters, ratios)
        if equations.size > 1 or isinstance(equations, Primal):
            job.call(cholesky.require_pivots, ratios, least_pivot)
    _apply(job, equations.problem, filters, x, out)


def _apply(job: Job, problem: Problem, filters: Operand, x: Data, out: Operand) -> None:
    channels, shape, targets, _ = problem
    results = filters
    if x is not None:
        spectra = known_spectra(job, x, out.dtype)
        results = scratch_spectra(job, shape, spectra.shape[1] // channels * targets, out.dtype)
        spectral.conjugate_products(job, spectra, filters, results, channels)
    spectral.inverse_fft(job, results, shape, whole(out))


_apply_to = compiled(_apply)
_combine_samples = compiled(combine_samples)
_solve = compiled(lambda job, equations, *arguments: equations.solve(job, *arguments))
