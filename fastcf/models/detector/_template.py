"""A linear template, and how its response becomes a score.

Scores here are in standard deviations of the template's response to background.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastcf.correlation import FilterBank
from fastcf.geometry import iou
from fastcf.models.detector._window import Sizes, Window


@dataclass(frozen=True)
class ScoringSettings:
    """Saved detectors rely on these, so a change needs a new format version."""

    size_prior: float = 0.6  # an octave: there are four times as many windows of half the size, but not more objects
    overhang: float = 0.2  # the fraction of an object that may lie outside the image
    filling_gain: float = 0.6  # an object that fills its image has no outline or context to add to its score
    filling_iou: float = 0.6  # with the image, from which a centred box starts to count as filling it
    filling_ramp: float = 0.15  # the further IoU over which that comes in, so that scores do not jump


SCORING = ScoringSettings()


class Template:
    """Weights for the channels of a window, with all that is needed to turn their responses into scored boxes.

    Parameters
    ----------
    weights : array, (K, rows, columns)
    mean : array, (K,)
        The channels that score 0.
    window : Window
    sizes : Sizes
    """

    def __init__(self, weights: np.ndarray, mean: np.ndarray, window: Window, sizes: Sizes) -> None:
        self.weights = np.ascontiguousarray(weights, np.float32)
        self.bank = FilterBank(self.weights, "direct")  # so that detection needs no FFTW, and no plans
        self.mean = mean.astype(np.float32)
        self.window = window
        self.sizes = sizes
        self.mean_response = float(weights.sum(axis=(1, 2), dtype=np.float64) @ mean)
        self.row_padding = _padding(window.rows, window.box_height)
        self.column_padding = _padding(window.columns, window.box_width)

    def size_prior(self, heights: np.ndarray) -> np.ndarray:
        """What boxes of these heights add to their scores."""
        return SCORING.size_prior * np.log2(np.minimum(heights, self.sizes.preferred) / self.sizes.typical)

    def filling(self, cells: np.ndarray, height: int, width: int) -> np.ndarray:
        """How far a centred box fills the image, from 0 to 1, at each of these cell sizes."""
        boxes = self.window.boxes_at(np.zeros(2), cells)
        image = np.array([[-width / 2, -height / 2, width / 2, height / 2]])
        ramp = (iou(boxes, image).ravel() - SCORING.filling_iou) / SCORING.filling_ramp
        return np.minimum(np.maximum(ramp, 0), 1)


def _padding(window_side: int, box_side: float) -> int:
    """The cells to add beyond the image, so that the window's context and part of its box may lie there."""
    return max(0, math.ceil((window_side - box_side) / 2 + SCORING.overhang * box_side))
