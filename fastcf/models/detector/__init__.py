"""The sliding-window detector.

Detection is `_scanning`, `_decoding` and `_suppression` of a `_template`. `_training` lists the steps of `fit`.
"""

from fastcf.models.detector._detections import Detections
from fastcf.models.detector._detector import Detector
from fastcf.models.detector._methods import METHODS

__all__ = ["METHODS", "Detections", "Detector"]
