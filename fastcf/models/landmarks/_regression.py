"""Learning one stage: a ridge regression from the patches around a shape to the moves that correct it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress, stream
from fastcf.models.landmarks._stages import STAGES, Patches, Scale, features, patches_at, projected

if TYPE_CHECKING:
    from fastcf.solvers import RidgeSolution


@dataclass(frozen=True)
class RegressionSettings:
    # Principal components of the patches, in all. They are shared among the points.
    local_features: int = 2000  # for the points' own regressions
    joint_features: int = 300  # the leading ones, for the joint regression, whose solve costs their cube
    least_components: int = 4
    projection_rows: int = 512  # roughly how many rows the components are taken from
    power_iterations: int = 4  # the components need only be roughly right, and settle quickly
    least_variance: float = 1e-6  # blank patches must not be scaled up without bound
    # Both are for features of variance 1, and are multiplied by the number of features for each example.
    local_reg: float = 0.15
    joint_reg: float = 1.0
    local_gain: float = 4  # the points' own answers are the best features, so the penalty spares them
    # Moves to filled-in points are replaced by the regression's own answers, which in the limit leaves them out.
    guessed_fraction: float = 0.1  # until the first guesses have this much say in any point
    most_refits: int = 3
    usual_errors: float = 3  # medians; rows that start further off lose weight, or least squares would chase them


REGRESSION = RegressionSettings()


class Starts(NamedTuple):
    """A batch of shapes to be corrected, as `patches_at` takes them."""

    views: list[np.ndarray]
    shapes: np.ndarray


class Rows(NamedTuple):
    """Batches of starts, and the true shape and the fold for each of their rows in turn."""

    starts: list[Starts]
    truth: np.ndarray  # (N, L) complex, filled in where not labelled
    labelled: np.ndarray  # (N, L)
    folds: np.ndarray


class Stage(NamedTuple):
    """One stage's part of a `Refinement`."""

    projection: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray


def learn_stage(
    rows: Rows, n_trials: int, reference: np.ndarray, scale: Scale, n_examples: int
) -> tuple[Stage, np.ndarray]:
    """The stage, and where the first `n_trials` rows move to when their own fold is left out of it.

    Each point first gets a regression of its own, which few examples can teach. Their answers, the patches' leading
    components and the shape are then the features of one regression for all the points.
    """
    axes, patches = _described(rows, reference, scale)
    moves = patches.moves_to(rows.truth)
    weights = _row_weights(moves)
    in_folds = [rows.folds == fold for fold in np.unique(rows.folds)]
    components = patches.gradients - patches.gradients.mean(axis=0)
    point_weights = weights[:, None] * rows.labelled
    local_sums = [local_products(components[members], moves[members], point_weights[members]) for members in in_folds]

    def solve(left_out: int | None) -> tuple[Stage, np.ndarray]:
        used = [fold for fold in range(len(in_folds)) if fold != left_out]
        training = np.any([in_folds[fold] for fold in used], axis=0)
        totals = np.maximum(point_weights[training].sum(axis=0), 1)  # a point may be labelled in one fold only
        projection = _projection(
            np.sum([local_sums[fold] for fold in used], axis=0) / totals[:, None, None], n_examples
        )
        x = features(patches.gradients, patches.deformations, projection)
        reg = REGRESSION.joint_reg * x.shape[1] / n_examples
        joint = _joint_regression(x[training], moves[training], weights[training], rows.labelled[training], reg)
        stage = Stage(axes @ projection, joint.weights.T, joint.intercept)
        return stage, x[:n_trials] @ joint.weights + joint.intercept

    (stage, _), *without_folds = stream(solve, [None, *range(len(in_folds))])
    held_out_moves = np.zeros_like(moves)
    for members, (_, predicted) in zip(in_folds, without_folds, strict=True):
        trials = np.flatnonzero(members[:n_trials])
        held_out_moves[trials] = predicted[trials]
    return stage, patches.moved(held_out_moves)[:n_trials]


