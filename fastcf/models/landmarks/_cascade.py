"""Learning a `Refinement`. Every step is judged, and the next one taught, by errors on held-out folds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import batches, map_with_progress, single_threaded_blas, stream
from fastcf.correlation import FilterBank
from fastcf.models.landmarks._filters import Options, Responses
from fastcf.models.landmarks._refinement import Refinement
from fastcf.models.landmarks._regression import Rows, Starts, learn_stage
from fastcf.models.landmarks._shape import (
    ShapeModel,
    coordinates,
    filled,
    into_boxes,
    out_of_boxes,
    poses,
    reference_shape,
)
from fastcf.models.landmarks._stages import STAGES, Scale
from fastcf.models.landmarks._views import Example


@dataclass(frozen=True)
class CascadeSettings:
    folds: int = 4  # and so the fewest examples; each costs a solve for the filters and one for each stage
    batch: int = 16  # examples; enough to spread the cost of a pass over the filters' sums
    # A trial runs the whole localiser on a held-out example.
    trials: int = 340
    trials_per_example: int = 8
    # Further rows start from an example's labels plus the error of some trial, which needs no filters.
    rows: int = 2100
    rows_per_example: int = 60
    rows_per_frame: int = 4  # resampling a frame costs far more than reading patches from it
    # Half the trials have their boxes moved, as a detector would. These are standard deviations, in box sides.
    box_shift: float = 0.06
    box_scale: float = 0.1
    box_aspect: float = 0.05
    # Noise added to the borrowed errors, in pixels of the stage's frame.
    pose_noise: float = 0.5
    point_noise: float = 1.0
    gross_error: float = 0.1  # box sides; beyond this a point is simply lost, and being nearer is no gain


CASCADE = CascadeSettings()


class _Examples(NamedTuple):
    views: list[np.ndarray]
    boxes: np.ndarray
    labels: np.ndarray  # (N, L) complex, NaN where missing
    shapes: np.ndarray  # the same, filled in
    folds: np.ndarray


def learn_refinement(examples: list[Example], options: Options) -> tuple[Refinement | None, list[float]]:
    """The stages that pay, if any, and the held-out errors of the filters and of every stage."""
    if len(examples) < CASCADE.folds or np.isnan([example.shape for example in examples]).all(axis=0).any():
        return None, []
    with single_threaded_blas():
        return _learn(_gathered(examples), options, np.random.default_rng(options.seed))


def _learn(examples: _Examples, options: Options, rng: np.random.Generator) -> tuple[Refinement | None, list[float]]:
    trials, boxes = _trials(examples, rng)
    truth = examples.shapes[trials]
    peaks = _held_out_peaks(examples, trials, boxes, options)
    errors = [_mean_error(examples, trials, peaks)]

    model = ShapeModel.of(into_boxes(truth, boxes))
    spreads = np.median(np.abs(into_boxes(peaks, boxes) - into_boxes(truth, boxes)), axis=0)
    estimates = out_of_boxes(model.robust_fit(into_boxes(peaks, boxes), spreads), boxes)

    reference = reference_shape(examples.shapes)
    stages = []
    for scale in STAGES.scales:
        rows = _rows(examples, trials, estimates, reference, scale, rng)
        stage, estimates = learn_stage(rows, len(trials), reference, scale, len(examples.views))
        stages.append(stage)
        errors.append(_mean_error(examples, trials, estimates))

    n_kept = int(np.argmin(errors))
    if not n_kept:
        return None, errors
    stacked = [np.array(part, np.float32) for part in zip(*stages[:n_kept], strict=True)]
    return Refinement(model.mean, model.modes, spreads, reference, *stacked), errors


def _gathered(examples: list[Example]) -> _Examples:
    boxes = np.array([example.box for example in examples])
    labels = np.array([example.shape for example in examples])
    shapes = out_of_boxes(filled(into_boxes(labels, boxes)), boxes)
    # Runs, not a shuffle, so that copies of one image that lie together stay together.
    folds = np.arange(len(examples)) * CASCADE.folds // len(examples)
    return _Examples([example.pixels for example in examples], boxes, labels, shapes, folds)


def _trials(examples: _Examples, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's example, and its box."""
    n_examples = len(examples.views)
    count = min(CASCADE.trials, CASCADE.trials_per_example * n_examples)
    trials = np.arange(count) * n_examples // count
    top_left, bottom_right = np.split(examples.boxes[trials], 2, axis=1)
    sides = bottom_right - top_left
    is_moved = np.arange(count)[:, None] % 2
    centres = top_left + sides * (0.5 + is_moved * rng.normal(0, CASCADE.box_shift, (count, 2)))
    growth = rng.normal(0, CASCADE.box_scale, (count, 1)) + rng.normal(0, CASCADE.box_aspect, (count, 2))
    half_sides = sides * np.exp(is_moved * growth) / 2
    return trials, np.hstack([centres - half_sides, centres + half_sides])


