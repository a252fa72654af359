"""The second stage of detection: kernel ridge regression scores each proposal for every class, and moves it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fastcf._runtime import cached_property, run_each
from fastcf.geometry import nms
from fastcf.models.detector._calibration import Calibration
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._descriptor import Embedding, has_colour
from fastcf.models.detector._matrix import Matrix
from fastcf.models.detector._poses import OFFSETS, moved


@dataclass(frozen=True)
class RefinerSettings:
    """Saved detectors rely on these, so a change needs a new format version."""

    least_margin: float = 1.0  # weaker peaks of the scan are never proposed
    fewest_proposals: int = 40  # an image's best are examined, however weak
    proposal_iou: float = 0.55  # proposals that overlap more would be moved to the same place
    peaks_per_proposal: int = 4  # enough to fill the proposals after that thinning
    # These put the regression's 0 to 1 and the scan's scores on one scale, before a head blends them.
    fit_gain: float = 12.0
    margin_gain: float = 1.5
    other_class_drop: float = 3.0  # the scan's score counts this much less for classes whose templates did not give it
    promising: float = 0.12  # a window whose regression reaches this is moved, and looked at again
    most_offset: float = 0.7  # the regression has seen no larger ones
    size_slack: float = 1.3  # how far past the sizes scanned a box may end up
    batch: int = 96  # windows; their channels stay in cache
    window_nanoseconds: float = 25_000


REFINER = RefinerSettings()


class GaussianKernel:
    """``exp(-|vector - centre|**2 / 2)`` for each of some float32 centres, which may use only a vector's start."""

    def __init__(self, centres: np.ndarray) -> None:
        self._length = centres.shape[1]
        # The exponent is one product: (v, |v|**2, 1) . (c, -1/2, -|c|**2 / 2).
        halves = np.full(len(centres), -0.5, np.float32)
        self._exponents = Matrix(np.vstack([centres.T, halves, halves * _squared_lengths(centres)]))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        rows = np.ones((len(vectors), self._length + 2), np.float32)
        rows[:, :-2] = vectors[:, : self._length]
        rows[:, -2] = _squared_lengths(rows[:, :-2])
        exponents = self._exponents.times(rows)
        return np.exp(exponents, out=exponents)


def _squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", vectors, vectors)


@dataclass(frozen=True, eq=False)
class Head:
    """A kernel regression from a window's vector to its fit to each class, from 0 to 1, and its OFFSETS."""

    centres: np.ndarray  # float32 (m, length)
    weights: np.ndarray  # float32 (m, classes + OFFSETS)
    intercept: np.ndarray  # float32
    margin_share: float = 0.0  # of a raw score, which comes from the scan; it saw the window in another way
    calibration: Calibration | None = None  # None for the grey head, which has the detector's

    @cached_property
    def _maps(self) -> tuple[GaussianKernel, Matrix]:
        return GaussianKernel(self.centres), Matrix(self.weights)

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        kernel, weights = self._maps
        return weights.times(kernel(vectors)) + self.intercept


@dataclass(frozen=True, eq=False)
class Refiner:
    """The second stage. `colour_head` is there only if colour helped; grey images always get `grey_head`."""

    embedding: Embedding
    grey_head: Head
    colour_head: Head | None
    proposal_score: float  # every peak of the scan from this score up is examined

    def head_for(self, pixels: np.ndarray) -> Head:
        return self.colour_head if self.colour_head and has_colour(pixels) else self.grey_head


def propose(peaks: Candidates, least_score: float, fewest: int) -> Candidates:
    """Thin a scan's peaks, whatever their classes; keep those from `least_score` up, and at least `fewest`."""
    peaks = peaks[: max(np.count_nonzero(peaks.scores >= least_score), REFINER.peaks_per_proposal * fewest)]
    peaks = peaks[nms(peaks.upright, peaks.scores, REFINER.proposal_iou)]
    return peaks[: max(np.count_nonzero(peaks.scores >= least_score), fewest)]


def in_batches(function: Callable[[slice], np.ndarray], count: int) -> np.ndarray:
    """Join the results for a few windows at a time, which threads share."""
    parts = [slice(start, start + REFINER.batch) for start in range(0, max(count, 1), REFINER.batch)]
    return np.concatenate(run_each(function, parts, REFINER.window_nanoseconds * count))


def regress(pixels: np.ndarray, windows: Candidates, embedding: Embedding, head: Head) -> np.ndarray:
    """The head's (n, classes + OFFSETS) outputs for these windows."""
    return in_batches(
        lambda part: head.predict(embedding.of_windows(pixels, windows.boxes[part], windows.angles[part])), len(windows)
    )


def follow(
    proposals: Candidates, look: Callable[[Candidates], np.ndarray], n_outputs: int
) -> tuple[Candidates, np.ndarray]:
    """Move the promising proposals towards their objects. Return the windows last looked at, and what was seen.

    `look` gives a row for each window, which ends in a head's `n_outputs` outputs.
    """
    seen = look(proposals)
    promising = is_promising(seen[:, -n_outputs:])
    again = _moved(proposals[promising], seen[promising])
    return Candidates.joined([again, proposals[~promising]]), np.concatenate([look(again), seen[~promising]])


def is_promising(outputs: np.ndarray) -> np.ndarray:
    return outputs[:, :-OFFSETS].max(axis=1) >= REFINER.promising


def class_scores(windows: Candidates, outputs: np.ndarray, margin_share: float) -> np.ndarray:
    """The (n, classes) raw scores of windows from the scan that have these outputs."""
    fits = outputs[:, :-OFFSETS]
    is_other_class = windows.classes[:, None] != np.arange(fits.shape[1])
    margins = windows.scores[:, None] - REFINER.other_class_drop * is_other_class
    return (1 - margin_share) * REFINER.fit_gain * fits + margin_share * REFINER.margin_gain * margins


def rescored(windows: Candidates, outputs: np.ndarray, margin_share: float) -> Candidates:
    """Each window, moved once more, as a candidate for its best class and for any other that is promising."""
    fits = outputs[:, :-OFFSETS]
    scores = class_scores(windows, outputs, margin_share)
    rows, classes = np.nonzero((fits >= REFINER.promising) | (scores == scores.max(axis=1, keepdims=True)))
    scores = scores[rows, classes]
    return replace(_moved(windows, outputs)[rows], classes=classes, scores=scores, evidence=scores)


def _moved(windows: Candidates, outputs: np.ndarray) -> Candidates:
    offsets = np.clip(outputs[:, -OFFSETS:], -REFINER.most_offset, REFINER.most_offset).astype(np.float64)
    boxes, angles = moved(windows.boxes, windows.angles, offsets)
    return replace(windows, boxes=boxes, angles=angles)
