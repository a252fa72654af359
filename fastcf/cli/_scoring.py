"""The figures that ``evaluate`` reports, each with a function that draws its curve on given axes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import fastcf
from fastcf import metrics
from fastcf._runtime import progress
from fastcf.cli._finders import Finder, Found, annotated, detecting, find_in_each, locating, point_names_of
from fastcf.cli._messages import Failures
from fastcf.io import fold

if TYPE_CHECKING:
    from fastcf import Dataset, Detector, LandmarkLocalizer

Scored = tuple[dict[str, Any], Callable[[Any], object]]

_EYES = ("left_eye", "right_eye")
_USUAL_THRESHOLD = 0.5


def score_detector(
    detector: "Detector", dataset: "Dataset", failures: Failures, iou: float, settings: dict[str, Any]
) -> Scored:
    found = _run(detecting(detector, settings | {"threshold": 0}), dataset, failures)
    truth, ignore = ([boxes[index] for index in found] for boxes in (dataset.boxes, dataset.ignore))
    curve = metrics.precision_recall(found.values(), truth, ignore, iou)
    average = metrics.average_precision(found.values(), truth, ignore, iou)
    kept = np.count_nonzero(curve.thresholds >= _USUAL_THRESHOLD)
    report = {
        "average_precision": average,
        "iou": iou,
        "precision": float(curve.precision[kept - 1]) if kept else None,
        "recall": float(curve.recall[kept - 1]) if kept else 0.0,
        "threshold": _USUAL_THRESHOLD,
        "photos": len(found),
        "boxes": sum(map(len, truth)),
    }
    return report, lambda axes: fastcf.plot.precision_recall({f"AP {average:.3f}": curve}, ax=axes)


def score_landmarks(
    localizer: "LandmarkLocalizer",
    dataset: "Dataset",
    failures: Failures,
    tolerance: float,
    between: tuple[str, str] | None,
) -> Scored:
    names, (scales, scale_name) = point_names_of(localizer), _scales(dataset, between)
    is_positional = localizer.point_names is None and len(names) == len(dataset.point_names)
    truth = _points(dataset, dataset.point_names if is_positional else names)
    found = _run(locating(localizer, annotated(dataset.images, dataset.boxes)), dataset, failures)
    was_read = np.repeat([index in found for index in range(len(dataset))], list(map(len, dataset.boxes)))
    predicted = np.full_like(truth, np.nan)
    predicted[was_read] = np.concatenate([np.asarray(each.points)[..., :2] for each in found.values()])
    if not (counts := was_read & (scales > 0)).any():
        raise ValueError(f"no object has a {scale_name} to measure by; choose other points with --between")
    predicted, truth, scales = predicted[counts], truth[counts], scales[counts]

    def rate(limit: Any, points: Any = slice(None)) -> Any:
        return metrics.landmark_rate(predicted[:, points], truth[:, points], scales, limit)

    shown = {name: [index] for index, name in enumerate(names) if not np.isnan(truth[:, index]).all()}
    report = {
        "landmark_rate": rate(tolerance),
        "tolerance": tolerance,
        "scale": scale_name,
        "median_error": float(np.nanmedian(metrics.landmark_errors(predicted, truth, scales))),
        "rate_by_point": {name: rate(tolerance, point) for name, point in shown.items()},
        "photos": len(found),
        "boxes": len(truth),
    }
    limits = np.linspace(0, 3 * tolerance, 121)
    labels = (f"Error / {scale_name}", "Share of points")
    return report, lambda axes: fastcf.plot.curves({"": (limits, rate(limits))}, *labels, ax=axes)


def _run(find: Finder, dataset: "Dataset", failures: Failures) -> dict[int, Found]:
    outcomes = progress(find_in_each(find, dataset.images, failures), len(dataset), "evaluating")
    if not (found := {index: outcome for index, outcome in enumerate(outcomes) if outcome}):
        failures.finish(len(dataset))
    return found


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
        boxes = np.concatenate(dataset.boxes)
        return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)), "box side"
    first, second = between or _EYES
    ends = _points(dataset, [first, second])
    return np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), f"distance from {first} to {second}"
