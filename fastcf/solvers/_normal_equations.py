"""The equations ``(A + reg I) H = b`` of a correlation filter at each frequency, in their two forms.

With the N samples as the columns of X, A is X X' and b is X conj(Y). Filters are spectra of R * K planes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from fastcf._runtime import BLOCK, Spectra, aligned, batches, frequency_count, new_spectra, put_complex, to_complex
from fastcf.correlation import conjugate_products
from fastcf.solvers._kernels.accumulate import Vectors, accumulate
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.cholesky import check_pivots, factor, solve_sums, substitute
from fastcf.solvers._kernels.multiply import multiply
from fastcf.solvers._rank_deficient import solve_from_samples, solve_from_sums
from fastcf.solvers._samples import Problem, Samples, sum_samples, transformed

Operation = Callable[[Spectra], None]  # changes the spectra of filters in place

# Below these pivot ratios, a float64 Cholesky solve keeps too few digits for a result of that type.
_LEAST_PIVOT: dict[type, float] = {np.float32: 1e-10, np.float64: 1e-7}
_MOST_FLOAT32_GROWTH = 1e3  # of rounding errors; float32 products then leave a filter right to about 1e-4
_LEAST_MIXED_SIZE = 1 << 20  # values; a smaller job is over before probing pays
_PROBE_SAMPLES = 2  # for each channel
_CAREFUL_BATCH = 1 << 21  # entries of the matrices that are solved at once
_CONJUGATE = np.repeat([[1.0], [-1.0]], BLOCK, axis=1)  # a factor for spectra
_WHAT = "the spectral covariance + reg I"


class NormalEquations(ABC):
    problem: Problem
    dtype: type  # of the filters

    @abstractmethod
    def solve(self, reg: float) -> Spectra: ...

    @abstractmethod
    def rhs(self) -> Spectra:
        """b, in float64."""

    @abstractmethod
    def powers(self) -> np.ndarray:
        """The diagonal of A, (K, frequencies)."""

    @abstractmethod
    def multiplier(self, dtype: type) -> Operation:
        """Multiplies by A."""

    @abstractmethod
    def inverse(self, scales: np.ndarray, dtype: type) -> Operation:
        """Multiplies by the inverse of ``D A D + I``, where D is the diagonal matrix of the channels' `scales`."""

    @abstractmethod
    def _solve_carefully(self, frequencies: np.ndarray, reg: float) -> np.ndarray:
        """The (frequencies, K, R) complex solutions."""

    def _repair(self, filters: Spectra, ratios: np.ndarray, size: int, reg: float) -> Spectra:
        """Solve again the systems, of `size` equations, whose pivots show that digits were lost."""
        ratios = ratios[: frequency_count(self.problem.shape)]
        if ratios.min() > _LEAST_PIVOT[self.dtype]:
            return filters
        if reg == 0:
            check_pivots(ratios, size, _WHAT)
            return filters
        inexact = np.flatnonzero(~(ratios > _LEAST_PIVOT[self.dtype]))
        for span in batches(len(inexact), max(_CAREFUL_BATCH // (size * self.problem.channels), 1)):
            solutions = self._solve_carefully(inexact[span], reg)
            with np.errstate(over="ignore"):  # the caller reports a result that is not finite
                put_complex(filters, inexact[span], solutions.swapaxes(1, 2).reshape(len(span), -1))
        return filters

    def _by_channel(self, blocks: np.ndarray) -> np.ndarray:
        """From (blocks, K, BLOCK) to (K, frequencies)."""
        return blocks.swapaxes(0, 1).reshape(self.problem.channels, -1)[:, : frequency_count(self.problem.shape)]

    def _new_filters(self, dtype: type) -> Spectra:
        return new_spectra(self.problem.shape, self.problem.targets * self.problem.channels, dtype)


def normal_equations(problem: Problem, samples: Samples, reg: float | None) -> NormalEquations:
    """The smaller of the two forms. With `reg`, they need only be accurate enough for a solve with that."""
    if len(samples.x) < problem.channels:
        return DualEquations(problem, samples)
    sums = None if reg is None else _mixed_precision_sums(problem, samples, reg)
    return PrimalEquations(problem, sum_samples(problem, samples) if sums is None else sums, samples.dtype)


def _mixed_precision_sums(problem: Problem, samples: Samples, reg: float) -> Spectra | None:
    """Sums with float32 products, which are twice as fast, at the frequencies that can bear their rounding.

    The first samples show which those are. None if there is nothing to gain, or the rest prove that wrong.
    """
    count = len(samples.x)
    probe = _PROBE_SAMPLES * problem.channels
    if samples.dtype is np.float64 or problem.channels < 4 or count < 4 * probe or samples.x.size < _LEAST_MIXED_SIZE:
        return None
    first_sums = sum_samples(problem, samples.part(0, probe))
    float32_from = _first_float32_block(problem, first_sums, reg * probe / count, _MOST_FLOAT32_GROWTH / 2)
    sums = sum_samples(problem, samples.part(probe, count), first_sums, float32_from=float32_from)
    return sums if _first_float32_block(problem, sums, reg, _MOST_FLOAT32_GROWTH) <= float32_from else None


def _first_float32_block(problem: Problem, sums: Spectra, reg: float, most_growth: float) -> int:
    """From this block on, every system is well conditioned. Those that are not tend to be at low frequencies."""
    channels = problem.channels
    triangle = triangle_size(channels)
    diagonal = sums[:, _diagonal_planes(channels), :1]
    if not fits_float32(diagonal.max(axis=(0, 2, 3)), np.abs(sums[:, triangle:]).max()):
        return len(sums)
    # Rounding errors grow as the solution for an arbitrary right-hand side does, with each channel scaled to 1.
    scales = np.sqrt(diagonal + reg)
    arbitrary = np.random.default_rng(0).standard_normal((channels, 2, 1))
    solutions = new_spectra(problem.shape, channels, np.float64)
    solve_sums(np.concatenate([sums[:, :triangle], scales * arbitrary], axis=1), channels, reg, solutions)
    growth = np.abs(solutions * scales).max(axis=(1, 2)).ravel()[: frequency_count(problem.shape)]
    inexact = np.flatnonzero(~(growth < most_growth))
    return int(inexact[-1]) // BLOCK + 1 if len(inexact) else 0


def fits_float32(*magnitudes: np.ndarray | float) -> bool:
    """Whether values of these sizes are far from float32's overflow and underflow."""
    return all(1e-18 < magnitude < 1e18 for each in magnitudes for magnitude in np.ravel(each).tolist())


def _diagonal_planes(channels: int) -> np.ndarray:
    return np.cumsum(np.arange(1, channels + 1)) - 1


class PrimalEquations(NormalEquations):
    """One K x K system a frequency, from the sums that `accumulate` gathers."""

    def __init__(self, problem: Problem, sums: Spectra, dtype: type) -> None:
        self.problem = problem
        self.dtype = dtype
        self._sums = sums
        self._triangle = triangle_size(problem.channels)

    def solve(self, reg: float) -> Spectra:
        filters = self._new_filters(self.dtype)
        ratios = solve_sums(self._sums, self.problem.channels, reg, filters)
        return self._repair(filters, ratios, self.problem.channels, reg)

    def _solve_carefully(self, frequencies: np.ndarray, reg: float) -> np.ndarray:
        channels = self.problem.channels
        triangle, cross = np.split(to_complex(self._sums, frequencies), [self._triangle], axis=1)
        a = np.zeros((len(frequencies), channels, channels), np.complex128)
        a[:, *np.tril_indices(channels)] = triangle
        return solve_from_sums(a, cross.conj().reshape(len(a), -1, channels).swapaxes(1, 2), reg)

    def rhs(self) -> Spectra:
        return np.multiply(self._sums[:, self._triangle :], _CONJUGATE, out=self._new_filters(np.float64))

    def powers(self) -> np.ndarray:
        return self._by_channel(self._sums[:, _diagonal_planes(self.problem.channels), 0])

    def multiplier(self, dtype: type) -> Operation:
        return partial(multiply, _converted(self._sums[:, : self._triangle], dtype), self.problem.channels)

    def inverse(self, scales: np.ndarray, dtype: type) -> Operation:
        channels = self.problem.channels
        entry_scales = np.outer(scales, scales)[np.tril_indices(channels)]
        factors = new_spectra(self.problem.shape, self._triangle, np.float64)
        np.multiply(self._sums[:, : self._triangle], entry_scales[:, None, None], out=factors)
        check_pivots(factor(factors, channels, 1.0), channels, _WHAT)
        return partial(substitute, _converted(factors, dtype), channels)


class DualEquations(NormalEquations):
    """One N x N system a frequency, for fewer samples than channels: ``H = X (X'X + reg I)^-1 conj(Y)``."""

    def __init__(self, problem: Problem, samples: Samples) -> None:
        self.problem = problem
        self.dtype = samples.dtype
        is_weighted = samples.weights.tolist() != [1] * len(samples.x)
        if is_weighted and samples.weights.any():
            samples = samples.without_zero_weights()  # they would make the system singular
        self._count = len(samples.x)
        self._x = transformed("x", samples.x, self.dtype)
        by_target = samples.y.swapaxes(0, 1)
        if len(samples.y) < self._count:
            by_target = by_target.repeat(self._count, axis=1)
        self._y = transformed("y", by_target, self.dtype)  # R * N planes
        if is_weighted:
            roots = np.sqrt(samples.weights)[:, None, None]
            self._x = _converted(self._x, np.float64)
            self._x *= roots.repeat(problem.channels, axis=0)
            self._y = self._y * np.tile(roots, (problem.targets, 1, 1))

    def solve(self, reg: float) -> Spectra:
        sums = self._gram(self._x, extra_planes=self._y.shape[1])
        np.multiply(self._y, _CONJUGATE, out=sums[:, triangle_size(self._count) :])
        coefficients = new_spectra(self.problem.shape, self._y.shape[1], np.float64)
        ratios = solve_sums(sums, self._count, reg, coefficients)
        cancels_little = ratios.min() * _MOST_FLOAT32_GROWTH > 1
        in_float32 = self._x.dtype == np.float32 and cancels_little and fits_float32(np.abs(coefficients).max())
        dtype = np.float32 if in_float32 else np.float64
        filters = self._combine(_converted(self._x, dtype), _converted(coefficients, dtype), self._new_filters(dtype))
        return filters if in_float32 else self._repair(_converted(filters, self.dtype), ratios, self._count, reg)

    def _solve_carefully(self, frequencies: np.ndarray, reg: float) -> np.ndarray:
        samples = to_complex(self._x, frequencies).reshape(len(frequencies), self._count, -1).swapaxes(1, 2)
        targets = to_complex(self._y, frequencies).reshape(len(frequencies), -1, self._count).swapaxes(1, 2)
        return solve_from_samples(samples, targets.conj(), reg)

    def rhs(self) -> Spectra:
        x = _converted(self._x, np.float64)
        return self._combine(x, _converted(self._y, np.float64), self._new_filters(np.float64))

    def powers(self) -> np.ndarray:
        x = self._x.reshape(len(self._x), self._count, self.problem.channels, 2, BLOCK)
        return self._by_channel(np.square(x, dtype=np.float64).sum(axis=(1, 3)))

    def multiplier(self, dtype: type) -> Operation:
        x = _converted(self._x, dtype)
        coefficients = new_spectra(self.problem.shape, self._y.shape[1], dtype)

        def apply(filters: Spectra) -> None:
            self._combine(x, self._project(x, filters, coefficients), filters)

        return apply

    def inverse(self, scales: np.ndarray, dtype: type) -> Operation:
        """By Woodbury's identity, ``I - X (X'X + I)^-1 X'``."""
        x = new_spectra(self.problem.shape, self._x.shape[1], dtype)
        np.multiply(self._x, np.tile(scales, self._count)[:, None, None], out=x)
        factors = self._gram(x)
        check_pivots(factor(factors, self._count, 1.0), self._count, _WHAT)
        factors = _converted(factors, dtype)
        coefficients = new_spectra(self.problem.shape, self._y.shape[1], dtype)
        explained = self._new_filters(dtype)

        def apply(filters: Spectra) -> None:
            substitute(factors, self._count, self._project(x, filters, coefficients))
            filters -= self._combine(x, coefficients, explained)

        return apply

    def _gram(self, x: Spectra, extra_planes: int = 0) -> Spectra:
        """The triangle of the conjugate of X'X. The coefficients that go with it are conjugates too."""
        channels = self.problem.channels
        sums = new_spectra(self.problem.shape, triangle_size(self._count) + extra_planes, np.float64)
        accumulate(sums, Vectors(x, self._count, sample_step=1, entry_step=channels), None, np.ones(channels))
        return sums

    def _project(self, x: Spectra, filters: Spectra, out: Spectra) -> Spectra:
        """``out[r, n] = sum over k of x[n, k] conj(filters[r, k])``"""
        conjugate_products(x, filters, out, self.problem.channels, transpose_out=True)
        return out

    def _combine(self, x: Spectra, coefficients: Spectra, out: Spectra) -> Spectra:
        """``out[r, k] = sum over n of x[n, k] conj(coefficients[r, n])``"""
        conjugate_products(x, coefficients, out, self._count, transpose_x=True, transpose_out=True)
        return out


def _converted(spectra: Spectra, dtype: type) -> Spectra:
    """Contiguous spectra of this type, copied only if need be."""
    if spectra.dtype == dtype and spectra.flags.c_contiguous:
        return spectra
    copy = aligned(spectra.shape, dtype)
    with np.errstate(over="ignore"):  # callers report a result that is not finite
        copy[...] = spectra
    return copy
