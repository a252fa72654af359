"""Training samples for correlation filters: their checks, their spectra and their sums."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import ceil_div, check_values, frozen, numeric, precision, transpose_advice
from fastcf._runtime.jobs import Data, Job, Operand, Part, compiled, numbers
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate, add_parts
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.spectral import Shape, Spectra, Tiles, fft, readable, scratch_spectra, whole

_BATCH_BYTES = 400 << 10  # of spectra; large planes get more, to spread the cost of a pass over the sums
_LEAST_BATCH = 10
_MOST_BYTES = 256 << 20
LIMITS: dict[type, float] = {np.float32: 1e30, np.float64: 1e100}  # of values, so that their sums stay finite
_MOST_WEIGHT = 1e30
_STACK_LAYOUTS = {4: "(N, K, H, W)"}
SAMPLE_LAYOUTS = {3: "(K, H, W)"} | _STACK_LAYOUTS
_TARGET_LAYOUTS = {3: {2: "(H, W)", 3: "(R, H, W)"}, 4: {2: "(H, W)", 3: "(N, H, W)", 4: "(N, R, H, W)"}}


class Problem(NamedTuple):
    """The shapes that all samples of one filter share."""

    channels: int
    shape: Shape
    targets: int
    bank: bool  # whether y, and so the result, has an axis of targets

    @property
    def filter_shape(self) -> tuple[int, ...]:
        one = (self.channels, *self.shape)
        return (self.targets, *one) if self.bank else one

    @property
    @lru_cache(64)  # noqa: B019 - a problem is only shapes
    def batch(self) -> int:
        """How many samples to transform at once."""
        size = 8 * (self.channels + self.targets) * spectral.frequency_count(self.shape)
        return max(_BATCH_BYTES // size, min(max(_LEAST_BATCH, self.channels + 1), _MOST_BYTES // size), 1)

    def new_sums(self) -> Spectra:
        planes = triangle_size(self.channels) + self.targets * self.channels
        return spectral.new_spectra(self.shape, planes, np.float64)

    def __str__(self) -> str:
        targets = f"a bank of {self.targets} targets" if self.bank else "one target"
        return f"samples of shape {(self.channels, *self.shape)} with {targets}"


class Samples(NamedTuple):
    x: Data  # (N, K, H, W)
    y: Data  # (N, R, H, W), or (1, R, H, W) if all samples share their targets
    weights: Data  # (N,)
    dtype: type  # of their transforms
    y_spectra: Data = None  # of shared targets, if they are known

    def check_values(self) -> None:
        """Explain why a job refused them."""
        for name, values in (("x", self.x), ("y", self.y)):
            check_values(name, values, LIMITS[self.dtype])


def as_samples(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None, *, single_ok: bool) -> tuple[Problem, Samples]:
    """Check the shapes and the weights. The values of `x` and `y` are checked as they are transformed."""
    x = numeric("x", x, SAMPLE_LAYOUTS if single_ok else _STACK_LAYOUTS)
    y = numeric("y", y, _TARGET_LAYOUTS[x.ndim])
    problem, new_axes, ones = _problem(x.shape, y.shape)
    dtype = precision(x, y)
    x, y = readable(x if x.ndim == 4 else x[None], dtype), readable(y, dtype)[new_axes]
    weights = ones if weights is None else _as_weights(weights, len(x))
    return problem, Samples(x, y[:1] if len(y) > 1 and y.strides[0] == 0 else y, weights, dtype)


@lru_cache(64)
def _problem(x: tuple[int, ...], y: tuple[int, ...]) -> tuple[Problem, tuple, np.ndarray]:
    """From the arrays' shapes: the problem, the index that gives y its four axes, and the default weights."""
    count = x[0] if len(x) == 4 else 1
    has_samples = len(x) == 4 and len(y) > 2
    if y[-2:] != x[-2:]:
        advice = transpose_advice("x", x, y[-2:])
        raise ValueError(f"y must have the size of the planes of x, {x[-2:]}, got shape {y}{advice}")
    if has_samples and y[0] != count:
        raise ValueError(
            f"y must have one entry for each of the {count} samples in x, got shape {y}; to share "
            "targets, pass one (H, W) plane, or np.broadcast_to(y, (N, R, H, W))"
        )
    bank = len(y) == len(x)
    new_axes = tuple(slice(None) if is_there else None for is_there in (has_samples, bank))
    return Problem(x[-3], (x[-2], x[-1]), y[-3] if bank else 1, bank), new_axes, frozen(np.ones(count))


