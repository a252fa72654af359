"""Colour features on the cells of `fhog`."""

from typing import NamedTuple

import numpy as np

from fastcf.features import _colour_cells

COLOUR_CELL_SIZE = 4


class ColourCells(NamedTuple):
    means: np.ndarray  # float32 (3, rows, columns): brightness, red less green, and yellow less blue
    bins: np.ndarray  # uint16 (2 rows, 2 columns): the RGB histogram bin of each quarter of a cell

    def look_up(self, table: np.ndarray) -> np.ndarray:
        """Each cell's mean of a float32 `table`, which must have a value for every possible bin."""
        out = np.empty(self.means.shape[1:], np.float32)
        _colour_cells.look_up(self.bins, table, out)
        return out


def colour_cells(image: np.ndarray, levels: int) -> ColourCells:
    """Describe a finite, contiguous float32 (H, W, 1 or 3) image, with up to 40 `levels` a colour from 0 to 1.

    The outer ring of cells is dropped, as in `fhog`.
    """
    rows, columns = (side // COLOUR_CELL_SIZE - 2 for side in image.shape[:2])
    cells = ColourCells(np.empty((3, rows, columns), np.float32), np.empty((2 * rows, 2 * columns), np.uint16))
    _colour_cells.fill(image, levels, cells.means, cells.bins)
    return cells