def _held_out_peaks(examples: _Examples, trials: np.ndarray, boxes: np.ndarray, options: Options) -> np.ndarray:
    """The peaks of each trial, from filters that never saw its fold."""
    from fastcf.solvers import SpectralStats  # it imports Numba

    offsets = coordinates(into_boxes(examples.labels, examples.boxes)).reshape(len(examples.views), -1, 2)
    images = [view[:, :, None] for view in examples.views]

    def samples(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        channels = [options.channels(images[index], examples.boxes[index]) for index in batch]
        return np.array(channels), options.targets(offsets[batch])

    def fold_stats(fold: int) -> SpectralStats:
        members = np.flatnonzero(examples.folds == fold)
        stats = SpectralStats()
        for batch in batches(len(members), CASCADE.batch):
            stats.update(*samples(members[batch]))
        return stats

    parts = list(stream(fold_stats, range(CASCADE.folds)))
    total = sum(parts[1:], parts[0])

    def fold_peaks(fold: int) -> list[np.ndarray]:
        others = total - parts[fold]
        bank = FilterBank(others.solve(options.reg * others.count))
        held_out = examples.folds[trials] == fold
        return [
            Responses.of(bank, options.method, images[index], box, options.span).peaks()[0]
            for index, box in zip(trials[held_out], boxes[held_out], strict=True)
        ]

    return np.concatenate(list(map_with_progress(fold_peaks, range(CASCADE.folds), "validating")))


def _rows(
    examples: _Examples,
    trials: np.ndarray,
    estimates: np.ndarray,
    reference: np.ndarray,
    scale: Scale,
    rng: np.random.Generator,
) -> Rows:
    """The trials, then examples with errors borrowed from them.

    An example's own error tells the regression which example it is; a borrowed one must be read from the image.
    """
    n_examples, n_points = examples.shapes.shape
    n_rows = min(CASCADE.rows, CASCADE.rows_per_example * n_examples) - len(trials)
    borrowers = np.resize(rng.permutation(n_examples), n_rows // CASCADE.rows_per_frame)
    layout = (len(borrowers), CASCADE.rows_per_frame)
    _, factors = poses(examples.shapes, reference)
    errors = (estimates - examples.shapes[trials]) / factors[trials]
    borrowed = errors[rng.integers(len(trials), size=layout)] * rng.choice([-1, 1], (*layout, 1))

    def noise(deviation: float, width: int) -> np.ndarray:
        return rng.normal(0, deviation / scale.radius, (*layout, 2 * width)).view(np.complex128)

    borrowed += noise(CASCADE.pose_noise, 1) + noise(CASCADE.pose_noise, 1) * reference
    borrowed += noise(CASCADE.point_noise, n_points)
    # Rows that share a frame must be equally wrong in size and angle.
    _, pose_errors = poses(borrowed, reference)
    borrowed += (pose_errors[:, :1] - pose_errors) * reference
    starts = examples.shapes[borrowers, None] + borrowed * factors[borrowers, None]

    indices = np.concatenate([trials, borrowers.repeat(CASCADE.rows_per_frame)])
    work = _batched(examples, trials, estimates[:, None]) + _batched(examples, borrowers, starts)
    return Rows(work, examples.shapes[indices], ~np.isnan(examples.labels[indices]), examples.folds[indices])


def _batched(examples: _Examples, indices: np.ndarray, starts: np.ndarray) -> list[Starts]:
    return [
        Starts([examples.views[index] for index in indices[batch]], starts[batch])
        for batch in batches(len(indices), CASCADE.batch)
    ]


def _mean_error(examples: _Examples, trials: np.ndarray, estimates: np.ndarray) -> float:
    """Over the labelled points, in box sides."""
    boxes = examples.boxes[trials]
    distances = np.abs(into_boxes(estimates, boxes) - into_boxes(examples.labels[trials], boxes))
    return float(np.nanmean(np.minimum(distances, CASCADE.gross_error)))
