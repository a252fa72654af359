"""The template's shape and the sizes to scan, decided from the training boxes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf.geometry import Grid

MAX_SIDE = 128  # of a template, in cells


@dataclass(frozen=True)
class WindowSettings:
    usual_cells: int = 100  # inside the object's box; more cost time and need more examples
    fewest_cells: int = 30  # with fewer, a template cannot describe a shape
    longest_side: int = 21  # cells; with its context and margin it fits the default background statistics
    finest_cell: float = 2.5  # pixels; smaller cells hold too few gradients to be worth having
    small_percentile: float = 25  # the box that must fill the cells, so that most boxes do
    inset: int = 1  # cells; gradients and normalisation reach this far
    context: float = 1.5  # cells around the box, which hold the object's outline
    most_aspect: float = 1e3  # keeps the geometry finite for boxes that are lines


@dataclass(frozen=True)
class SizeSettings:
    reach_below: float = 2  # objects this many times smaller than the smallest box are still sought
    least_reach: float = 1.5  # and always those this many times smaller than the typical one
    least_cell: float = 0.75  # pixels; enlarging an image further shows nothing new
    fewest_crops: int = 20  # so many boxes of one size are no accident
    crop_spread: float = 1.15  # between the 5th and 95th percentiles of boxes that count as one size
    crop_preference: float = 3  # objects in scenes tend to be larger than their crops, by up to this


WINDOW = WindowSettings()
SIZES = SizeSettings()


class Window(NamedTuple):
    """A template of `rows` by `columns` cells, centred on a box of `box_height` by `box_width` cells."""

    rows: int
    columns: int
    box_height: float
    box_width: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def grown(self, margin: int) -> "Window":
        """With `margin` more cells on each side of the same box."""
        return self._replace(rows=self.rows + 2 * margin, columns=self.columns + 2 * margin)

    def cell_for(self, boxes: np.ndarray) -> np.ndarray:
        """The cell size that fits each box best. The longer side, being the steadier, counts for more."""
        width, height = box_sides(boxes)
        height_weight = self.box_height**2 / (self.box_height**2 + self.box_width**2)
        return (height / self.box_height) ** height_weight * (width / self.box_width) ** (1 - height_weight)

    def grid_at(self, x: float, y: float, cell: float) -> Grid:
        """The cells of the window centred on (x, y)."""
        return Grid(self.rows, self.columns, x - self.columns * cell / 2, y - self.rows * cell / 2, cell, cell)

    def boxes_at(self, centres: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The (n, 4) boxes of windows with these centres and cell sizes."""
        half = cells[:, None] * (self.box_width / 2, self.box_height / 2)
        return np.concatenate([centres - half, centres + half], axis=1)


class Sizes(NamedTuple):
    """Box heights in pixels."""

    smallest: float  # to scan by default
    typical: float
    preferred: float  # up to this height, a larger window is likelier to hold an object


def box_sides(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The widths and heights of (n, 4) boxes."""
    x0, y0, x1, y1 = boxes.T
    return x1 - x0, y1 - y0


def box_centres(boxes: np.ndarray) -> np.ndarray:
    """The (n, 2) centres of (n, 4) boxes."""
    x0, y0, x1, y1 = boxes.T
    return np.column_stack([x0 + x1, y0 + y1]) / 2


def choose_window(
    boxes: np.ndarray, image_shapes: np.ndarray, shape: tuple[int, int] | None, largest: tuple[int, int]
) -> Window:
    """Fit a window to boxes in images of the given (rows, columns). `shape` fixes it; `largest` caps it."""
    width, height = box_sides(boxes)
    aspect = float(np.clip(np.exp(np.median(np.log(width / height))), 1 / WINDOW.most_aspect, WINDOW.most_aspect))
    box_rows, box_columns = (max(side - 2 * WINDOW.context, side / 2) for side in shape or largest)
    tallest = min(box_rows, box_columns / aspect)
    if shape:
        return Window(*shape, tallest, tallest * aspect)
    tallest = min(tallest, WINDOW.longest_side, WINDOW.longest_side / aspect)
    # Small objects cannot fill as many cells as large ones.
    small_area = np.percentile(width * height, WINDOW.small_percentile)
    most_cells = max(small_area / WINDOW.finest_cell**2, WINDOW.fewest_cells)

    def window_of(cells: float) -> Window:
        box_height = min(math.sqrt(min(cells, most_cells) / aspect), tallest)
        return _with_context(Window(0, 0, box_height, box_height * aspect), boxes, image_shapes, largest)

    usual = window_of(WINDOW.usual_cells)
    if usual.rows * usual.columns >= usual.box_height * usual.box_width:
        return usual
    return window_of(2 * WINDOW.usual_cells)  # the boxes are tight crops, and finer cells lose less to the inset


def _with_context(window: Window, boxes: np.ndarray, image_shapes: np.ndarray, largest: tuple[int, int]) -> Window:
    """Give the box its cells. In tight crops they must not reach the border, or they would learn the padding."""
    centres = box_centres(boxes)
    cells_to_border = np.minimum(centres, image_shapes[:, ::-1] - centres) / window.cell_for(boxes)[:, None]
    columns_inside, rows_inside = 2 * (np.median(cells_to_border, axis=0) - WINDOW.inset)
    most_rows, most_columns = largest
    return window._replace(
        rows=_side(window.box_height, rows_inside, most_rows),
        columns=_side(window.box_width, columns_inside, most_columns),
    )


def _side(box_side: float, inside_image: float, most: int) -> int:
    wanted = box_side + 2 * WINDOW.context
    available = max(inside_image, box_side - 2 * WINDOW.inset)
    return min(max(round(min(wanted, available)), 2), most)


def choose_sizes(boxes: np.ndarray, window: Window) -> Sizes:
    """The box heights that steer a scan, from those of the training boxes."""
    heights = window.cell_for(boxes) * window.box_height
    low, tenth, typical, high = np.percentile(heights, [5, 10, 50, 95])
    # A stray speck among large boxes must not make every scan enlarge the image many times over.
    floor = min(WINDOW.finest_cell * window.box_height, tenth / SIZES.reach_below)
    floor = max(floor, SIZES.least_cell * window.box_height)
    floor = min(floor, typical / SIZES.least_reach)
    smallest = max(heights.min() / SIZES.reach_below, floor)
    preferred = typical
    # Crops cut to one size say nothing of how large objects are in scenes.
    if len(boxes) >= SIZES.fewest_crops and high < SIZES.crop_spread * low:
        preferred = typical * SIZES.crop_preference
    return Sizes(float(smallest), float(typical), float(preferred))
