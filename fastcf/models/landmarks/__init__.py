"""The landmark localiser."""

from fastcf.models.landmarks._localizer import LandmarkLocalizer, Landmarks
from fastcf.models.landmarks._methods import METHODS

__all__ = ["METHODS", "LandmarkLocalizer", "Landmarks"]
