"""Comparing held-out detections with the labels, to calibrate the scores and to report on each class."""

from dataclasses import dataclass, replace

import numpy as np

from fastcf.geometry import best_first, match_boxes
from fastcf.metrics import PrecisionRecall
from fastcf.models.detector._calibration import CALIBRATION, Calibration, Outcomes, calibrate
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._cascade import clipped
from fastcf.models.detector._examples import TrainingSet
from fastcf.models.detector._layout import are_crops
from fastcf.models.detector._regions import Region
from fastcf.models.detector._state import ClassReport


@dataclass(frozen=True)
class HeldOutSettings:
    hit_iou: float = 0.5  # as in the usual AP
    lone_discount: float = 0.55  # with one example nothing is held out, and other objects reach this much of its score
    refined_lone_discount: float = 0.8  # the second stage lines objects up first, and so loses less
    lone_crop_discount: float = 0.25  # a crop's template has learned even its edges, so others reach far less
    clutter_score: float = 4.0  # one false detection a class is assumed here, even if training shows none
    near_miss: float = 0.75  # of the median crop's score


HELD_OUT = HeldOutSettings()


class Evaluation:
    """Detections in a sample of strips, against their labels. With `given_only`, against the user's alone."""

    def __init__(
        self, data: TrainingSet, regions: list[Region], detections: list[Candidates], given_only: bool = False
    ) -> None:
        self._data = data
        self._regions = regions
        self._detections = detections
        self._objects = np.zeros(len(data.classes))
        parts = []
        for region, found in zip(regions, detections, strict=True):
            objects = region.objects
            objects = objects[objects < region.image.n_given] if given_only else objects
            self._objects += region.weight * np.bincount(region.image.classes[objects], minlength=len(data.classes))
            parts.append(_outcomes(region, objects, found))
        self._outcomes = Outcomes.joined(parts)
        # A class that lies in one fold was never learned and tested apart.
        folds = [np.unique(data.objects.folds[data.objects.classes == index]) for index in range(len(data.classes))]
        self.measured = np.array([len(each) > 1 for each in folds]) & (self._objects > 0)
        scenes = sum(region.weight * region.fraction for region in regions if not len(region.image.boxes))
        self._scenes = scenes if are_crops(data) else None

    def of_given_boxes(self) -> "Evaluation":
        return Evaluation(self._data, self._regions, self._detections, given_only=True)

    def calibration(self, refined: bool = False) -> Calibration:
        outcomes = self._outcomes
        if self._data.n_folds == 1 and self._scenes is not None:
            return _lone_crop_calibration(outcomes, self._scenes)
        if self._data.n_folds == 1:
            return _lone_calibration(outcomes, HELD_OUT.refined_lone_discount if refined else HELD_OUT.lone_discount)
        n_classes = len(self._objects)
        weights = np.ones(n_classes)
        scores = np.full(n_classes, HELD_OUT.clutter_score)
        if self._scenes is not None and outcomes.hits.any():
            # The number of crops says nothing of how common objects are. Assume one a scene, and one scene more
            # than there are, in which something comes close to passing for an object.
            gain = max(self._objects.sum() / (self._scenes + 1), 1)
            outcomes = replace(outcomes, weights=np.where(outcomes.hits, 1, gain) * outcomes.weights)
            weights *= gain / n_classes
            scores = np.maximum(scores, HELD_OUT.near_miss * np.median(outcomes.scores[outcomes.hits]))
        clutter = Outcomes(np.arange(n_classes), scores, np.zeros(n_classes, bool), weights)
        known = self.measured | (not self.measured.any())
        return calibrate(Outcomes.joined([outcomes, clutter]), np.where(known, np.maximum(self._objects, 1), 0))

    def mean_average_precision(self) -> float:
        """Over the classes that could be measured, or 0."""
        values = [self._average_precision(index) for index in np.flatnonzero(self.measured).tolist()]
        return float(np.mean(values)) if values else 0

    def report(self, calibration: Calibration, complete: bool = True) -> tuple[ClassReport, ...]:
        """Precision and AP can be known only if the labels are `complete`."""
        given = np.concatenate([image.classes[: image.n_given] for image in self._data.images])
        reports = []
        for index, count in enumerate(np.bincount(given, minlength=len(self._objects)).tolist()):
            report = ClassReport(None, None, None, count)
            if self.measured[index]:
                ranked = self._outcomes.ranked(index)
                kept = ranked[ranked.scores >= calibration.thresholds[index]]
                hits = float(kept.weights @ kept.hits)
                report = replace(report, recall=min(hits / float(self._objects[index]), 1.0))
                if complete:
                    precision = min(hits / float(kept.weights.sum()), 1.0) if len(kept) else 0.0
                    report = replace(report, precision=precision, average_precision=self._average_precision(index))
            reports.append(report)
        return tuple(reports)

    def look_alikes(self) -> list[float]:
        """For each class, the unlabelled detections for each labelled one, down to half recall; 0 if unknown."""
        return [self._look_alikes(index) if known else 0 for index, known in enumerate(self.measured)]

    def _look_alikes(self, class_index: int) -> float:
        ranked = self._outcomes.ranked(class_index)
        hits = np.cumsum(ranked.weights * ranked.hits)
        rank = np.searchsorted(hits, self._objects[class_index] / 2)
        return float(ranked.weights[: rank + 1].sum() / hits[rank] - 1) if rank < len(hits) else 0

    def _average_precision(self, class_index: int) -> float:
        """Each detection counts as its weight."""
        ranked = self._outcomes.ranked(class_index)
        hits = np.cumsum(ranked.weights * ranked.hits)
        recall = np.round(hits / self._objects[class_index], 12)  # sums in another order must still reach 1
        return PrecisionRecall(hits / np.cumsum(ranked.weights), recall, ranked.scores).average_precision


def _lone_calibration(outcomes: Outcomes, discount: float) -> Calibration:
    """With one object there is no curve to fit: go half-way from the best false detection to others of its kind."""
    false = outcomes.scores[~outcomes.hits].max(initial=HELD_OUT.clutter_score)
    others = discount * outcomes.scores[outcomes.hits].max(initial=false)
    half_way = (others + min(false, others)) / 2
    return Calibration((float(max(half_way, HELD_OUT.clutter_score)),), CALIBRATION.usual_slope)


def _lone_crop_calibration(outcomes: Outcomes, scenes: float) -> Calibration:
    """One crop's own score says little of other objects, so accept whatever beats the background, if that was seen."""
    others = HELD_OUT.lone_crop_discount * outcomes.scores[outcomes.hits]
    levels = outcomes.scores[~outcomes.hits] if scenes else others
    return Calibration((float(levels.max(initial=HELD_OUT.clutter_score)),), CALIBRATION.usual_slope)


def _outcomes(region: Region, objects: np.ndarray, found: Candidates) -> Outcomes:
    image = region.image
    found = clipped(found, image.shape)
    found = found[best_first(found.scores)]
    truth = np.clip(image.boxes[objects], 0, image.shape[::-1] * 2)
    hits = np.zeros(len(found), bool)
    for class_index in np.unique(image.classes[objects]):
        rows = found.classes == class_index
        hits[rows] = match_boxes(found.boxes[rows], truth[image.classes[objects] == class_index], HELD_OUT.hit_iou)
    outcomes = Outcomes(found.classes, found.scores, hits, np.full(len(found), region.weight))
    return outcomes[hits | ~image.is_ignored(found.boxes)]
