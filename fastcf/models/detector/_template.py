"""A linear template, and how its response becomes a score.

Scores here are in standard deviations of the template's response to background.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastcf._runtime import number
from fastcf.geometry import MOST_SIDE
from fastcf.models.detector._window import Window


@dataclass(frozen=True)
class ScoringSettings:
    """Saved detectors rely on these, so a change needs a new format version."""

    size_prior: float = 0.6  # an octave: there are four times as many windows of half the size, but not more objects
    overhang: float = 0.2  # the fraction of an object that may lie outside the image
    filling_gain: float = 0.6  # an object that fills its image has no outline or context to add to its score
    filling_iou: float = 0.6  # with the image, from which a centred box starts to count as filling it
    filling_ramp: float = 0.15  # the further IoU over which that comes in, so that scores do not jump


SCORING = ScoringSettings()


@dataclass(frozen=True, eq=False)
class Template:
    """One view of one class.

    Attributes
    ----------
    weights : float32 array, (K, rows, columns)
    box_shape : (height, width)
        The object's box, in cells, centred on the template and before it is turned.
    angle : float
    class_index : int
    min_size, max_size, typical_size, preferred_size : float
        Box heights in pixels: the range scanned by default, the median in training, and the one up to which
        larger windows are favoured.
    """

    weights: np.ndarray
    box_shape: tuple[float, float]
    angle: float
    class_index: int
    min_size: float
    max_size: float
    typical_size: float
    preferred_size: float

    @property
    def window(self) -> Window:
        _, rows, columns = self.weights.shape
        return Window(rows, columns, *self.box_shape, self.angle)


def size_prior(template: Template, height: float) -> float:
    """What a box of this height adds to its score."""
    return SCORING.size_prior * math.log2(min(height, template.preferred_size) / template.typical_size)


def filling(height: float, width: float, image_height: int, image_width: int) -> float:
    """How far a centred box fills the image, from 0 to 1."""
    common = min(height, image_height) * min(width, image_width)
    overlap = common / (height * width + image_height * image_width - common)
    return min(max((overlap - SCORING.filling_iou) / SCORING.filling_ramp, 0), 1)


def gain_and_prior(template: Template, height: float, filled: float) -> tuple[float, float]:
    """A window's score is ``gain * response + prior``. Filling the image earns a gain, but not a bonus too."""
    prior = size_prior(template, height)
    return 1 + SCORING.filling_gain * filled, min(prior, prior * (1 - filled))


def resized(templates: tuple[Template, ...], min_size: float | None, max_size: float | None) -> tuple[Template, ...]:
    """The templates, set to scan the sizes that the user asked for."""
    if min_size is None and max_size is None:
        return templates
    largest = MOST_SIDE if max_size is None or max_size == math.inf else number("max_size", max_size, 1)
    if min_size is None:
        return tuple(replace(each, min_size=min(each.min_size, largest), max_size=largest) for each in templates)
    smallest = number("min_size", min_size, 1)
    if smallest > largest and max_size is not None:
        raise ValueError(f"min_size must not exceed max_size, got {min_size} and {max_size}")
    return tuple(replace(each, min_size=smallest, max_size=largest) for each in templates)
