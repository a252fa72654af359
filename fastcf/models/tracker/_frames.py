"""Reading the pixels near the target, and no others."""

from typing import Any, NamedTuple

import numpy as np

from fastcf.features import crop, image_view, pixel_array
from fastcf.models._inputs import is_path, pixels_of

_ROWS_A_SAMPLE = 2  # source rows that each output row still averages when rows are skipped
_USUAL_SPANS = (1 / 16, 2)  # of the first region's values, where white is 1


def as_frame(image: Any) -> np.ndarray:
    """An (H, W, 1 or 3) view. No pixel of an array is read; `crop` checks those that it needs."""
    return pixels_of(image) if is_path(image) else image_view(pixel_array(image, "image"), "image")


def box_around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def sample_region(frame: np.ndarray, box: np.ndarray, side: int) -> np.ndarray:
    """`crop` to a square, skipping rows of a tall box so that a large target does not cost a scan of the frame."""
    stride = int((box[3] - box[1]) / (side * _ROWS_A_SAMPLE))
    if stride > 1:
        frame = frame[::stride]
        box = box.copy()
        box[1::2] = (box[1::2] - 0.5) / stride + 0.5  # the centres of the rows that are kept stay in place
    return crop(frame, box, (side, side))


class Exposure(NamedTuple):
    """A fixed map of intensities, for sensors that use a sliver of their type's range, and floats up to 255."""

    black: float = 0.0
    gain: float = 1.0

    @classmethod
    def suiting(cls, patch: np.ndarray) -> "Exposure":
        low = float(patch.min())
        span = float(patch.max()) - low
        is_flat = span <= 1e-5 * max(abs(low), 1e-20)  # but for the rounding errors of resampling
        if is_flat or _USUAL_SPANS[0] < span < _USUAL_SPANS[1]:
            return cls()
        return cls(low, 1 / span)

    def apply(self, patch: np.ndarray) -> np.ndarray:
        return patch if self.gain == 1 else (patch - self.black) * self.gain
