"""The steps of detection: scan, refine, suppress and calibrate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastcf.features import Extractor, Pyramid
from fastcf.geometry import best_first
from fastcf.models.detector._calibration import Calibration
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._poses import box_centres, box_sides, boxes_around
from fastcf.models.detector._refiner import (
    REFINER,
    Head,
    Refiner,
    class_scores,
    follow,
    in_batches,
    propose,
    regress,
    rescored,
)
from fastcf.models.detector._scanning import Scanner
from fastcf.models.detector._suppression import REFINED_SUPPRESSION, SUPPRESSION, demote_rivals, suppress_overlaps
from fastcf.models.detector._template import Template, filling, gain_and_prior


@dataclass(frozen=True, eq=False)
class Cascade:
    """All that detection needs. `calibration` serves the last stage, except that a colour head has its own."""

    templates: Sequence[Template]
    mean: np.ndarray
    scale_step: float
    calibration: Calibration
    refiner: Refiner | None

    @property
    def main_calibration(self) -> Calibration:
        """For images like those of training."""
        return self._calibration_of(self.refiner.colour_head if self.refiner else None)

    def _calibration_of(self, head: Head | None) -> Calibration:
        return head.calibration if head and head.calibration else self.calibration

    def detect(self, pyramid: Pyramid, threshold: float) -> Candidates:
        """Upright boxes inside the image, best first, with scores from `threshold` to 1."""
        scanner = Scanner(self.templates, self.mean)
        if self.refiner is None:
            calibration = self.calibration
            least = calibration.from_unit(threshold)
            found = suppress_overlaps(scanner.scan(pyramid, least.min() - SUPPRESSION.voting_reach), least)
        else:
            head = self.refiner.head_for(pyramid.pixels)
            calibration = self._calibration_of(head)
            peaks = scanner.scan(pyramid, REFINER.least_margin)
            proposals = propose(peaks, self.refiner.proposal_score, REFINER.fewest_proposals)
            look = partial(regress, pyramid.pixels, embedding=self.refiner.embedding, head=head)
            found = rescored(*follow(proposals, look, len(head.intercept)), head.margin_share)
            found = self._in_size_range(found)
            found = suppress_overlaps(found, calibration.from_unit(threshold), REFINED_SUPPRESSION)
        found = clipped(found, pyramid.pixels.shape)
        scores = np.maximum(calibration.to_unit(found.scores, found.classes), threshold)  # whatever the rounding
        if len(calibration.thresholds) > 1:
            scores = demote_rivals(found.boxes, scores)
        order = best_first(scores)
        return replace(found, scores=scores)[order[scores[order] >= threshold]]

    def _in_size_range(self, found: Candidates) -> Candidates:
        """Without the boxes that were moved to sizes that no template seeks."""
        _, heights = box_sides(found.boxes).T
        smallest = min(template.min_size for template in self.templates) / REFINER.size_slack
        largest = max(template.max_size for template in self.templates) * REFINER.size_slack
        return found[(smallest <= heights) & (heights <= largest)]

    def score(self, pixels: np.ndarray, boxes: np.ndarray, extractor: Extractor) -> np.ndarray:
        """The (n, classes) scores, from 0 to 1, of upright boxes."""
        n_classes = len(self.calibration.thresholds)
        by_template = [self._fitted(index, pixels, boxes, extractor) for index in range(len(self.templates))]
        if self.refiner is None:
            calibration = self.calibration
            raw = np.full((len(boxes), n_classes), -np.inf)
            for template, windows in zip(self.templates, by_template, strict=True):
                raw[:, template.class_index] = np.maximum(raw[:, template.class_index], windows.scores)
        else:
            best = np.argmax([windows.scores for windows in by_template], axis=0)
            windows = Candidates.joined(by_template)[best * len(boxes) + np.arange(len(boxes))]
            head = self.refiner.head_for(pixels)
            calibration = self._calibration_of(head)
            raw = class_scores(windows, regress(pixels, windows, self.refiner.embedding, head), head.margin_share)
        return calibration.to_unit(raw, np.arange(n_classes))

    def _fitted(self, index: int, pixels: np.ndarray, boxes: np.ndarray, extractor: Extractor) -> Candidates:
        """The boxes as one template would have found them."""
        template = self.templates[index]
        window = template.window
        fillings = [filling(height, width, *pixels.shape[:2]) for width, height in box_sides(boxes).tolist()]
        if window.angle:
            height, width = window.upright_box
            cells = window._replace(box_height=height, box_width=width).cell_for(boxes)
            boxes = boxes_around(box_centres(boxes), cells[:, None] * (window.box_width, window.box_height))
        angles = np.full(len(boxes), window.angle)

        def responses(part: slice) -> np.ndarray:
            channels = window.cut(pixels, boxes[part], angles[part], extractor, self.mean)
            return np.einsum("nkij,kij->n", channels, template.weights)

        heights = (window.cell_for(boxes) * window.box_height).tolist()
        gains, priors = np.transpose([gain_and_prior(template, *pair) for pair in zip(heights, fillings, strict=True)])
        evidence = gains * in_batches(responses, len(boxes))
        classes = np.full(len(boxes), template.class_index)
        return Candidates(boxes, angles, classes, np.full(len(boxes), index), evidence + priors, evidence)


def clipped(found: Candidates, shape: tuple[int, ...]) -> Candidates:
    """The candidates whose upright boxes meet an image of this shape, cut to it."""
    boxes = np.minimum(np.maximum(found.boxes, 0), (shape[1], shape[0]) * 2)
    return replace(found, boxes=boxes)[box_sides(boxes).min(axis=1) > 0]
