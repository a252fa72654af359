"""Scanning training images for the windows that a template gets most wrong."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress
from fastcf.features import Extractor, TransientPyramid
from fastcf.models.detector._decoding import decode_boxes
from fastcf.models.detector._examples import LabelledImage
from fastcf.models.detector._scanning import scan, windows_at
from fastcf.models.detector._suppression import suppress_overlaps
from fastcf.models.detector._template import Template


@dataclass(frozen=True)
class MiningSettings:
    negatives: int = 800  # kept from one round; bounds memory and the time of each solve
    negative_iou: float = 0.35  # a window that overlaps an object more is too like it to be a negative
    false_iou: float = 0.5  # a detection that overlaps an object less is false, as in the usual AP
    least_score: float = 1.0  # weaker windows are neither hard nor near any threshold
    # An image may offer this many times its even part of the negatives, since some images are harder.
    quota_gain: int = 3
    least_quota: int = 30
    # The peaks examined in an image leave room for those that lie on its objects.
    peaks_per_negative: int = 4
    peaks_per_object: int = 30
    # Only an image's best detections can bear on the threshold.
    detections_per_image: int = 30
    detections_per_object: int = 2
    # Work is counted in cells of the finest level.
    round_cells: int = 700_000  # bounds the time, however many images there are
    image_cells: int = 100_000  # larger images give only a part, so that many images contribute
    image_overhead: int = 1_500  # what reading an image costs
    threshold_only_effort: float = 0.25  # of a round, when no negatives are wanted


MINING = MiningSettings()


class Round(NamedTuple):
    """What one pass over the images found."""

    negatives: np.ndarray  # windows, hardest first
    image_indices: np.ndarray  # of each negative
    false_scores: np.ndarray  # of the false detections
    coverage: float  # the fraction of all the images' area that was scanned


class _Region(NamedTuple):
    image_index: int
    top: int
    left: int
    rows: int
    columns: int


class _Mistakes(NamedTuple):
    """What the scan of one region found."""

    negatives: np.ndarray
    negative_scores: np.ndarray
    false_scores: np.ndarray


class _Negative(NamedTuple):
    score: float
    image_index: int
    window: np.ndarray


@dataclass(frozen=True)
class Miner:
    """Scans a bounded sample of the images."""

    images: list[LabelledImage]
    candidates: list[int]  # the images that may be scanned
    extractor: Extractor
    smallest: float  # box height, in pixels
    finest_cell: float  # the cell size of such a box
    keep_negatives: bool  # without them, a round serves only to set the threshold
    rng: np.random.Generator

    def mine(self, template_for: Callable[[int], Template]) -> Round:
        """Scan some of the candidates, each with the template for its index."""
        if self.keep_negatives:
            regions = self._regions(MINING.round_cells)
            quota = max(MINING.least_quota, MINING.quota_gain * MINING.negatives // max(len(regions), 1))
        else:
            regions = self._regions(MINING.threshold_only_effort * MINING.round_cells)
            quota = 0

        def scan_region(region: _Region) -> _Mistakes:
            return self._mistakes(region, template_for(region.image_index), quota)

        hardest: list[_Negative] = []
        false_scores = [np.empty(0)]
        for region, mistakes in zip(regions, map_with_progress(scan_region, regions, "negatives"), strict=True):
            false_scores.append(mistakes.false_scores)
            hardest = _hardest(hardest, mistakes, region.image_index)
        area = sum(math.prod(self.images[index].shape) for index in self.candidates)
        scanned_area = sum(region.rows * region.columns for region in regions)
        return Round(
            negatives=np.array([negative.window for negative in hardest]),
            image_indices=np.array([negative.image_index for negative in hardest], int),
            false_scores=np.concatenate(false_scores),
            coverage=scanned_area / area if area else 1,
        )

    def _regions(self, budget: float) -> list[_Region]:
        """Images in random order until the budget is spent; of a large one, a random part."""
        most_pixels = MINING.image_cells * self.finest_cell**2
        regions = []
        for index in self.rng.permutation(np.array(self.candidates, int)).tolist():
            height, width = self.images[index].shape
            rows = min(height, math.ceil(max(most_pixels**0.5, most_pixels / width)))
            columns = min(width, math.ceil(most_pixels / rows))
            top, left = self.rng.integers((height - rows + 1, width - columns + 1)).tolist()
            regions.append(_Region(index, top, left, rows, columns))
            budget -= MINING.image_overhead + rows * columns / self.finest_cell**2
            if budget <= 0:
                break
        return regions

    def _mistakes(self, region: _Region, template: Template, quota: int) -> _Mistakes:
        image = self.images[region.image_index]
        pixels = image.pixels()[region.top : region.top + region.rows, region.left : region.left + region.columns]
        pyramid = TransientPyramid(pixels, self.extractor.function, self.extractor.cell_size)
        peaks = scan(template, pyramid, self.smallest, math.inf, MINING.least_score, keep_channels=quota > 0)
        boxes = decode_boxes(template, peaks)
        offset = (region.left, region.top) * 2

        n_examined = MINING.peaks_per_negative * quota + MINING.peaks_per_object * len(image.boxes)
        chosen = np.flatnonzero(image.is_false(boxes[:n_examined] + offset, MINING.negative_iou))[:quota]

        most_detections = MINING.detections_per_image + MINING.detections_per_object * len(image.boxes)
        detections, scores = suppress_overlaps(boxes, peaks, MINING.least_score, most_detections)
        false_scores = scores[image.is_false(detections + offset, MINING.false_iou)]
        return _Mistakes(windows_at(template, peaks, chosen), peaks.scores[chosen], false_scores)


def _hardest(so_far: list[_Negative], mistakes: _Mistakes, image_index: int) -> list[_Negative]:
    score_to_beat = so_far[-1].score if len(so_far) == MINING.negatives else -math.inf
    harder = [
        _Negative(score, image_index, window.copy())  # a view would keep all of its region's windows alive
        for score, window in zip(mistakes.negative_scores.tolist(), mistakes.negatives, strict=True)
        if score > score_to_beat
    ]
    return sorted(so_far + harder, key=lambda negative: -negative.score)[: MINING.negatives]
