"""Training samples for correlation filters: their checks, their spectra and their sums."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    Job,
    Operand,
    ceil_div,
    check_values,
    compiled,
    frozen,
    numbers,
    numeric,
    precision,
    transpose_advice,
)
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate, add_parts
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.spectral import (
    LIMITS,
    Shape,
    Spectra,
    Tiles,
    fft,
    frequency_count,
    inverse_fft,
    new_spectra,
    readable,
    scratch_spectra,
    transform_time,
    whole,
)

_BATCH_BYTES = 400 << 10  # of spectra; large planes get more, to spread the cost of a pass over the sums
_LEAST_BATCH = 10
_MOST_BYTES = 256 << 20
_MOST_WEIGHT = 1e30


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
    def batch(self) -> int:
        """How many samples to transform at once."""
        size = 8 * (self.channels + self.targets) * frequency_count(self.shape)
        return max(_BATCH_BYTES // size, min(max(_LEAST_BATCH, self.channels + 1), _MOST_BYTES // size), 1)

    def new_sums(self) -> Spectra:
        planes = triangle_size(self.channels) + self.targets * self.channels
        return new_spectra(self.shape, planes, np.float64)

    def __str__(self) -> str:
        targets = f"a bank of {self.targets} targets" if self.bank else "one target"
        return f"samples of shape {(self.channels, *self.shape)} with {targets}"


class Samples(NamedTuple):
    x: np.ndarray  # (N, K, H, W)
    y: np.ndarray  # (N, R, H, W), or (1, R, H, W) if all samples share their targets
    weights: np.ndarray  # (N,)
    dtype: type  # of their transforms
    y_spectra: Spectra | None = None  # of shared targets, if they are known

    def check_values(self) -> None:
        """Explain why a job refused them."""
        for name, values in (("x", self.x), ("y", self.y)):
            check_values(name, values, LIMITS[self.dtype])


def as_samples(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None, *, single_ok: bool) -> tuple[Problem, Samples]:
    """Check the shapes and the weights. The values of `x` and `y` are checked as they are transformed."""
    x = numeric("x", x, {3: "(K, H, W)", 4: "(N, K, H, W)"} if single_ok else {4: "(N, K, H, W)"})
    if x.ndim == 3:
        y = numeric("y", y, {2: "(H, W)", 3: "(R, H, W)"})
        samples = x[None]
        targets = y[None]
    else:
        y = numeric("y", y, {2: "(H, W)", 3: "(N, H, W)", 4: "(N, R, H, W)"})
        samples = x
        targets = y if y.ndim > 2 else y[None]
    if y.shape[-2:] != x.shape[-2:]:
        advice = transpose_advice("x", x.shape, y.shape[-2:])
        raise ValueError(f"y must have the size of the planes of x, {x.shape[-2:]}, got shape {y.shape}{advice}")
    if y.ndim > 2 and len(targets) != len(samples):
        raise ValueError(
            f"y must have one entry for each of the {len(samples)} samples in x, got shape {y.shape}; to share "
            "targets, pass one (H, W) plane, or np.broadcast_to(y, (N, R, H, W))"
        )
    bank = targets.ndim == 4
    if not bank:
        targets = targets[:, None]
    if targets.strides[0] == 0:
        targets = targets[:1]
    problem = Problem(samples.shape[1], samples.shape[2:], targets.shape[1], bank)
    dtype = precision(x, y)
    weights = _unit_weights(len(samples)) if weights is None else _as_weights(weights, len(samples))
    return problem, Samples(readable(samples, dtype), readable(targets, dtype), weights, dtype)


@lru_cache(16)
def _unit_weights(count: int) -> np.ndarray:
    return frozen(np.ones(count))


def _as_weights(value: ArrayLike, count: int) -> np.ndarray:
    weights = numeric("weights", value, {0: "()", 1: "(N,)"})
    if weights.shape not in ((), (count,)):
        raise ValueError(f"weights must have one entry for each of the {count} samples, got shape {weights.shape}")
    check_values("weights", weights, _MOST_WEIGHT)
    if weights.min() < 0:
        raise ValueError(f"weights must not be negative, got {weights.min()}; give a negative sample a target of 0")
    return np.full(count, weights, np.float64)


def transformed(name: str, planes: np.ndarray, dtype: type) -> Spectra:
    """The spectra of (A, B, H, W) planes, whose values are checked."""
    spectra = new_spectra(planes.shape[2:], planes.shape[0] * planes.shape[1], dtype)
    if not _transform(planes, spectra):
        check_values(name, planes, LIMITS[dtype])
    return spectra


@compiled
def _transform(job: Job, planes: Operand, spectra: Operand) -> None:
    shape = (planes.shape[2], planes.shape[3])
    job.expect(spectra.shape[1] * transform_time(shape))
    fft(job, whole(planes), shape, spectra)


def planes_of(spectra: Spectra, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `transformed`, in an array of `shape`."""
    planes = np.empty(shape, spectra.dtype)
    if not _transform_back(spectra, planes):
        raise ValueError(f"the result overflows {planes.dtype}; rescale the data")
    return planes


