"""Training samples for correlation filters: their checks, their spectra and their sums."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    Shape,
    Spectra,
    check_values,
    fft,
    finite_result,
    frequency_count,
    inverse_fft,
    new_spectra,
    numeric,
    precision,
    run_ranges,
    threads_for,
    transpose_advice,
)
from fastcf.solvers._kernels.accumulate import Vectors, accumulate
from fastcf.solvers._kernels.blocks import triangle_size

_BATCH_BYTES = 1 << 20  # of spectra; large planes get more, to spread the cost of a pass over the sums
_LEAST_BATCH = 10
_MOST_BYTES = 256 << 20
LIMITS: dict[type, float] = {
    np.float32: 1e30,
    np.float64: 1e100,
}  # of sample values, so that transforms and sums stay finite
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
        return max(_BATCH_BYTES // size, min(max(_LEAST_BATCH, self.channels), _MOST_BYTES // size), 1)

    def new_sums(self) -> Spectra:
        planes = triangle_size(self.channels) + self.targets * self.channels
        return new_spectra(self.shape, planes, np.float64)

    def filters(self, spectra: Spectra) -> np.ndarray:
        """The filters that have these R * K spectra."""
        planes = inverse_fft(spectra, self.shape, np.empty((spectra.shape[1], *self.shape), spectra.dtype))
        return finite_result(planes).reshape(self.filter_shape)

    def __str__(self) -> str:
        targets = f"a bank of {self.targets} targets" if self.bank else "one target"
        return f"samples of shape {(self.channels, *self.shape)} with {targets}"


class Samples(NamedTuple):
    x: np.ndarray  # (N, K, H, W)
    y: np.ndarray  # (N, R, H, W), or (1, R, H, W) if all samples share their targets
    weights: np.ndarray  # (N,)
    y_spectra: Spectra | None = None  # of shared targets, if they are known

    @property
    def dtype(self) -> type:
        return precision(self.x, self.y)

    def part(self, start: int, stop: int) -> "Samples":
        if start == 0 and stop >= len(self.x):
            return self
        y = self.y if len(self.y) == 1 else self.y[start:stop]
        return Samples(self.x[start:stop], y, self.weights[start:stop], self.y_spectra)

    def without_zero_weights(self) -> "Samples":
        kept = self.weights > 0
        return Samples(self.x[kept], self.y if len(self.y) == 1 else self.y[kept], self.weights[kept])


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
    return problem, Samples(samples, targets, _as_weights(weights, len(samples)))


def _as_weights(value: ArrayLike | None, count: int) -> np.ndarray:
    if value is None:
        return np.array([1.0] * count)
    weights = numeric("weights", value, {0: "()", 1: "(N,)"})
    if weights.shape not in ((), (count,)):
        raise ValueError(f"weights must have one entry for each of the {count} samples, got shape {weights.shape}")
    check_values("weights", weights, _MOST_WEIGHT)
    if weights.min() < 0:
        raise ValueError(f"weights must not be negative, got {weights.min()}; give a negative sample a target of 0")
    return np.full(count, weights, np.float64)


def transform_checked(name: str, values: np.ndarray, out: Spectra) -> None:
    """Transform (..., H, W) planes into `out`, and refuse values that are too large or not finite."""
    shape = (values.shape[-2], values.shape[-1])
    limit = LIMITS[out.dtype.type]
    if not fft(values.reshape(-1, *shape), shape, out) <= limit:
        check_values(name, values, limit)


def transformed(name: str, values: np.ndarray, dtype: type) -> Spectra:
    """The spectra of (..., H, W) planes, checked as by `transform_checked`."""
    rows, columns = values.shape[-2:]
    spectra = new_spectra((rows, columns), values.size // (rows * columns), dtype)
    transform_checked(name, values, spectra)
    return spectra


def transformed_batches(problem: Problem, samples: Samples) -> Iterator[tuple[Vectors, Vectors, np.ndarray]]:
    """Yield the spectra of each batch's x and y, in reused buffers, and its weights."""
    channels, shape, targets, _ = problem
    count = len(samples.x)
    batch = min(problem.batch, count) if count > 1 else 1
    dtype = samples.dtype
    shared = len(samples.y) == 1
    # An odd number of planes keeps one plane's blocks from falling into a single cache set.
    x = new_spectra(shape, batch * channels | 1, dtype)
    y = samples.y_spectra
    if y is None:
        y = transformed("y", samples.y, dtype) if shared else new_spectra(shape, batch * targets | 1, dtype)
    for first in range(0, count, batch):
        part = samples.part(first, first + batch)
        transform_checked("x", part.x, x)
        if not shared:
            transform_checked("y", part.y, y)
        yield Vectors(x, channels, channels), Vectors(y, targets, 0 if shared else targets), part.weights


def sum_samples(
    problem: Problem,
    samples: Samples,
    earlier: Spectra | None = None,
    decay: float = 1.0,
    float32_from: int | None = None,
) -> Spectra:
    """New sums, as `accumulate` lays them out: those of the samples, plus ``decay * earlier``.

    Products are float64 unless told otherwise: HOG channels are dependent, and float32 rounding would outweigh a
    small reg.
    """

    def sum_part(start: int, stop: int) -> Spectra:
        sums = problem.new_sums()
        before = (earlier, decay) if start == 0 else (None, 1.0)
        for x, y, weights in transformed_batches(problem, samples.part(start, stop)):
            accumulate(sums, x, y, weights, *before, float32_from)
            before = (sums, 1.0)
        return sums

    threads = threads_for(samples.x.size)
    if threads == 1:
        return sum_part(0, len(samples.x))
    # Where copies of the sums are small, each thread takes its own samples and never waits for another.
    sums_bytes = 8 * problem.channels**2 * frequency_count(problem.shape)
    by_samples = len(samples.x) >= threads * problem.batch and threads * sums_bytes <= _MOST_BYTES
    total, *others = run_ranges(sum_part, len(samples.x), samples.x.size if by_samples else 0)
    for part in others:
        total += part
    return total
