"""Step 3 of detection: thinning overlapping boxes to one for each object."""

from dataclasses import dataclass

import numpy as np

from fastcf.geometry import suppress
from fastcf.models.detector._scanning import Peaks


@dataclass(frozen=True)
class SuppressionSettings:
    """Scores are in standard deviations of the template's response to background."""

    iou: float = 0.4  # boxes that overlap more show one object
    inside: float = 0.75  # a weaker box with this fraction inside a stronger one shows a part of its object
    lead: float = 0.5  # unless its evidence is higher by this, and only the prior on size held it back
    voting_reach: float = 1.5  # boxes this near a survivor's score help to place it, so scans go this much lower


SUPPRESSION = SuppressionSettings()
_SURVIVOR = np.dtype([("box", np.float64, 4), ("score", np.float64)])  # a row that `suppress` writes


def suppress_overlaps(boxes: np.ndarray, peaks: Peaks, least_score: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and scores that remain when each has absorbed the weaker ones around it."""
    rows = np.empty((min(most, len(boxes)), _SURVIVOR.itemsize // 8))
    removed = np.zeros(len(boxes), np.uint8)
    rules = (SUPPRESSION.iou, SUPPRESSION.inside, SUPPRESSION.lead, SUPPRESSION.voting_reach)
    count = suppress(boxes, peaks.scores, peaks.evidence, least_score, *rules, removed, rows)
    survivors = rows[:count].reshape(-1).view(_SURVIVOR)
    return survivors["box"], survivors["score"]