def _as_weights(value: ArrayLike, count: int) -> np.ndarray:
    weights = numeric("weights", value, {0: "()", 1: "(N,)"})
    if weights.shape not in ((), (count,)):
        raise ValueError(f"weights must have one entry for each of the {count} samples, got shape {weights.shape}")
    check_values("weights", weights, _MOST_WEIGHT)
    if weights.min() < 0:
        raise ValueError(f"weights must not be negative, got {weights.min()}; give a negative sample a target of 0")
    return np.full(count, weights, np.float64)


def sum_samples(problem: Problem, samples: Samples, earlier: Spectra | None = None, decay: float = 1.0) -> Spectra:
    """New sums, as `accumulate` lays them out: those of the samples, plus ``decay * earlier``.

    Products are float64: HOG channels are dependent, and float32 rounding would outweigh a small reg.
    """
    sums = problem.new_sums()
    if not _sum_products(problem, samples, sums, *((sums, 0.0) if earlier is None else (earlier, decay))):
        samples.check_values()
    return sums


@compiled
def _sum_products(job: Job, problem: Problem, samples: Samples, sums: Operand, earlier: Data, decay: Data) -> None:
    sum_batches(job, accumulate, problem, samples, sums, Start(earlier, decay))


def sum_batches(job: Job, add: Callable, problem: Problem, samples: Samples, sums: Operand, start: Start) -> None:
    """Transform the samples a batch at a time, and put each in `sums` by `add`, which is like `accumulate`."""
    channels, shape, targets, _ = problem
    x, y, weights, dtype, shared_y = samples
    x_tiles, y_tiles = whole(x, LIMITS[dtype]), whole(y, LIMITS[dtype])
    if len(y) == 1 and shared_y is None:
        shared_y = scratch_spectra(job, shape, targets, dtype)
        fft(job, y_tiles, shape, shared_y)

    def transformed(tiles: Tiles, batch: Part, planes: int) -> Vectors:
        spectra = scratch_spectra(job, shape, batch.length * planes, dtype)
        fft(job, tiles.part(batch.times(planes)), shape, spectra)
        return Vectors(spectra, planes, planes)

    # Where copies of the sums are affordable, each thread takes its own samples and never waits for another.
    nanoseconds = len(x) * (channels + targets) * spectral.transform_time(shape)
    shares = min(job.threads_for(nanoseconds), len(x) // (2 * problem.batch))
    size = ceil_div(len(x), shares if 0 < shares * sums.size * sums.itemsize <= _MOST_BYTES else 1)
    is_shared = size < len(x)
    parts = job.scratch((ceil_div(len(x), size) * len(sums), *sums.shape[1:]), sums.dtype) if is_shared else sums
    with job.shared(weights, nanoseconds if is_shared else 0, size) as share:
        part = parts[share._replace(step=len(sums), length=len(sums))]
        with job.each(weights[share], ceil_div(size, ceil_div(size, problem.batch))) as batch:
            x_batch = transformed(x_tiles.part(share.times(channels)), batch, channels)
            y_share = y_tiles.part(share.times(targets))
            y_batch = transformed(y_share, batch, targets) if shared_y is None else Vectors(shared_y, targets, 0)
            begin = (Start(part, 0.0) if is_shared else start)._replace(samples=numbers(size)[batch])
            add(job, part, begin, x_batch, y_batch, weights[share][batch])
    if is_shared:
        add_parts(job, sums, start, parts)
