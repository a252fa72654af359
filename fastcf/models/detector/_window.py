"""The template's shape and the sizes to scan, decided from the training boxes."""

import math
from typing import NamedTuple

import numpy as np

from fastcf.geometry import Grid

# For each method, the cells that its windows have beyond the template on each side.
MARGINS = {"mined": 0, "toeplitz": 0, "circulant": 0, "circulant-crop": 1, "mccf": 1}
MAX_SIDE = 128  # cells
_USUAL_CELLS, _FEWEST_CELLS = 100, 30  # inside the object's box
_LONGEST_SIDE = 21
_FINEST_CELL = 2.5  # pixels; smaller cells hold too few gradients to be worth having
_INSET = 1  # cells; gradients and normalisation reach this far
_CONTEXT = 1.5  # cells around the box


class Window(NamedTuple):
    """A template of `rows` by `columns` cells, centred on a box of `box_height` by `box_width` cells."""

    rows: int
    columns: int
    box_height: float
    box_width: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def cell_for(self, boxes: np.ndarray) -> np.ndarray:
        """The cell size that fits each box best. The longer side, being the steadier, counts for more."""
        width, height = (boxes[..., 2:] - boxes[..., :2]).T
        share = self.box_height**2 / (self.box_height**2 + self.box_width**2)
        return (height / self.box_height) ** share * (width / self.box_width) ** (1 - share)

    def grid_at(self, x: float, y: float, cell: float) -> Grid:
        return Grid(self.rows, self.columns, x - self.columns * cell / 2, y - self.rows * cell / 2, cell, cell)

    def boxes_at(self, centres: np.ndarray, cells: np.ndarray) -> np.ndarray:
        half = cells[:, None] * (self.box_width / 2, self.box_height / 2)
        return np.concatenate([centres - half, centres + half], axis=1)


class Sizes(NamedTuple):
    """Box heights in pixels."""

    smallest: float  # to scan by default
    typical: float
    preferred: float  # up to this height, a larger window is likelier to hold an object


def choose_window(
    boxes: np.ndarray, image_shapes: np.ndarray, shape: tuple[int, int] | None, largest: tuple[int, int]
) -> Window:
    """Fit a window to boxes in images of the given (rows, columns). `shape` fixes it; `largest` caps it."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    aspect = float(np.clip(np.exp(np.median(np.log(width / height))), 1e-3, 1e3))
    # Small objects cannot fill as many cells as large ones.
    most_cells = max(np.percentile(width * height, 25) / _FINEST_CELL**2, _FEWEST_CELLS)
    rows, columns = (max(side - 2 * _CONTEXT, side / 2) for side in shape or largest)
    tallest = min(rows, columns / aspect)
    if shape:
        return Window(*shape, tallest, tallest * aspect)

    def window_of(cells: float) -> Window:
        box_height = min(math.sqrt(min(cells, most_cells) / aspect), _LONGEST_SIDE, _LONGEST_SIDE / aspect, tallest)
        window = Window(0, 0, box_height, box_height * aspect)
        # In tight crops the template stays inside the real pixels, or it would learn the padding.
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        room = np.minimum(centres, image_shapes[:, ::-1] - centres) / window.cell_for(boxes)[:, None]
        real_columns, real_rows = 2 * (np.median(room, axis=0) - _INSET)
        return window._replace(
            rows=_side(window.box_height, real_rows, largest[0]),
            columns=_side(window.box_width, real_columns, largest[1]),
        )

    usual = window_of(_USUAL_CELLS)
    has_context = usual.rows * usual.columns >= usual.box_height * usual.box_width
    return usual if has_context else window_of(2 * _USUAL_CELLS)  # finer cells lose less to the inset


def _side(box_side: float, real: float, largest: int) -> int:
    return min(max(round(min(box_side + 2 * _CONTEXT, max(real, box_side - 2))), 2), largest)


def choose_sizes(boxes: np.ndarray, window: Window) -> Sizes:
    heights = window.cell_for(boxes) * window.box_height
    low, tenth, typical, high = np.percentile(heights, [5, 10, 50, 95])
    # A stray speck among large boxes must not make every scan enlarge the image many times over.
    floor = max(min(_FINEST_CELL * window.box_height, tenth / 2), 0.75 * window.box_height)
    smallest = max(heights.min() / 2, min(floor, typical / 1.5))
    # Crops cut to one size say nothing of how large objects are in scenes.
    are_crops = len(boxes) >= 20 and high < 1.15 * low
    return Sizes(float(smallest), float(typical), float(typical * (3 if are_crops else 1)))
