"""Thinning overlapping candidates to one for each object."""

from dataclasses import dataclass, replace

import numpy as np

from fastcf.geometry import best_first, nms, suppress
from fastcf.models.detector._candidates import Candidates


@dataclass(frozen=True)
class SuppressionSettings:
    """Scores are raw. Saved detectors rely on these."""

    iou: float = 0.4  # boxes that overlap more show one object
    inside: float = 0.75  # a weaker box with this fraction inside a stronger one shows a part of its object
    lead: float = 0.5  # unless its evidence is higher by this, and only the prior on size held it back
    voting_reach: float = 1.5  # boxes this near a survivor's score help to place it, so scans go this much lower
    rival_iou: float = 0.6  # boxes of different classes that overlap more are rival names for one object


SUPPRESSION = SuppressionSettings()
# The second stage has learned that parts are no objects, and its boxes are all worth a vote.
REFINED_SUPPRESSION = SuppressionSettings(inside=1.1, voting_reach=2.5)


def suppress_overlaps(
    found: Candidates, least_scores: np.ndarray, settings: SuppressionSettings = SUPPRESSION
) -> Candidates:
    """What remains when each candidate has absorbed the weaker ones of its class. The boxes come back upright."""
    found = replace(found, boxes=found.upright)
    rules = (settings.iou, settings.inside, settings.lead, settings.voting_reach)
    order = best_first(found.scores)
    survivors = []
    boxes = []
    for class_index, least in enumerate(least_scores.tolist()):
        rows = order[found.classes[order] == class_index]
        out = np.empty((len(rows), 5))  # a box and its score
        removed = np.zeros(len(rows), np.uint8)
        count = suppress(found.boxes[rows], found.scores[rows], found.evidence[rows], least, *rules, removed, out)
        survivors.append(rows[removed == 0][:count])
        boxes.append(out[:count, :4])
    return replace(found[np.concatenate(survivors)], boxes=np.concatenate(boxes))


def demote_rivals(boxes: np.ndarray, unit_scores: np.ndarray) -> np.ndarray:
    """Halve the score of each box that a better one explains, so that an object has one class from 0.5 up."""
    scores = unit_scores / 2
    winners = nms(boxes, unit_scores, SUPPRESSION.rival_iou)
    scores[winners] = unit_scores[winners]
    return scores
