"""What a detector returns."""

from dataclasses import dataclass

import numpy as np

DEFAULT_LABEL = "object"


@dataclass(frozen=True, eq=False, init=False)
class Detections:
    """What a detector found in one image, best first. Its length is their number.

    Attributes
    ----------
    boxes : array, (n, 4)
        ``(x0, y0, x1, y1)`` on pixel edges, upright and clipped to the image.
    scores : array, (n,)
        From 0 to 1: roughly the fraction of such detections that are right.
    labels : array of str, (n,)
        Each one's class; ``"object"`` if training named none.
    angles : array, (n,)
        Degrees from the examples' pose, anticlockwise on screen, above -180 and up to 180. 0 without `rotations`.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    angles: np.ndarray

    def __init__(
        self, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray | None = None, angles: np.ndarray | None = None
    ) -> None:
        labels = np.full(len(scores), DEFAULT_LABEL) if labels is None else labels
        angles = np.zeros(len(scores)) if angles is None else angles
        vars(self).update(boxes=boxes, scores=scores, labels=labels, angles=angles)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        if len(self) == 0:
            return "<Detections: no boxes>"
        if len(self) == 1:
            return f"<Detections: 1 box, score {self.scores[0]:.3f}>"
        return f"<Detections: {len(self)} boxes, scores {np.max(self.scores):.3f} to {np.min(self.scores):.3f}>"
