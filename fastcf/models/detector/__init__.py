"""The sliding-window detector."""

from fastcf.models.detector._detector import METHODS, Detections, Detector

__all__ = ["METHODS", "Detections", "Detector"]
