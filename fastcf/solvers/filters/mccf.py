"""Multi-channel correlation filters from a set of samples (Kiani et al. 2013)."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import number
from fastcf._runtime.jobs import Job, Operand, compiled
from fastcf.solvers._kernels.accumulate import Start
from fastcf.solvers._kernels.exact_filters import add_exact_filters
from fastcf.solvers.filters.constraints import as_constraints, solve_filters
from fastcf.solvers.filters.normal_equations import normal_equations
from fastcf.solvers.filters.operators import scaled_planes
from fastcf.solvers.filters.samples import Problem, Samples, as_samples, sum_batches
from fastcf.spectral import new_spectra, planes_of


def solve_mccf(
    x: ArrayLike,
    y: ArrayLike,
    reg: float = 0.01,
    *,
    weights: ArrayLike | None = None,
    support: ArrayLike | None = None,
    penalty: ArrayLike | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    x0: ArrayLike | None = None,
) -> np.ndarray:
    """Learn the filter h whose circular responses are nearest to the targets.

    It minimises ``sum_n weights[n] |y_n - correlate(x_n, h, "circular")|^2 + reg |h|^2 + |penalty * h|^2``.
    With one channel this is MOSSE. To slide the filter over a scene, put the peak of `y` at the origin, or
    pass the result through `unwrap_filter`.

    Parameters
    ----------
    x : array, (N, K, H, W)
        With fewer samples than channels, the systems are N x N instead of K x K.
    y : array, (H, W), (N, H, W) or (N, R, H, W)
        Desired responses: shared, one a sample, or R a sample, which share one factorisation.
    reg : float
    weights : array, (N,), optional
        Not negative. The default is 1 for each sample.
    support : bool array, (H, W), optional
        The filter is zero outside it.
    penalty : array, (H, W), optional
        Spatial weights on the filter.
    rtol : float, optional
        A support or a penalty is solved by conjugate gradients, which stops at this relative residual.
        By default it goes on until the filter is right to 1e-3 in float32 and 1e-8 in float64, or as
        nearly as float64 can tell.
    maxiter : int, optional
        The default is 2000.
    x0 : array shaped like the result, optional
        Where conjugate gradients starts, such as the last frame's filter.

    Returns
    -------
    array, (K, H, W) or (R, K, H, W)

    Warns
    -----
    ConvergenceWarning
        If `maxiter` or rounding stopped it short of that.
    """
    reg = number("reg", reg)
    problem, samples = as_samples(x, y, weights, single_ok=False)
    constraints = as_constraints(problem, samples.dtype, support, penalty, rtol, maxiter, x0)
    equations = normal_equations(problem, samples)
    return solve_filters(equations, reg, constraints)


def solve_asef(x: ArrayLike, y: ArrayLike, reg: float = 0.01) -> np.ndarray:
    """Average the filters that `solve_mccf` gives for each sample alone.

    Parameters
    ----------
    x : array, (N, K, H, W)
    y : array, (H, W), (N, H, W) or (N, R, H, W)
    reg : float

    Returns
    -------
    array, (K, H, W) or (R, K, H, W)
    """
    problem, samples = as_samples(x, y, None, single_ok=False)
    reg = number("reg", reg)
    singular = np.linalg.LinAlgError("one sample's system is not positive definite; raise reg")
    if reg == 0 and problem.channels > 1:
        raise singular
    total = new_spectra(problem.shape, problem.targets * problem.channels, np.float64)
    if not _average_exact_filters(problem, samples._replace(weights=samples.weights / len(samples.x)), reg, total):
        samples.check_values()
    if not np.isfinite(total).all():
        raise singular
    return planes_of(scaled_planes(total, 1, samples.dtype), problem.filter_shape)


@compiled
def _average_exact_filters(job: Job, problem: Problem, samples: Samples, reg: Operand, total: Operand) -> None:
    sum_batches(job, partial(add_exact_filters, reg), problem, samples, total, Start(total, 0.0))
