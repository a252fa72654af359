"""Many independent filters, learned a few at a time while they are in cache."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import check_memory, precision
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.cholesky import require_pivots
from fastcf.solvers.filters.normal_equations import LEAST_PIVOT, Primal, by_target, solve_dual
from fastcf.solvers.filters.regulariser import Reg
from fastcf.solvers.filters.samples import Problem, Samples, as_weights, check_target_size
from fastcf.spectral import BLOCK, Planes, by_problem, rearranged, reshaped

_TARGET_LAYOUTS = {2: "(H, W)", 3: "(N, H, W)", 4: "(B, N, H, W)", 5: "(B, N, R, H, W)"}


class Batch(NamedTuple):
    problem: Problem
    x: Planes  # (B, N, K, H, W)
    y: Planes  # (B, N, R, H, W)
    weights: np.ndarray  # (B, N)
    dtype: type

    def samples(self, index: int) -> Samples:
        x, y = (rearranged(planes, lambda each: each[index]) for planes in (self.x, self.y))
        return Samples(x, y, self.weights[index], self.dtype)


def as_batch(x: Planes, y: Any, weights: ArrayLike | None) -> Batch:
    """The axes of `y` broadcast to those of `x`."""
    count, samples = x.shape[:2]
    y = spectral.as_planes("y", y, _TARGET_LAYOUTS)
    axes = (*y.shape[:-2], 1) if y.ndim == 3 and samples == 1 else y.shape[:-2]
    axes = axes if len(axes) == 3 else (1, 1, *axes, 1)[-3:]
    if axes[0] not in (1, count) or axes[1] not in (1, samples):
        raise ValueError(
            f"y must have an entry for each of the {count} problems and {samples} samples in x, or one for all, "
            f"got shape {y.shape}; for one target a problem, pass y[:, None]"
        )
    dtype = precision(x, y)
    check_target_size(x.shape, y.shape)
    problem, y = Problem(x.shape[2], x.shape[3:], axes[2], y.ndim == 5), reshaped(y, *axes)
    check_memory("the filters", count * np.dtype(dtype).itemsize * np.prod(problem.filter_shape, dtype=float))
    y = spectral.transform("y", y, dtype) if axes[0] == 1 else spectral.readable(y, dtype)
    y = spectral.broadcast(y, count, samples, problem.targets)
    weights = as_weights(1 if weights is None else weights, (count, samples))
    return Batch(problem, spectral.readable(x, dtype), y, weights, dtype)


def solve_batch(batch: Batch, reg: Reg | None, solve_one: Callable[[int], np.ndarray]) -> np.ndarray:
    """Together, for a `reg` with no constraints. What is large or needs care is left to ``solve_one(index)``."""
    (channels, shape, targets, _), x, y, weights, dtype = batch
    count, samples = weights.shape
    filters: np.ndarray = np.empty((count, *batch.problem.filter_shape), dtype)
    is_dual = samples < max(channels, 2)
    y = by_target(y) if is_dual else y
    planes = samples * (channels + targets) + targets * channels + (0 if is_dual else 2 * triangle_size(channels))
    problem_bytes = 2 * planes * spectral.frequency_count(shape) * filters.itemsize
    can_join = samples <= batch.problem.batch and reg is not None and reg.least > 0

    def solve_together(span: slice, group: int) -> bool:
        if not can_join or (weights[span] != weights[span.start]).any() or not weights[span.start].all():
            return False
        xs, ys = (rearranged(each, lambda planes: planes[span].reshape(-1, *planes.shape[2:])) for each in (x, y))
        stacked = Samples(xs, ys, weights[span.start], dtype)
        out = filters[span].reshape(-1, channels, *shape)
        return _solve_groups(batch.problem, stacked, is_dual, group, reg, LEAST_PIVOT[dtype], out)

    def solve(start: int, stop: int) -> None:
        """A job takes only whole groups. One that it refuses is halved, until the problem at fault is alone."""
        group = spectral.problems_at_once(stop - start, problem_bytes)
        spare = (stop - start) % group
        if not spare and solve_together(slice(start, stop), group):
            return
        if stop - start == 1:
            filters[start] = solve_one(start)
            return
        middle = stop - spare if spare else (start + stop) // 2
        solve(start, middle)
        solve(middle, stop)

    solve(0, count)
    return filters


@compiled
def _solve_groups(
    job: Job, problem: Problem, samples: Samples, is_dual: bool, group: int, reg: Reg, least_pivot: Data, out: Operand
) -> None:
    channels, shape, targets, _ = problem
    count, problems = len(samples.weights), len(out) // targets
    nanoseconds = problems * (count + 1) * (channels + targets) * spectral.transform_time(shape)

    def transformed(planes: Data, each: int) -> Operand:
        spectra = spectral.scratch_spectra(job, shape, each, out.dtype, group)
        spectral.fft(job, spectral.samples_of(planes, out.dtype).part(some.times(each)), shape, spectra)
        return by_problem(spectra, group)

    with job.shared(problems, nanoseconds, group) as some:
        x, y = transformed(samples.x, count * channels), transformed(samples.y, count * targets)
        filters = spectral.scratch_spectra(job, shape, targets * channels, out.dtype, group)
        ratios = job.scratch((len(x), BLOCK), np.float64)
        if is_dual:
            solve_dual(job, x, y, samples.weights, reg, by_problem(filters, group), ratios)
        else:
            sums = job.scratch((len(x), triangle_size(channels) + targets * channels, 2, BLOCK), np.float64)
            vectors = Vectors(x, channels, channels), Vectors(y, targets, targets)
            accumulate(job, sums, Start(sums, 0.0), *vectors, samples.weights)
            Primal(problem, samples.dtype, sums).solve(job, reg, by_problem(filters, group), ratios)
        if count > 1:
            job.call(require_pivots, ratios, least_pivot)
        spectral.inverse_fft(job, filters, shape, spectral.whole(out).part(some.times(targets * channels)))