def _joint_regression(
    x: np.ndarray, moves: np.ndarray, weights: np.ndarray, labelled: np.ndarray, reg: float
) -> "RidgeSolution":
    from fastcf.solvers import RidgeSums  # it imports Numba

    solution = RidgeSums.of(x, moves, weights).solve(reg)
    most_missing = 1 - labelled.mean(axis=0).min()
    for refits in range(REGRESSION.most_refits):
        if most_missing ** (refits + 1) <= REGRESSION.guessed_fraction:
            break
        targets = np.where(labelled.repeat(2, axis=1), moves, x @ solution.weights + solution.intercept)
        solution = RidgeSums.of(x, targets, weights).solve(reg)
    return solution


def local_products(components: np.ndarray, moves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(L, K, K + 2) weighted sums of each point's centred (N, L, K) components times themselves and its move.

    `weights` is (N, L). They are one batch because a `RidgeSums` for each point and fold would be slow.
    """
    x_and_y = np.concatenate([components, moves.reshape(len(moves), -1, 2)], axis=2, dtype=np.float32)
    weighted = components * weights.astype(np.float32)[:, :, None]
    return np.asarray(weighted.transpose(1, 2, 0) @ x_and_y.swapaxes(0, 1), np.float64)


def local_regressions(moments: np.ndarray, reg: float) -> np.ndarray:
    """(L, K, 2) ridge weights, from `local_products` over the total weight."""
    covariances, rhs = np.split(moments, [-2], axis=2)
    return np.linalg.solve(covariances + reg * np.eye(moments.shape[1]), rhs)


def _projection(moments: np.ndarray, n_examples: int) -> np.ndarray:
    """(L, K, P): from each point's components to its own answer and its leading components."""
    n_points, n_components, _ = moments.shape
    local = local_regressions(moments, REGRESSION.local_reg * n_components / n_examples)
    leading = np.eye(n_components, _components_each(REGRESSION.joint_features, n_points))
    return np.concatenate([REGRESSION.local_gain * local, np.tile(leading, (n_points, 1, 1))], axis=2, dtype=np.float32)


def _described(rows: Rows, reference: np.ndarray, scale: Scale) -> tuple[np.ndarray, Patches]:
    """The principal axes of each point's patches, and the rows' patches with their gradients along those axes."""

    def describe(batch: int) -> Patches:
        return patches_at(*rows.starts[batch], reference, scale)

    every_batch = range(len(rows.starts))
    sampled = every_batch[:: max(len(rows.truth) // REGRESSION.projection_rows, 1)]
    sample = dict(zip(sampled, stream(describe, sampled), strict=True))
    axes = _principal_axes(np.concatenate([patches.gradients for patches in sample.values()]))

    def reduce(batch: int) -> Patches:
        patches = sample.get(batch) or describe(batch)
        return patches._replace(gradients=projected(patches.gradients, axes))

    parts = map_with_progress(reduce, every_batch, "learning the shape")
    return axes, Patches(*map(np.concatenate, zip(*parts, strict=True)))


def _components_each(total: int, n_points: int) -> int:
    return min(max(total // n_points, REGRESSION.least_components), STAGES.patch_length)


def _principal_axes(gradients: np.ndarray) -> np.ndarray:
    """(L, patch_length, K) axes for (N, L, patch_length) patches, leading first, scaled to a mean variance of 1."""
    n_rows, n_points, length = gradients.shape
    n_components = _components_each(REGRESSION.local_features, n_points)
    centred = (gradients - gradients.mean(axis=0)).swapaxes(0, 1)
    covariances = centred.swapaxes(1, 2) @ centred / n_rows
    axes = np.random.default_rng(0).standard_normal((length, n_components), np.float32)
    for _ in range(REGRESSION.power_iterations):
        axes, _ = np.linalg.qr(covariances @ axes)
    variance = float(np.sum(axes * (covariances @ axes))) / (n_points * n_components)
    return np.asarray(axes / np.float32(max(variance, REGRESSION.least_variance) ** 0.5))


def _row_weights(moves: np.ndarray) -> np.ndarray:
    sizes = np.abs(moves).mean(axis=1)
    usual = REGRESSION.usual_errors * np.median(sizes)
    return np.asarray((usual / np.maximum(sizes, usual)) ** 2)
