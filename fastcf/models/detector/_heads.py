"""Fitting the second stage's kernel regression. One set of sums a fold serves the whole and every held-out fit."""

from dataclasses import dataclass

import numpy as np

from fastcf._runtime import run_each
from fastcf.models.detector._lessons import Lessons
from fastcf.models.detector._poses import OFFSETS
from fastcf.models.detector._refiner import GaussianKernel, Head
from fastcf.solvers import RidgeSums


@dataclass(frozen=True)
class HeadSettings:
    centres: int = 1500  # more gain little, and the fit's time grows with their square
    trial_centres: int = 400  # for the heads that only choose flips and colour, and move the first boxes
    lessons_per_centre: int = 3  # at least
    object_share: float = 0.6  # of the centres lie on objects
    object_fit: float = 0.4
    score_reg: float = 1e-5
    offset_reg: float = 3e-5
    solve_nanoseconds: float = 1e7


HEADS = HeadSettings()


class HeadFitter:
    """The sums from which heads are solved."""

    def __init__(
        self, vectors: np.ndarray, lessons: Lessons, n_classes: int, most_centres: int, rng: np.random.Generator
    ) -> None:
        chosen = _choose_centres(lessons, most_centres, rng)
        self._centres = vectors[chosen]
        self._centre_folds = lessons.folds[chosen]
        kernel = GaussianKernel(self._centres)
        targets = lessons.targets(n_classes)

        def sums_of(key: tuple[int, bool]) -> RidgeSums:
            fold, near = key
            rows = (lessons.folds == fold) & ((lessons.classes >= 0) == near)
            return RidgeSums.of(kernel(vectors[rows]), targets[rows])

        # Offsets are learned only near objects, so those windows have sums of their own.
        keys = sorted(set(zip(lessons.folds.tolist(), (lessons.classes >= 0).tolist(), strict=True)))
        self._sums = dict(zip(keys, run_each(sums_of, keys, HEADS.solve_nanoseconds * len(keys)), strict=True))

    def heads(self, folds: list[int | None]) -> list[Head]:
        """For each fold, a head that has seen none of it. None leaves out nothing."""
        return run_each(self._solve, folds, HEADS.solve_nanoseconds * len(folds))

    def _solve(self, held_out: int | None) -> Head:
        if not any(near and fold != held_out for fold, near in self._sums):
            held_out = None  # there is only one object
        kept = np.flatnonzero(self._centre_folds != held_out)
        kept = kept if len(kept) else np.arange(len(self._centres))
        parts = {key: _of_features(sums, kept) for key, sums in self._sums.items() if key[0] != held_out}
        near_sums = _total([sums for (_, near), sums in parts.items() if near])
        all_sums = _total([near_sums, *(sums for (_, near), sums in parts.items() if not near)])
        fits = all_sums.solve(HEADS.score_reg, slice(-OFFSETS))
        offsets = near_sums.solve(HEADS.offset_reg, slice(-OFFSETS, None))
        weights = np.hstack([fits.weights, offsets.weights], dtype=np.float32)
        return Head(self._centres[kept], weights, np.hstack([fits.intercept, offsets.intercept], dtype=np.float32))


def _total(parts: list[RidgeSums]) -> RidgeSums:
    return sum(parts[1:], parts[0])


def _of_features(sums: RidgeSums, kept: np.ndarray) -> RidgeSums:
    if len(kept) == len(sums.x):
        return sums
    return RidgeSums(sums.count, sums.x[kept], sums.y, sums.xx[kept].take(kept, axis=1), sums.xy[kept])


def _choose_centres(lessons: Lessons, most: int, rng: np.random.Generator) -> np.ndarray:
    count = max(min(most, len(lessons) // HEADS.lessons_per_centre), 1)
    order = rng.permutation(len(lessons))
    on_objects = lessons.fits[order] >= HEADS.object_fit
    first = order[on_objects][: round(HEADS.object_share * count)]
    return np.sort(np.concatenate([first, order[~on_objects][: count - len(first)]]))


def held_out_outputs(heads: list[Head], vectors: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each window's outputs under the head of its fold."""
    outputs = np.empty((len(vectors), len(heads[0].intercept)), np.float32)

    def fill(fold: int) -> None:
        outputs[folds == fold] = heads[fold].predict(vectors[folds == fold])

    run_each(fill, list(range(len(heads))), HEADS.solve_nanoseconds)
    return outputs
