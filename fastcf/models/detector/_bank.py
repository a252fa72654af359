"""The templates that one level of a pyramid needs, as one `FilterBank` for each shape."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastcf.correlation import FilterBank
from fastcf.models.detector._template import SCORING, Template


class Member(NamedTuple):
    """A template, and where it lies in its bank's window."""

    template: int
    upright_box: tuple[float, float]
    mean_response: float
    top: int  # the row of its response that matches the first of the whole window's
    x: float  # from a peak in the padded level to its box's centre, in the level's own cells
    y: float


class Bank:
    """Some of a detector's templates, which are centred in one window that holds them all."""

    def __init__(self, templates: Sequence[Template], indices: tuple[int, ...], mean: np.ndarray) -> None:
        windows = {index: templates[index].window for index in indices}
        self.rows = max(window.rows for window in windows.values())
        self.columns = max(window.columns for window in windows.values())
        self.upright_boxes = [window.upright_box for window in windows.values()]
        self.row_padding = _padding(self.rows, min(height for height, _ in self.upright_boxes))
        self.column_padding = _padding(self.columns, min(width for _, width in self.upright_boxes))
        self.size = sum(templates[index].weights.size for index in indices)

        by_shape = defaultdict(list)  # padding all to one shape would double the work
        for (index, window), upright_box in zip(windows.items(), self.upright_boxes, strict=True):
            mean_response = float(templates[index].weights.sum(axis=(1, 2), dtype=np.float64) @ mean)
            x = window.columns / 2 - self.column_padding
            y = window.rows / 2 - self.row_padding
            by_shape[window.shape].append(
                Member(index, upright_box, mean_response, (self.rows - window.rows) // 2, x, y)
            )
        self._groups = []
        for members in by_shape.values():
            weights = np.array([templates[each.template].weights for each in members], np.float32)
            self._groups.append((members, FilterBank(weights, "direct")))  # it needs no FFTW, and no plans

    def responses(self, channels: np.ndarray) -> Iterator[tuple[Member, np.ndarray]]:
        for members, filters in self._groups:
            yield from zip(members, filters.correlate(channels), strict=True)


def _padding(window_side: int, box_side: float) -> int:
    """The cells to add beyond the image, so that the window's context and part of its box may lie there."""
    return max(0, math.ceil((window_side - box_side) / 2 + SCORING.overhang * box_side))