@compiled
def _transform_back(job: Job, spectra: Operand, planes: Operand) -> None:
    shape = (planes.shape[-2], planes.shape[-1])
    job.expect(spectra.shape[1] * transform_time(shape))
    inverse_fft(job, spectra, shape, whole(planes))


def sum_samples(problem: Problem, samples: Samples, earlier: Spectra | None = None, decay: float = 1.0) -> Spectra:
    """New sums, as `accumulate` lays them out: those of the samples, plus ``decay * earlier``.

    Products are float64: HOG channels are dependent, and float32 rounding would outweigh a small reg.
    """
    x, y, weights, dtype, y_spectra = samples
    sums = problem.new_sums()
    start = (sums, 0.0) if earlier is None else (earlier, decay)
    if not _sum_products(problem, dtype, sums, *start, x, y, np.sqrt(weights), y_spectra):
        samples.check_values()
    return sums


@compiled
def _sum_products(
    job: Job, problem: Problem, dtype: type, sums: Operand, earlier: Operand, decay: Operand, *samples: Any
) -> None:
    sum_batches(job, accumulate, problem, dtype, sums, Start(earlier, decay), *samples)


def sum_batches(
    job: Job, add: Callable[..., None], problem: Problem, dtype: type, sums: Operand, start: Start,
    x: Operand, y: Operand, weights: Operand, y_spectra: Operand | None = None,
) -> None:  # fmt: skip
    """Transform the samples a batch at a time, and put each in `sums` by `add`, which is like `accumulate`."""
    channels, shape, targets, _ = problem
    job.expect(len(x) * ((channels + targets) * transform_time(shape) + 0.05 * sums.size))
    if len(y) == 1 and y_spectra is None:
        y_spectra = scratch_spectra(job, shape, targets, dtype)
        fft(job, whole(y), shape, y_spectra)

    def add_share(sums: Operand, start: Start, x_tiles: Tiles, y_tiles: Tiles, weights: Operand) -> None:
        with job.each(weights, ceil_div(len(weights), ceil_div(len(weights), problem.batch))) as batch:
            x_batch = scratch_spectra(job, shape, batch.length * channels, dtype)
            fft(job, x_tiles.part(batch.times(channels)), shape, x_batch)
            y_batch = (
                Vectors(y_spectra, targets, 0)
                if y_spectra is not None
                else Vectors(scratch_spectra(job, shape, batch.length * targets, dtype), targets, targets)
            )
            if y_spectra is None:
                fft(job, y_tiles.part(batch.times(targets)), shape, y_batch.spectra)
            start = start._replace(samples=numbers(len(weights))[batch])
            add(job, sums, start, Vectors(x_batch, channels, channels), y_batch, weights[batch])

    # Where copies of the sums are small, each thread takes its own samples and never waits for another.
    shares = job.threads
    if shares == 1 or len(x) < 2 * shares * problem.batch or shares * sums.size * sums.itemsize > _MOST_BYTES:
        add_share(sums, start, whole(x), whole(y), weights)
        return
    share_size = ceil_div(len(x), shares)
    parts = job.scratch((ceil_div(len(x), share_size) * len(sums), *sums.shape[1:]), sums.dtype)
    with job.shared(weights, share_size) as share:
        part = parts[share._replace(step=len(sums), length=len(sums))]
        add_share(
            part,
            Start(part, 0.0),
            whole(x).part(share.times(channels)),
            whole(y).part(share.times(targets)),
            weights[share],
        )
    total, earlier = sums.view((sums.size,)), start.earlier.view((sums.size,))
    with job.shared(total) as items:
        job.call(
            add_parts,
            total[items],
            earlier[items],
            start.decay,
            parts.view((parts.size // sums.size, sums.size))[:, items],
        )
