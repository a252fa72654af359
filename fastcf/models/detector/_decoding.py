"""Step 2 of detection: from peaks in the cells of each level to boxes in the image's pixels."""

import numpy as np

from fastcf.models.detector._scanning import Peaks
from fastcf.models.detector._template import Template


def decode_boxes(template: Template, peaks: Peaks) -> np.ndarray:
    """The (n, 4) box of each peak. They may cross the image's border."""
    window = template.window
    origins = np.array([(band.grid.x, band.grid.y) for band in peaks.bands]).reshape(-1, 2)[peaks.band_indices]
    cells = np.array([band.grid.x_step for band in peaks.bands])[peaks.band_indices]
    corner_to_centre = (window.columns / 2 - template.column_padding, window.rows / 2 - template.row_padding)
    centres = origins + (peaks.points + corner_to_centre) * cells[:, None]
    return window.boxes_at(centres, cells)
