"""What a detector returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in one image, best first. Its length is their number.

    Attributes
    ----------
    boxes : array, (n, 4)
        ``(x0, y0, x1, y1)`` on pixel edges, clipped to the image.
    scores : array, (n,)
        From 0 to 1.
    """

    boxes: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        if len(self) == 0:
            return "<Detections: no boxes>"
        if len(self) == 1:
            return f"<Detections: 1 box, score {self.scores[0]:.3f}>"
        return f"<Detections: {len(self)} boxes, scores {np.max(self.scores):.3f} to {np.min(self.scores):.3f}>"
