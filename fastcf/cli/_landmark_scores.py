"""What ``evaluate`` reports for a landmark model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import fastcf
from fastcf import metrics
from fastcf.cli._detector_scores import Scored
from fastcf.cli._finders import Finder, Found, find_in_dataset
from fastcf.cli._matching import Matches, Truth, match
from fastcf.cli._messages import Failures
from fastcf.cli._review import Review
from fastcf.io import fold

if TYPE_CHECKING:
    from fastcf import Dataset

_EYES = ("left_eye", "right_eye")
_FAR_AWAY = 1e12  # stands for the points of an object that the detector missed, so that they count as wrong


def score_landmarks(
    finder: Finder, has_names: bool, dataset: "Dataset", failures: Failures, options: dict[str, Any]
) -> Scored:
    """`finder` gives points in the annotated boxes, or in a detector's."""
    names = finder.point_names
    tolerance = options["tolerance"]
    scales, scale_name = _scales(dataset, options["between"])
    is_positional = not has_names and len(names) == len(dataset.point_names)
    truth = _points(dataset, dataset.point_names if is_positional else names)
    found = find_in_dataset(finder, dataset, failures)

    starts = np.cumsum([0, *map(len, dataset.boxes)])
    predicted = np.full_like(truth, _FAR_AWAY)
    measurable = np.zeros(len(truth), bool)
    reviews = []
    for index, objects in found.items():
        rows = np.arange(starts[index], starts[index + 1])
        matches = _match(objects, Truth(dataset.boxes[index], dataset.ignore[index]), options["iou"])
        predicted[rows[matches.claimed]] = matches.hits.points
        scaled = rows[scales[rows] > 0]
        measurable[scaled] = True
        errors = metrics.landmark_errors(predicted[scaled], truth[scaled], scales[scaled])
        reviews.append(Review(dataset.images[index], np.nansum(errors), {"": matches}, truth[rows]))
    if not measurable.any():
        raise ValueError(f"no object has a {scale_name} to measure by; choose other points with --between")
    predicted, truth, scales = predicted[measurable], truth[measurable], scales[measurable]

    def rate(limit: Any, points: Any = slice(None)) -> Any:
        return metrics.landmark_rate(predicted[:, points], truth[:, points], scales, limit)

    was_found = predicted[:, 0, 0] != _FAR_AWAY
    errors = metrics.landmark_errors(predicted, truth, scales)[was_found]
    shown = {name: [index] for index, name in enumerate(names) if not np.isnan(truth[:, index]).all()}
    report = {
        "landmark_rate": rate(tolerance),
        "tolerance": tolerance,
        "scale": scale_name,
        "median_error": None if np.isnan(errors).all() else float(np.nanmedian(errors)),
        "rate_by_point": {name: rate(tolerance, point) for name, point in shown.items()},
        "photos": len(found),
        "boxes": len(truth),
    }
    if finder.has_scores:
        report["missed_boxes"] = int(np.count_nonzero(~was_found))
        report["false_boxes"] = sum(len(review.matches[""].false.boxes) for review in reviews)
    limits = np.linspace(0, 3 * tolerance, 121)
    labels = (f"Error / {scale_name}", "Fraction of points")
    return Scored(report, lambda axes: fastcf.plot.curves({"": (limits, rate(limits))}, *labels, ax=axes), reviews)


def _match(found: Found, truth: Truth, iou: float) -> Matches:
    if found.scores is None:  # the annotated boxes themselves
        return Matches(found, found[:0], np.arange(len(found.boxes)), truth.boxes[:0])
    return match(found, truth, iou)


def _points(dataset: "Dataset", names: Sequence[str]) -> np.ndarray:
    """The true points by name, since two files may order them differently."""
    known = [fold(name) for name in dataset.point_names]
    missing = [name for name in names if fold(name) not in known]
    if missing or dataset.points is None:
        raise ValueError(
            f"the annotations lack the points {', '.join(missing)}; they have {', '.join(known) or 'none'}"
        )
    return dataset.points[:, [known.index(fold(name)) for name in names]]


def _scales(dataset: "Dataset", between: tuple[str, str] | None) -> tuple[np.ndarray, str]:
    """The length that each object's errors are measured in, NaN where it is unknown; and its name."""
    if between is None and not set(_EYES) <= set(map(fold, dataset.point_names)):
        x0, y0, x1, y1 = np.concatenate(dataset.boxes).T
        return np.sqrt((x1 - x0) * (y1 - y0)), "box side"
    first, second = between or _EYES
    ends = _points(dataset, [first, second])
    return np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), f"distance from {first} to {second}"
