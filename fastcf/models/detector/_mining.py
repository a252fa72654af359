"""Scanning training photos for the windows that a template gets most wrong."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress
from fastcf.features import Extractor, TransientPyramid
from fastcf.models.detector._examples import Photo
from fastcf.models.detector._scanning import Scanner

_NEGATIVES = 800  # kept from one round
_OVERLAP = 0.35  # with an object, below which a window is a negative
_LEAST_SCORE = 1.0
# Work is counted in cells of the finest level.
_ROUND_CELLS, _PHOTO_CELLS, _PHOTO_OVERHEAD = 700_000, 100_000, 1_500


class Round(NamedTuple):
    """What one scan found."""

    negatives: np.ndarray  # windows
    photos: np.ndarray  # the photo of each
    false_scores: np.ndarray  # of the false detections
    coverage: float  # the share of all the photos' area that was scanned


class _Job(NamedTuple):
    photo: int
    top: int
    left: int
    rows: int
    columns: int


class Miner:
    """Scans a bounded sample of the photos, down to boxes of `smallest` pixels with cells of `cell` pixels."""

    def __init__(
        self, photos: list[Photo], extractor: Extractor, smallest: float, cell: float, rng: np.random.Generator
    ) -> None:
        self._photos, self._extractor, self._smallest, self._cell, self._rng = (photos, extractor, smallest, cell, rng)

    def scan(
        self, candidates: list[int], scanner_for: Callable[[int], Scanner], *, keep: bool, effort: float = 1
    ) -> Round:
        """Scan some of the `candidates`, each with its own scanner. With `keep`, collect hard negatives."""
        jobs = self._jobs(candidates, effort * _ROUND_CELLS)
        quota = keep * max(30, 3 * _NEGATIVES // max(len(jobs), 1))
        hardest: list[tuple[float, int, np.ndarray]] = []
        false_scores = [np.empty(0)]

        def scan_one(job: _Job) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return self._scan_photo(job, scanner_for(job.photo), quota)

        for job, (scores, windows, false) in zip(jobs, map_with_progress(scan_one, jobs, "negatives"), strict=True):
            false_scores.append(false)
            bar = hardest[_NEGATIVES - 1][0] if len(hardest) >= _NEGATIVES else -math.inf
            hardest += [(s, job.photo, w.copy()) for s, w in zip(scores.tolist(), windows, strict=True) if s > bar]
            hardest = sorted(hardest, key=lambda entry: -entry[0])[:_NEGATIVES]
        area = sum(math.prod(self._photos[index].shape) for index in candidates)
        coverage = sum(job.rows * job.columns for job in jobs) / area if area else 1
        negatives, photos = (np.array([entry[2] for entry in hardest]), np.array([entry[1] for entry in hardest], int))
        return Round(negatives, photos, np.concatenate(false_scores), coverage)

    def _jobs(self, candidates: list[int], budget: float) -> list[_Job]:
        """Photos in random order until the budget is spent; of a large one, a random part."""
        jobs, pixels = [], _PHOTO_CELLS * self._cell**2
        for index in self._rng.permutation(np.array(candidates, int)).tolist():
            height, width = self._photos[index].shape
            rows = min(height, math.ceil(max(pixels**0.5, pixels / width)))
            columns = min(width, math.ceil(pixels / rows))
            top, left = self._rng.integers((height - rows + 1, width - columns + 1)).tolist()
            jobs.append(_Job(index, top, left, rows, columns))
            budget -= _PHOTO_OVERHEAD + rows * columns / self._cell**2
            if budget <= 0:
                break
        return jobs

    def _scan_photo(self, job: _Job, scanner: Scanner, quota: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        photo, corner = self._photos[job.photo], (job.left, job.top) * 2
        pixels = photo.pixels()[job.top : job.top + job.rows, job.left : job.left + job.columns]
        pyramid = TransientPyramid(pixels, self._extractor.function, self._extractor.cell_size)
        peaks = scanner.scan(pyramid, self._smallest, math.inf, _LEAST_SCORE, keep=quota > 0)
        boxes, scores = peaks.suppressed(_LEAST_SCORE, 30 + 2 * len(photo.boxes))
        leading = peaks.boxes[: 4 * quota + 30 * len(photo.boxes)]
        chosen = np.flatnonzero(photo.is_false(leading + corner, _OVERLAP))[:quota]
        return (peaks.scores[chosen], scanner.windows(peaks, chosen), scores[photo.is_false(boxes + corner, 0.5)])
