"""The sliding-window detector.

`_cascade` lists the steps of `detect`, and `_training` those of `fit`.
"""

from fastcf.models.detector._detections import Detections
from fastcf.models.detector._detector import Detector
from fastcf.models.detector._methods import METHODS

__all__ = ["METHODS", "Detections", "Detector"]
