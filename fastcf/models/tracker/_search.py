"""Where to look for a lost target: one more region a frame, ever further from where it was last seen."""

import numpy as np

from fastcf.models.tracker._settings import SETTINGS

# Multiples of these, modulo 1, cover the unit square evenly however many are taken.
_PLASTIC_NUMBER = 1.324717957244746
_STRIDES = np.array([1 / _PLASTIC_NUMBER, 1 / _PLASTIC_NUMBER**2])


def search_centre(last_seen: np.ndarray, cell: np.ndarray, frame_size: np.ndarray, lost_frames: int) -> np.ndarray:
    """The centre of the region to search, when the target has been lost for this many frames."""
    clear_side = SETTINGS.cells / 2 * cell  # the middle of a region, which its window hardly dims
    reach = clear_side * (1 + lost_frames // SETTINGS.frames_a_ring)
    margin = np.minimum(clear_side / 4, frame_size / 2)
    low = np.maximum(last_seen - reach, margin)
    high = np.minimum(last_seen + reach, frame_size - margin)
    return low + (high - low) * ((lost_frames + 1) * _STRIDES % 1)
