"""A template's cells, and the object's box within them."""

import math
from typing import NamedTuple

import numpy as np

from fastcf.features import Extractor, crop
from fastcf.models.detector._poses import box_centres, box_sides, boxes_around, turned, upright_sides

MAX_SIDE = 128  # of a template, in cells


class Window(NamedTuple):
    """`rows` by `columns` cells, centred on a box of `box_height` by `box_width` cells that is turned by `angle`."""

    rows: int
    columns: int
    box_height: float
    box_width: float
    angle: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def upright_box(self) -> tuple[float, float]:
        """The height and width, in cells, that the turned object spans."""
        if not self.angle:
            return self.box_height, self.box_width
        width, height = upright_sides(np.array([[self.box_width, self.box_height]]), np.array([self.angle]))[0]
        return float(height), float(width)

    def grown(self, margin: int) -> "Window":
        """With `margin` more cells on each side of the same box."""
        return self._replace(rows=self.rows + 2 * margin, columns=self.columns + 2 * margin)

    def at_angle(self, angle: float, largest: tuple[int, int]) -> "Window":
        """The window that leaves the same context round the turned box, in at most `largest` cells."""
        height, width = self._replace(angle=angle).upright_box
        down = math.cos(math.radians(angle)) ** 2
        row_context, column_context = self.rows - self.box_height, self.columns - self.box_width
        rows = round(height + down * row_context + (1 - down) * column_context)
        columns = round(width + down * column_context + (1 - down) * row_context)
        return self._replace(rows=min(max(rows, 1), largest[0]), columns=min(max(columns, 1), largest[1]), angle=angle)

    def cell_for(self, boxes: np.ndarray) -> np.ndarray:
        """The cell size that fits each unturned box best. The longer side, being the steadier, counts for more."""
        width, height = box_sides(boxes).T
        height_weight = self.box_height**2 / (self.box_height**2 + self.box_width**2)
        return (height / self.box_height) ** height_weight * (width / self.box_width) ** (1 - height_weight)

    def cut(
        self,
        pixels: np.ndarray,
        boxes: np.ndarray,
        angles: np.ndarray,
        extractor: Extractor,
        mean: np.ndarray,
        mirrored: bool = False,
    ) -> np.ndarray:
        """The (n, K, rows, columns) channels, less `mean`, in which objects at these poses have the window's."""
        centres = box_centres(boxes)
        cells = self.cell_for(boxes)[:, None]
        turns = angles + self.angle if mirrored else angles - self.angle
        rows, columns = self.grown(extractor.border).shape
        shape = (rows * extractor.cell_size, columns * extractor.cell_size)
        crops = crop(pixels, boxes_around(centres, cells * (columns, rows)), shape, turns)
        windows = extractor.of_crops(crops[:, :, ::-1] if mirrored else crops, self.shape, mean)

        # Cells outside the image are unknown, so they get the mean and teach nothing.
        size = pixels.shape[1::-1]
        reach = cells * math.hypot(*self.shape) / 2
        near_border = np.flatnonzero(((centres < reach) | (centres + reach > size)).any(axis=1))
        if len(near_border):
            steps = turned(self._cell_centres(mirrored), turns[near_border, None, None])
            points = centres[near_border, None, None] + cells[near_border, None, None] * steps
            windows[near_border] *= ((points >= 0) & (points <= size)).all(axis=3)[:, None]
        return windows

    def _cell_centres(self, mirrored: bool) -> np.ndarray:
        """(rows, columns, 2) points (x, y), in cells from the window's centre."""
        y, x = np.indices(self.shape) - (np.array(self.shape)[:, None, None] - 1) / 2
        return np.stack([-x if mirrored else x, y], axis=-1)
