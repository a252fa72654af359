"""Multi-channel correlation filters from a set of samples (Kiani et al. 2013)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import batches
from fastcf._runtime.jobs import Job, Operand, compiled
from fastcf.solvers._cg import SolveResult
from fastcf.solvers._kernels.accumulate import Start
from fastcf.solvers._kernels.rank_one import add_exact_filters
from fastcf.solvers.filters.batches import as_batch, solve_batch
from fastcf.solvers.filters.constraints import as_constraints, solve_filters
from fastcf.solvers.filters.normal_equations import normal_equations
from fastcf.solvers.filters.operators import scaled_planes
from fastcf.solvers.filters.regulariser import Reg, as_reg, check_above_rounding, powers_of
from fastcf.solvers.filters.samples import STACK_LAYOUTS, PlanesLike, Problem, Samples, as_samples, sum_batches

_LAYOUTS = STACK_LAYOUTS | {5: "(B, N, K, H, W)"}


def solve_mccf(
    x: PlanesLike,
    y: PlanesLike,
    reg: ArrayLike = 0.01,
    *,
    weights: ArrayLike | None = None,
    support: ArrayLike | None = None,
    penalty: ArrayLike | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    x0: ArrayLike | None = None,
    report: Callable[[SolveResult], object] | None = None,
) -> np.ndarray:
    """Learn the filter h whose circular responses are nearest to the targets.

    It minimises ``sum_n weights[n] |y_n - correlate(x_n, h, "circular")|^2 + reg |h|^2 + |penalty * h|^2``.
    With one channel this is MOSSE. To slide the filter over a scene, put the peak of `y` at the origin, or
    pass the result through `unwrap_filter`.

    Parameters
    ----------
    x : array or Spectra, (N, K, H, W), or (B, N, K, H, W) for B independent filters
        With fewer samples than channels, the systems are N x N instead of K x K.
    y : array or Spectra, (H, W), (N, H, W) or (N, R, H, W)
        Desired responses: shared, one a sample, or R a sample, which share one factorisation.
        For B filters, (H, W), (N, H, W), (B, N, H, W) or (B, N, R, H, W), where B or N may be 1.
    reg : float or array, (K,)
    weights : array, (N,) or (B, N), optional
        Not negative. The default is 1 for each sample.
    support : bool array, (H, W), optional
        The filter is zero outside it.
    penalty : array, (H, W) or (K, H, W), optional
        Spatial weights on the filter.
    rtol : float, optional
        A support or a penalty is solved by conjugate gradients, which stops at this relative residual.
        By default it goes on until the filter is right to 1e-3 in float32 and 1e-8 in float64, or as
        nearly as float64 can tell.
    maxiter : int, optional
        The default is 2000. With ``rtol=0`` it is a fixed budget, and there is no warning.
    x0 : array shaped like the result, optional
        Where conjugate gradients starts, such as the last frame's filter.
    report : function, optional
        It is called with the `SolveResult` of each solve by conjugate gradients.

    Returns
    -------
    array, (K, H, W) or (R, K, H, W), after any axis of B

    Warns
    -----
    ConvergenceWarning
        If `maxiter` or rounding stopped it short of that.
    """
    x = spectral.as_planes("x", x, _LAYOUTS)
    ridge = as_reg(reg, x.shape[-3])
    options = (support, penalty, rtol, maxiter, x0, report)
    if x.ndim == 4:
        problem, samples = as_samples(x, y, weights)
        constraints = as_constraints(problem, samples.dtype, *options)
        return solve_filters(normal_equations(problem, samples, ridge), ridge, constraints)
    batch = as_batch(x, y, weights)
    constraints = as_constraints(batch.problem, batch.dtype, *options, problems=x.shape[:1])

    def solve_one(index: int) -> np.ndarray:
        equations = normal_equations(batch.problem, batch.samples(index), ridge)
        return solve_filters(equations, ridge, constraints and constraints.of_problem(index))

    return solve_batch(batch, None if constraints else ridge, solve_one)


def solve_asef(x: PlanesLike, y: PlanesLike, reg: ArrayLike = 0.01) -> np.ndarray:
    """Average the filters that `solve_mccf` gives for each sample alone.

    Parameters
    ----------
    x : array or Spectra, (N, K, H, W)
    y : array or Spectra, (H, W), (N, H, W) or (N, R, H, W)
    reg : float or array, (K,)

    Returns
    -------
    array, (K, H, W) or (R, K, H, W)
    """
    problem, samples = as_samples(x, y, None, STACK_LAYOUTS)
    ridge = as_reg(reg, problem.channels)
    if not ridge.least:
        _check_exact_filters_exist(problem, samples)
    total = spectral.new_spectra(problem.shape, problem.targets * problem.channels, np.float64)
    if not _sum_exact_filters(problem, samples, ridge, total):
        samples.check_values()
    return spectral.planes_of(scaled_planes(total, 1 / len(samples.weights), samples.dtype), problem.filter_shape)


def _check_exact_filters_exist(problem: Problem, samples: Samples) -> None:
    if problem.channels > 1:
        raise np.linalg.LinAlgError("one sample's system is not positive definite; raise reg")
    for span in batches(len(samples.weights), problem.batch):
        some = spectral.rearranged(samples.x, itemgetter(slice(span.start, span.stop)))
        powers = powers_of(spectral.transform("x", some, samples.dtype).blocks, problem.shape)
        check_above_rounding(powers, powers, problem.shape, samples.dtype)


@compiled
def _sum_exact_filters(job: Job, problem: Problem, samples: Samples, reg: Reg, total: Operand) -> None:
    add = partial(add_exact_filters, reg.largest, reg.channel_weights(problem.channels))
    sum_batches(job, add, problem, samples, total, Start(total, 0.0))
