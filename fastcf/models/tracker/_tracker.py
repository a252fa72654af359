"""The public tracker, and its decisions in each frame."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf.geometry import as_boxes, check_in_pixels, check_inside
from fastcf.models._inputs import Image
from fastcf.models.tracker._frames import as_frame, box_around
from fastcf.models.tracker._position import PositionModel, Sighting, View
from fastcf.models.tracker._search import search_centre
from fastcf.models.tracker._settings import SETTINGS
from fastcf.models.tracker._size import SizeModel

_LEAST_PEAK = 1e-3  # a blank first frame gives none
_MOST_FRAME_SIDES = 10  # in a side of the first box


class Tracked(NamedTuple):
    """Where the target is in one frame.

    Attributes
    ----------
    box : float64 array, (4,)
        ``(x0, y0, x1, y1)``, which may cross the border. It is only a guess unless `found` is true.
    score : float
        Confidence from 0 to 1. It is not a probability.
    found : bool
        Whether the score is above 0.5.
    """

    box: np.ndarray
    score: float
    found: bool


class Tracker:
    """Follow one object's position, scale and aspect through a video, and say when it is lost.

    A tracker is deterministic and can be pickled between frames. Use one for each target, and each from one
    thread at a time.

    Examples
    --------
    >>> scene = np.random.default_rng(0).random((120, 160))
    >>> tracker = Tracker().init(scene, (60, 40, 100, 80))
    >>> result = tracker.update(np.roll(scene, 7, axis=1))
    >>> result.box.round().tolist(), result.found
    ([67.0, 40.0, 107.0, 80.0], True)
    """

    def __init__(self) -> None:
        self._track: _Track | None = None

    def init(self, image: Image, box: ArrayLike) -> Self:
        """Start on a target, forgetting any earlier one. All compiling and planning happens here.

        Parameters
        ----------
        image : array, (H, W) or (H, W, 1|3|4), or a path
            Unsigned integers or floats, with any strides.
        box : (x0, y0, x1, y1)
            The target, on pixel edges. Part of it may lie outside the image.

        Returns
        -------
        self
        """
        frame = as_frame(image)
        self._track = _Track(frame, _as_target(box, frame))
        return self

    def update(self, image: Image) -> Tracked:
        """Find the target in the next frame, and learn from it.

        Parameters
        ----------
        image : array or path
            Of the first frame's height and width. Only pixels near the target are read, or checked for NaN.

        Returns
        -------
        Tracked
            ``box``, ``score`` and ``found``.
        """
        if self._track is None:
            raise ValueError("this Tracker has no target; call init(image, box) first")
        frame = as_frame(image)
        width, height = self._track.frame_size.tolist()
        if frame.shape[:2] != (height, width):
            raise ValueError(
                f"image is {frame.shape[1]} pixels wide and {frame.shape[0]} tall, but the first was {width} by "
                f"{height}; resize it, or call init again"
            )
        return self._track.advance(frame)

    def __repr__(self) -> str:
        return "Tracker()"


def _as_target(box: ArrayLike, frame: np.ndarray) -> np.ndarray:
    boxes = as_boxes(box, "box")
    if len(boxes) != 1:
        raise ValueError(f"box must be one (x0, y0, x1, y1), got {len(boxes)}; use a Tracker for each target")
    check_inside(boxes, frame.shape, "the image")
    check_in_pixels(boxes, "box")
    if (boxes[0, 2:] - boxes[0, :2]).max() > _MOST_FRAME_SIDES * max(frame.shape[:2]):
        raise ValueError(f"box {tuple(boxes[0].tolist())} is far larger than the image, of shape {frame.shape[:2]}")
    return boxes[0]


class _Track:
    """All that is known of one target. Points and sizes are (x, y) arrays, in pixels."""

    def __init__(self, frame: np.ndarray, box: np.ndarray) -> None:
        self.frame_size = np.array(frame.shape[1::-1])
        self.centre = (box[:2] + box[2:]) / 2
        self.size = np.maximum(box[2:] - box[:2], SETTINGS.least_side)
        self.box_fraction = (box[2:] - box[:2]) / self.size
        self.largest_size = np.maximum(self.size, self.frame_size)
        self.velocity = np.zeros(2)

        self.position = PositionModel(frame, self.centre, self.size)
        view = self.position.view(frame, self.centre, self.size)
        sighting = self.position.locate(view)._replace(shift=np.zeros(2))
        self.sizes = SizeModel(sighting, self.position.target_cells)
        self.appearance = self.position.appearance(view)
        self.usual_peak = max(sighting.peak, _LEAST_PEAK)
        self.likeness = self.usual_likeness = sighting.likeness
        self.sightings = 1
        self.lost_frames = 0
        self.is_hidden = False
        self.evidence = self._evidence(sighting)

    def advance(self, frame: np.ndarray) -> Tracked:
        view = self.position.view(frame, self.centre + SETTINGS.momentum * self.velocity, self.size)
        if self.evidence > 1 and self._is_unchanged(view):
            return self._result()
        near = self.position.locate(view)
        is_visible = self._visibility(near) > 1
        far = None if is_visible and self.evidence > 1 else self._search(frame, near)
        # The frame has now been read, so one that was refused has changed nothing.
        if far is not None:
            self._jump_to(far)
        elif is_visible:
            self._follow(near)
        else:
            self._wait(near)
        self.lost_frames = 0 if self.evidence > 1 else self.lost_frames + 1
        return self._result()

    def _is_unchanged(self, view: View) -> bool:
        """Whether the box shows what it did at the last move, so that any new estimate would be jitter."""
        change = self.position.appearance(view) - self.appearance
        contrast = self.appearance - self.appearance.mean(axis=(1, 2), keepdims=True)
        return bool(np.vdot(change, change) <= SETTINGS.still**2 * np.vdot(contrast, contrast))

    def _visibility(self, sighting: Sighting) -> float:
        """Above 1 if the peak is high enough to follow."""
        least = SETTINGS.regained_above if self.is_hidden else SETTINGS.lost_below
        return sighting.peak / (least * self.usual_peak)

    def _evidence(self, sighting: Sighting) -> float:
        """Above 1 if there is something to follow, and it still resembles the target."""
        least = max(SETTINGS.least_likeness, SETTINGS.least_fraction * self.usual_likeness)
        return min(self._visibility(sighting), self.likeness / least)

    def _search(self, frame: np.ndarray, near: Sighting) -> Sighting | None:
        """Try one more region, with the slow filter, since the present one may have learned an occluder."""
        centre = search_centre(self.centre, near.view.cell, self.frame_size, self.lost_frames)
        far = self.position.locate(self.position.view(frame, centre, self.size), from_memory=True)
        least = max(SETTINGS.jump_likeness, SETTINGS.jump_fraction * self.usual_likeness)
        is_better = far.likeness > max(least, SETTINGS.jump_margin * near.likeness)
        return far if is_better and far.peak > _LEAST_PEAK else None

    def _jump_to(self, sighting: Sighting) -> None:
        self.position.revert()
        self.likeness = sighting.likeness
        self.usual_peak = min(self.usual_peak, SETTINGS.jump_margin * sighting.peak)  # the slow filter's are lower
        self._follow(sighting)
        self.velocity = np.zeros(2)

    def _wait(self, sighting: Sighting) -> None:
        """The target is hidden: hold the box, and learn nothing."""
        self.evidence = self._evidence(sighting)
        self.velocity = np.zeros(2)
        self.is_hidden = True

    def _follow(self, sighting: Sighting) -> None:
        self.likeness += SETTINGS.likeness_rate * (sighting.likeness - self.likeness)
        self.evidence = self._evidence(sighting)
        self._move_to(sighting)
        self._learn(sighting)
        self.is_hidden = False

    def _move_to(self, sighting: Sighting) -> None:
        if not self.is_hidden:
            self.velocity = (self.velocity + sighting.centre - self.centre) / 2
        # The centre never moves further out of the frame, where there is nothing to see.
        self.centre = sighting.centre.clip(np.minimum(self.centre, 0), np.maximum(self.centre, self.frame_size))
        trust = min(sighting.peak / self.usual_peak, 1) ** 2  # a half-covered target looks smaller than it is
        self.size = (self.size * self.sizes.follow(sighting) ** trust).clip(SETTINGS.least_side, self.largest_size)

    def _learn(self, sighting: Sighting) -> None:
        self.position.learn(sighting)
        self.appearance = self.position.appearance(sighting.view)
        self.sightings += 1
        self.usual_peak += max(SETTINGS.peak_rate, 1 / self.sightings) * (sighting.peak - self.usual_peak)
        if self.evidence > 1:
            self.position.remember()
            rate = max(SETTINGS.memory_rate, 1 / self.sightings)
            self.usual_likeness += rate * (sighting.likeness - self.usual_likeness)

    def _result(self) -> Tracked:
        odds = max(self.evidence, 0.0) ** 2
        score = odds / (1 + odds)
        return Tracked(box_around(self.centre, self.size * self.box_fraction), score, score > 0.5)
