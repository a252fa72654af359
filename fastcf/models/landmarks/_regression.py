"""Learning one stage: a ridge regression from the patches around a shape to the moves that correct it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress, stream
from fastcf.models.landmarks._stages import STAGES, Patches, Scale, features, patches_at, projected


@dataclass(frozen=True)
class RegressionSettings:
    # Principal components of the patches, in all. They are shared among the points, which get 4 at least.
    local_features: int = 2000  # for the points' own regressions
    joint_features: int = 300  # the leading ones, for the joint regression, whose solve costs their cube
    least_components: int = 4
    projection_rows: int = 512  # the patches that the components are taken from
    power_iterations: int = 4  # the components need only be roughly right, and settle quickly
    least_variance: float = 1e-6  # blank patches must not be scaled up without bound
    # Both are for features of variance 1, and are multiplied by the number of features for each example.
    local_reg: float = 0.15
    joint_reg: float = 1.0
    local_gain: float = 4  # the points' own answers are the best features, so the penalty spares them
    usual_errors: float = 3  # medians; rows that start further off lose weight, or least squares would chase them


REGRESSION = RegressionSettings()


class Starts(NamedTuple):
    """A batch of shapes to be corrected, as `patches_at` takes them."""

    views: list[np.ndarray]
    shapes: np.ndarray


class Rows(NamedTuple):
    """Batches of starts, and the true shape and the fold for each of their rows in turn."""

    starts: list[Starts]
    truth: np.ndarray
    folds: np.ndarray


class Stage(NamedTuple):
    """One stage's part of a `Refinement`."""

    projection: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray


class _Table(NamedTuple):
    """The rows, as the regressions take them."""

    components: np.ndarray  # (N, L, K)
    deformations: np.ndarray  # (N, L) complex
    moves: np.ndarray  # (N, 2L)
    weights: np.ndarray  # (N,)

    def part(self, chosen: np.ndarray) -> "_Table":
        return _Table(*(column[chosen] for column in self))


def learn_stage(
    rows: Rows, n_trials: int, reference: np.ndarray, scale: Scale, n_examples: int
) -> tuple[Stage, np.ndarray]:
    """The stage, and where the first `n_trials` rows move to when their own fold is left out of it."""
    axes, patches = _described(rows, reference, scale)
    moves = patches.moves_to(rows.truth)
    table = _Table(patches.gradients, patches.deformations, moves, _row_weights(moves))

    folds = np.unique(rows.folds).tolist()
    whole, *without_folds = stream(lambda fold: _solve(table.part(rows.folds != fold), n_examples), [None, *folds])

    predicted = np.zeros_like(moves)
    for fold, stage in zip(folds, without_folds, strict=True):
        held_out = np.flatnonzero(rows.folds[:n_trials] == fold)
        x = features(table.components[held_out], table.deformations[held_out], stage.projection)
        predicted[held_out] = x @ stage.weights.T + stage.intercept
    return whole._replace(projection=axes @ whole.projection), patches.moved(predicted)[:n_trials]


def _solve(table: _Table, n_examples: int) -> Stage:
    """A regression for each point alone, then one for all from their answers. Its projection takes components."""
    from fastcf.solvers import RidgeSums  # it imports Numba

    _, n_points, n_components = table.components.shape
    leading = np.eye(n_components, _components_each(REGRESSION.joint_features, n_points), dtype=np.float32)
    local = REGRESSION.local_gain * _local_regressions(table, REGRESSION.local_reg * n_components / n_examples)
    projection = np.concatenate([local, np.tile(leading, (n_points, 1, 1))], axis=2)
    x = features(table.components, table.deformations, projection)
    joint = RidgeSums.of(x, table.moves, table.weights).solve(REGRESSION.joint_reg * x.shape[1] / n_examples)
    return Stage(projection, joint.weights.T, joint.intercept)


def _local_regressions(table: _Table, reg: float) -> np.ndarray:
    """(L, K, 2) ridge weights from each point's patch to its own move, solved as one batch of small systems."""
    n_rows, n_points, n_components = table.components.shape
    weights = (table.weights / table.weights.sum()).astype(np.float32)
    x = table.components - np.tensordot(weights, table.components, 1)
    weighted = (x * weights[:, None, None]).transpose(1, 2, 0)
    y = table.moves.astype(np.float32).reshape(n_rows, n_points, 2)
    covariances = weighted @ x.swapaxes(0, 1) + reg * np.eye(n_components)
    return np.linalg.solve(covariances, weighted @ y.swapaxes(0, 1)).astype(np.float32)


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
    """(L, patch_length, K) axes for (N, L, patch_length) patches, leading ones first, scaled to a mean variance of 1."""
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
