"""Training samples for correlation filters: their checks, their spectra and their sums."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf import spectral
from fastcf._runtime import ceil_div, check_values, frozen, numeric, precision, transpose_advice
from fastcf._runtime.jobs import Data, Job, Operand, Part, compiled, numbers
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate, add_parts
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.spectral import Blocks, Shape, Spectra, Tiles, as_planes, fft, readable, samples_of, scratch_spectra

_BATCH_BYTES = 400 << 10  # of spectra; large planes get more, to spread the cost of a pass over the sums
_LEAST_BATCH = 10
_MOST_BYTES = 256 << 20
MOST_WEIGHT = 1e30
STACK_LAYOUTS = {4: "(N, K, H, W)"}
SAMPLE_LAYOUTS = {3: "(K, H, W)"} | STACK_LAYOUTS
_TARGET_LAYOUTS = {3: {2: "(H, W)", 3: "(R, H, W)"}, 4: {2: "(H, W)", 3: "(N, H, W)", 4: "(N, R, H, W)"}}

PlanesLike = ArrayLike | Spectra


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

    def new_sums(self) -> Blocks:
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

    def check_values(self) -> None:
        spectral.check_planes(self.dtype, x=self.x, y=self.y)


def as_samples(
    x: Any, y: Any, weights: ArrayLike | None, layouts: dict[int, str] = SAMPLE_LAYOUTS
) -> tuple[Problem, Samples]:
    """Check the shapes and the weights. The values of `x` and `y` are checked as they are transformed."""
    x = as_planes("x", x, layouts)
    y = as_planes("y", y, _TARGET_LAYOUTS[x.ndim])
    problem, x_axes, y_axes, ones = _problem(x.shape, y.shape)
    dtype = precision(x, y)
    x, y = readable(x.reshape(x_axes), dtype), y.reshape(y_axes)
    if y_axes[0] > 1 and isinstance(y, np.ndarray) and y.strides[0] == 0:
        y = y[:1]
    weights = ones if weights is None else as_weights(weights, x_axes[:1])
    return problem, Samples(x, readable(y, dtype), weights, dtype)


@lru_cache(64)
def _problem(x: tuple[int, ...], y: tuple[int, ...]) -> tuple[Problem, tuple, tuple, np.ndarray]:
    """From the arrays' shapes: the problem, the shapes of x and y with four axes, and the default weights."""
    count = x[0] if len(x) == 4 else 1
    has_samples = len(x) == 4 and len(y) > 2
    check_target_size(x, y)
    if has_samples and y[0] != count:
        raise ValueError(
            f"y must have one entry for each of the {count} samples in x, got shape {y}; to share "
            "targets, pass one (H, W) plane, or np.broadcast_to(y, (N, R, H, W))"
        )
    bank = len(y) == len(x)
    problem = Problem(x[-3], (x[-2], x[-1]), y[-3] if bank else 1, bank)
    return problem, (count, *x[-3:]), (count if has_samples else 1, problem.targets, *y[-2:]), frozen(np.ones(count))


def check_target_size(x: tuple[int, ...], y: tuple[int, ...]) -> None:
    if y[-2:] != x[-2:]:
        advice = transpose_advice("x", x, y[-2:])
        raise ValueError(f"y must have the size of the planes of x, {x[-2:]}, got shape {y}{advice}")


def as_weights(value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    weights = numeric("weights", value, {0: "()", 1: "(N,)", len(shape): "(B, N)" if shape[1:] else "(N,)"})
    if weights.shape != shape[len(shape) - weights.ndim :]:
        raise ValueError(f"weights must have one entry for each sample, {shape}, got shape {weights.shape}")
    check_values("weights", weights, MOST_WEIGHT)
    if weights.min() < 0:
        raise ValueError(f"weights must not be negative, got {weights.min()}; give a negative sample a target of 0")
    return np.full(shape, weights, np.float64)


def sum_samples(problem: Problem, samples: Samples, earlier: Blocks | None = None, decay: float = 1.0) -> Blocks:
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
    x, y, weights, dtype = samples
    count = len(weights)
    x_tiles, y_tiles = samples_of(x, dtype), samples_of(y, dtype)
    shared_y = spectral.known_spectra(job, y, dtype) if y.shape[0] == 1 else None

    def transformed(tiles: Tiles, batch: Part, planes: int) -> Vectors:
        spectra = scratch_spectra(job, shape, batch.length * planes, dtype)
        fft(job, tiles.part(batch.times(planes)), shape, spectra)
        return Vectors(spectra, planes, planes)

    # Where copies of the sums are affordable, each thread takes its own samples and never waits for another.
    nanoseconds = count * (channels + targets) * spectral.transform_time(shape)
    shares = min(job.threads_for(nanoseconds), count // (2 * problem.batch))
    size = ceil_div(count, shares if 0 < shares * sums.size * sums.itemsize <= _MOST_BYTES else 1)
    is_shared = size < count
    parts = job.scratch((ceil_div(count, size) * len(sums), *sums.shape[1:]), sums.dtype) if is_shared else sums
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
