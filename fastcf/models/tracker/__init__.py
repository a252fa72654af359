"""Following one object through a video."""

from fastcf.models.tracker._tracker import Tracked, Tracker

__all__ = ["Tracked", "Tracker"]
