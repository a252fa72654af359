"""The landmark localizer."""

from fastcf.models.landmarks._localizer import METHODS, LandmarkLocalizer, Landmarks

__all__ = ["METHODS", "LandmarkLocalizer", "Landmarks"]
