"""Training the scan, and what its held-out templates find in the training images."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcf.features import TransientPyramid
from fastcf.geometry import best_first
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._examples import TrainingSet
from fastcf.models.detector._layout import Resolution, are_crops, choose_views
from fastcf.models.detector._learner import Learner, Negatives
from fastcf.models.detector._options import Options
from fastcf.models.detector._refiner import REFINER, propose
from fastcf.models.detector._regions import Region, map_regions, sample_regions
from fastcf.models.detector._scanning import Scanner
from fastcf.models.detector._statistics import largest_template, learn_background
from fastcf.models.detector._suppression import suppress_overlaps
from fastcf.models.detector._template import Template
from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class FirstStageSettings:
    mining_effort: float = 0.17  # of the held-out scan's; the first negatives need only be plausible
    lone_effort: float = 0.2  # of a held-out scan that no second stage will learn from
    # The usual number of proposals an image is the larger of these two.
    proposals_per_image: int = 40
    proposals_per_object: int = 4  # of a crowded image
    crowded_percentile: float = 90
    # Up to this many times as many are made, as long as each further multiple reaches enough new objects.
    most_proposals: float = 8
    recall_per_multiple: float = 0.02
    reaching_iou: float = 0.45  # the second stage can move such a proposal onto its object


FIRST_STAGE = FirstStageSettings()


class Scanned(NamedTuple):
    """What templates that had not seen a strip found there."""

    detections: Candidates
    proposals: Candidates


class ScanTrainer:
    """The steps that make a first stage. Each scan adds negatives, which later solves use."""

    def __init__(
        self,
        data: TrainingSet,
        given: StationaryStats | None,
        resolution: Resolution,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        self.data = data
        self._options = options
        self._rng = rng
        self._crops = are_crops(data)
        self.scale_step = resolution.scale_step
        self.views = choose_views(data, resolution, options.shape, largest_template(given, options), options.rotations)
        background = learn_background(data, given, self.views, options, rng)
        self.mean = background.mean
        self.learner = Learner(data, self.views, background, options, rng)
        counts = [len(image.boxes) for image in data.images if len(image.boxes)]
        crowd = np.percentile(counts, FIRST_STAGE.crowded_percentile)
        self._usual_proposals = max(FIRST_STAGE.proposals_per_image, FIRST_STAGE.proposals_per_object * crowd)

    def templates(self) -> tuple[Template, ...]:
        """Solve with all the windows so far."""
        return tuple(self.learner.templates().values())

    def regions(self, effort: float, evenly: bool = False) -> list[Region]:
        return sample_regions(self.data, self.views, effort, evenly, self._rng)

    def scanner(self, held_out: int | None) -> "StripScanner":
        templates = self.learner.templates(held_out if self.data.n_folds > 1 else None)
        # Crops fill their images, but the scenes that the scores are meant for do not.
        scanner = Scanner(list(templates.values()), self.mean, credit_filling=not self._crops)
        return StripScanner(scanner, np.array(list(templates)), self._options, self.scale_step)

    def mine(self, regions: list[Region]) -> None:
        """Add the false windows that today's templates like best in these strips."""
        if not (self._options.method.uses_negatives and regions):
            return
        scanner = self.scanner(None)

        def visit(index: int, pixels: np.ndarray) -> dict[int, Negatives]:
            return self.learner.offer(scanner.peaks(regions[index], pixels), regions[index], pixels, len(regions))

        self.learner.keep(list(map_regions(visit, regions, "negatives")))

    def held_out_scan(self, regions: list[Region]) -> list[Scanned]:
        """Scan each strip with the templates of the other folds, and add the negatives that they find."""
        scanners = [self.scanner(fold) for fold in range(self.data.n_folds)]
        least_scores = np.full(len(self.data.classes), REFINER.least_margin)

        def visit(index: int, pixels: np.ndarray) -> tuple[Scanned, dict[int, Negatives]]:
            region = regions[index]
            most = math.ceil(FIRST_STAGE.most_proposals * self._usual_proposals * region.fraction)
            most += FIRST_STAGE.proposals_per_object * len(region.objects)
            peaks = scanners[region.fold].peaks(region, pixels)[: REFINER.peaks_per_proposal * most]
            detections = region.own(suppress_overlaps(peaks, least_scores))
            proposals = region.own(propose(peaks, math.inf, most))
            return Scanned(detections, proposals), self.learner.offer(region.own(peaks), region, pixels, len(regions))

        results = list(map_regions(visit, regions, "scanning"))
        self.learner.keep([offer for _, offer in results])
        return [scanned for scanned, _ in results]

    def proposal_score(self, regions: list[Region], scanned: list[Scanned]) -> float:
        """The score down to which proposals repay their time."""
        scores = np.concatenate([each.proposals.scores for each in scanned])
        if not len(scores):
            return REFINER.least_margin
        counts = sum(np.bincount(r.image.classes[r.objects], minlength=len(self.data.classes)) for r in regions)
        worth = 1 / (np.maximum(counts, 1) * len(self.data.classes))  # of an object, to the mean recall
        gains = np.concatenate(
            [_recall_gains(r, each.proposals, worth) for r, each in zip(regions, scanned, strict=True)]
        )
        usual = self._usual_proposals * sum(region.fraction for region in regions)
        order = best_first(scores)
        profit = np.cumsum(gains[order] - FIRST_STAGE.recall_per_multiple / usual)
        fewest = min(int(usual), len(scores) - 1)
        return float(scores[order[fewest + np.argmax(profit[fewest:])]])


def _recall_gains(region: Region, proposals: Candidates, worth: np.ndarray) -> np.ndarray:
    """For each proposal, the worth of the object that it is the first to reach."""
    nearest, overlaps = region.image.nearest_objects(proposals.upright)
    reaching = np.flatnonzero(overlaps >= FIRST_STAGE.reaching_iou)
    objects, firsts = np.unique(nearest[reaching], return_index=True)
    gains = np.zeros(len(proposals))
    gains[reaching[firsts]] = worth[region.image.classes[objects]]
    return gains


class StripScanner(NamedTuple):
    """A scanner for the strips of training images."""

    scanner: Scanner
    slots: np.ndarray  # of the scanner's templates
    options: Options
    scale_step: float

    def peaks(self, region: Region, pixels: np.ndarray, least: float = REFINER.least_margin) -> Candidates:
        """The peaks in and around a strip, best first, with slots for their `templates`."""
        extractor = self.options.extractor
        pyramid = TransientPyramid(pixels, extractor.function, extractor.cell_size, self.scale_step)
        peaks = self.scanner.scan(pyramid, least, *region.span)
        return replace(peaks, templates=self.slots[peaks.templates])
