"""The templates that one level of a pyramid needs, as one `FilterBank`."""

import math
from collections.abc import Sequence

import numpy as np

from fastcf.correlation import FilterBank
from fastcf.models.detector._template import SCORING, Template


class Bank:
    """Some of a detector's templates, each padded with zeros to a common shape."""

    def __init__(self, templates: Sequence[Template], members: tuple[int, ...], mean: np.ndarray) -> None:
        windows = [templates[index].window for index in members]
        self.members = members
        self.rows = max(window.rows for window in windows)
        self.columns = max(window.columns for window in windows)
        self.upright_boxes = [window.upright_box for window in windows]
        self.row_padding = _padding(self.rows, min(height for height, _ in self.upright_boxes))
        self.column_padding = _padding(self.columns, min(width for _, width in self.upright_boxes))

        weights = np.zeros((len(members), len(mean), self.rows, self.columns), np.float32)
        self.centres = []  # of each template (x, y), from a peak in the padded level to the level's own cells
        for index, window, padded in zip(members, windows, weights, strict=True):
            top = (self.rows - window.rows) // 2
            left = (self.columns - window.columns) // 2
            padded[:, top : top + window.rows, left : left + window.columns] = templates[index].weights
            x = left + window.columns / 2 - self.column_padding
            y = top + window.rows / 2 - self.row_padding
            self.centres.append((x, y))
        self.size = weights.size
        self.filters = FilterBank(weights, "direct")  # so that detection needs no FFTW, and no plans
        self.mean_responses = (weights.sum(axis=(2, 3), dtype=np.float64) * mean).sum(axis=1).tolist()


def _padding(window_side: int, box_side: float) -> int:
    """The cells to add beyond the image, so that the window's context and part of its box may lie there."""
    return max(0, math.ceil((window_side - box_side) / 2 + SCORING.overhang * box_side))
