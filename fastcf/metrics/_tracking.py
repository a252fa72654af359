"""Accuracy of trackers, as the Object Tracking Benchmark (OTB) measures it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf import geometry
from fastcf._runtime import number

_Floats = NDArray[np.float64]
_IOU_STEPS = 20
_FRAMES_AT_ONCE = 64  # `geometry.iou` compares all pairs, of which only the diagonal is wanted


class SuccessCurve(NamedTuple):
    """How often a tracker's box overlaps the true one.

    Attributes
    ----------
    thresholds : ndarray, shape (21,)
        0, 0.05, ..., 1.
    success_rate : ndarray, shape (21,)
        The fraction of frames whose IoU exceeds each threshold.
    """

    thresholds: _Floats
    success_rate: _Floats

    @property
    def auc(self) -> float:
        """The mean of the success rates."""
        return float(self.success_rate.mean())


def track_iou(predicted: ArrayLike, truth: ArrayLike) -> _Floats:
    """Intersection over union of the predicted and the true box in each frame.

    Parameters
    ----------
    predicted, truth : array_like, shape (N, 4)
        One ``(x0, y0, x1, y1)`` a frame. A row of NaN says that there is no box.

    Returns
    -------
    ndarray, shape (N,)
        NaN where there is no true box, and otherwise 0 where there is no predicted one.
    """
    predicted, truth = _as_tracks(predicted, truth)
    overlaps = np.where(_has_box(truth), 0.0, np.nan)
    both = np.flatnonzero(_has_box(predicted) & _has_box(truth))
    for start in range(0, len(both), _FRAMES_AT_ONCE):
        frames = both[start : start + _FRAMES_AT_ONCE]
        overlaps[frames] = geometry.iou(predicted[frames], truth[frames]).diagonal()
    return np.minimum(overlaps, 1)  # rounding must not pass the last threshold


def success_curve(predicted: ArrayLike, truth: ArrayLike) -> SuccessCurve:
    """The fraction of one video's frames whose IoU exceeds 0, 0.05, ..., 1.

    Parameters
    ----------
    predicted, truth
        As for `track_iou`. Frames without a true box are left out.

    Returns
    -------
    SuccessCurve
    """
    overlaps = track_iou(predicted, truth)
    thresholds = np.arange(_IOU_STEPS + 1) / _IOU_STEPS
    return SuccessCurve(thresholds, (overlaps[~np.isnan(overlaps), None] > thresholds).mean(axis=0))


def success_auc(predicted: ArrayLike, truth: ArrayLike) -> float:
    """The area under one video's success curve. Benchmarks average it over their videos.

    Parameters
    ----------
    predicted, truth
        As for `success_curve`.

    Returns
    -------
    float
        From 0 to 20/21, since no IoU exceeds the last threshold.

    Examples
    --------
    >>> success_auc([[0, 0, 10, 10]], [[0, 0, 10, 20]]) == 10 / 21
    True
    """
    return success_curve(predicted, truth).auc


def center_precision(predicted: ArrayLike, truth: ArrayLike, threshold: float = 20.0) -> float:
    """The fraction of one video's frames in which the predicted centre is near the true one.

    Parameters
    ----------
    predicted, truth
        As for `success_curve`.
    threshold : float
        The greatest distance that counts, in pixels.

    Returns
    -------
    float
    """
    predicted, truth = _as_tracks(predicted, truth)
    errors = (predicted - truth)[_has_box(truth)]
    distances = np.linalg.norm(errors[:, :2] + errors[:, 2:], axis=1) / 2
    return float(np.mean(distances <= number("threshold", threshold)))


def _has_box(track: _Floats) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(track).all(axis=1))


def _as_track(value: ArrayLike, name: str) -> _Floats:
    track = geometry.as_floats(name, value)
    if track.ndim != 2 or track.shape[1] != 4:
        raise ValueError(f"{name} must have shape (N, 4), one box a frame, got {track.shape}")
    # A valid box stands in for the missing ones, so that an error gives the right frame number.
    geometry.as_boxes(np.where(_has_box(track)[:, None], track, (0, 0, 1, 1)), name)
    return track


def _as_tracks(predicted: ArrayLike, truth: ArrayLike) -> tuple[_Floats, _Floats]:
    predicted = _as_track(predicted, "predicted")
    truth = _as_track(truth, "truth")
    if len(predicted) != len(truth):
        raise ValueError(f"predicted must have a box for each of the {len(truth)} frames, got {len(predicted)}")
    if not _has_box(truth).any():
        raise ValueError("truth must hold at least one box")
    return predicted, truth
