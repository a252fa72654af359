"""The models, and what they share. Importing them never imports Numba; `fit` does."""

from fastcf.models._inputs import Images, is_path
from fastcf.models._model import Model
from fastcf.models._stored import UnreadArray, check_spectral_state, check_stationary_state
from fastcf.models.background import OnError, background_stats, gather, not_empty, statistics_extractor
from fastcf.models.detector import Detections, Detector
from fastcf.models.landmarks import LandmarkLocalizer, Landmarks
from fastcf.models.patches import PatchClassifier
from fastcf.models.tracker import Tracked, Tracker

__all__ = [
    "Detections",
    "Detector",
    "Images",
    "LandmarkLocalizer",
    "Landmarks",
    "Model",
    "OnError",
    "PatchClassifier",
    "Tracked",
    "Tracker",
    "UnreadArray",
    "background_stats",
    "check_spectral_state",
    "check_stationary_state",
    "gather",
    "is_path",
    "not_empty",
    "statistics_extractor",
]
