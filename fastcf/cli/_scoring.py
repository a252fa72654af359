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
_DEFAULT_THRESHOLD = 0.5


def score_detector(
    detector: "Detector", dataset: "Dataset", failures: Failures, iou: float, settings: dict[str, Any]
) -> Scored:
    found = _run(detecting(detector, settings | {"threshold": 0}), dataset, failures)
    truth = [dataset.boxes[index] for index in found]
    ignore = [dataset.ignore[index] for index in found]
    curve = metrics.precision_recall(found.values(), truth, ignore, iou)
    average = metrics.average_precision(found.values(), truth, ignore, iou)
    n_accepted = np.count_nonzero(curve.thresholds >= _DEFAULT_THRESHOLD)
    report = {
        "average_precision": average,
        "iou": iou,
        "precision": float(curve.precision[n_accepted - 1]) if n_accepted else None,
        "recall": float(curve.recall[n_accepted - 1]) if n_accepted else 0.0,
        "threshold": _DEFAULT_THRESHOLD,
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
    names = point_names_of(localizer)
    scales, scale_name = _scales(dataset, between)
    is_positional = localizer.point_names is None and len(names) == len(dataset.point_names)
    truth = _points(dataset, dataset.point_names if is_positional else names)
    found = _run(locating(localizer, annotated(dataset.images, dataset.boxes)), dataset, failures)
    was_read = np.repeat([index in found for index in range(len(dataset))], list(map(len, dataset.boxes)))
    predicted = np.full_like(truth, np.nan)
    predicted[was_read] = np.concatenate([np.asarray(each.points) for each in found.values()])
    measurable = was_read & (scales > 0)
    if not measurable.any():
        raise ValueError(f"no object has a {scale_name} to measure by; choose other points with --between")
    predicted, truth, scales = predicted[measurable], truth[measurable], scales[measurable]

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
    labels = (f"Error / {scale_name}", "Fraction of points")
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
        x0, y0, x1, y1 = np.concatenate(dataset.boxes).T
        return np.sqrt((x1 - x0) * (y1 - y0)), "box side"
    first, second = between or _EYES
    ends = _points(dataset, [first, second])
    return np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), f"distance from {first} to {second}"
