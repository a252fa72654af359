"""Learning one stage: a ridge regression from the patches around a shape to the moves that correct it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress, stream
from fastcf.models.landmarks._stages import Patches, Scale, patches_at


@dataclass(frozen=True)
class RegressionSettings:
    features: int = 1000  # shared among the points; a solve costs their cube
    least_components: int = 4  # of a point's patch, however many points there are
    projection_rows: int = 512  # the patches that the principal components are taken from
    power_iterations: int = 4  # only the span of the components matters, and it settles quickly
    least_variance: float = 1e-6  # blank patches must not be scaled up without bound
    reg: float = 0.15  # for features of variance 1, times the features for each example
    usual_errors: float = 3  # medians; rows that start further off lose weight, or least squares would chase them
    local: float = 0
    local_reg: float = 1
    pca_gain: float = 1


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


def learn_stage(
    rows: Rows, n_trials: int, reference: np.ndarray, scale: Scale, n_examples: int
) -> tuple[Stage, np.ndarray]:
    """The stage, and where the first `n_trials` rows move to when their own fold is left out of it."""
    from fastcf.solvers import RidgeSums  # it imports Numba

    projection, patches, x = _described(rows, reference, scale)
    y = patches.moves_to(rows.truth)
    weights = _row_weights(y)
    reg = REGRESSION.reg * x.shape[1] / n_examples

    in_folds = [rows.folds == fold for fold in np.unique(rows.folds)]
    parts = list(stream(lambda members: RidgeSums.of(x[members], y[members], weights[members]), in_folds))
    total = sum(parts[1:], parts[0])
    whole, *without_folds = stream(lambda part: (total - part if part else total).solve(reg), [None, *parts])

    moves = np.zeros_like(y)
    for members, solution in zip(in_folds, without_folds, strict=True):
        held_out = np.flatnonzero(members[:n_trials])
        moves[held_out] = x[held_out] @ solution.weights + solution.intercept
    return Stage(projection, whole.weights.T, whole.intercept), patches.moved(moves)[:n_trials]


def _described(rows: Rows, reference: np.ndarray, scale: Scale) -> tuple[np.ndarray, Patches, np.ndarray]:
    """The projection, the rows' patches without their bulky gradients, and their features."""

    def describe(batch: int) -> Patches:
        return patches_at(*rows.starts[batch], reference, scale)

    every_batch = range(len(rows.starts))
    sampled = every_batch[:: max(len(rows.truth) // REGRESSION.projection_rows, 1)]
    sample = dict(zip(sampled, stream(describe, sampled), strict=True))
    projection = _principal_components(np.concatenate([patches.gradients for patches in sample.values()]))

    def reduce(batch: int) -> tuple[Patches, np.ndarray]:
        patches = sample.get(batch) or describe(batch)
        return patches._replace(gradients=np.empty(0)), patches.features(projection)

    parts, features = zip(*map_with_progress(reduce, every_batch, "learning the shape"), strict=True)
    return projection, Patches(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(features)


def _principal_components(gradients: np.ndarray) -> np.ndarray:
    """(L, patch_length, P) axes for each point of (N, L, patch_length) patches, scaled to a mean variance of 1."""
    n_rows, n_points, length = gradients.shape
    n_components = min(max(REGRESSION.features // n_points, REGRESSION.least_components), length)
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
