"""What ``evaluate`` reports for a detector."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import fastcf
from fastcf import metrics
from fastcf.cli._classes import require_shared_class
from fastcf.cli._finders import Finder, Found, find_in_dataset
from fastcf.cli._inputs import classes_in
from fastcf.cli._matching import Matches, Truth, match, truth_of
from fastcf.cli._messages import Failures, note
from fastcf.cli._review import Review

if TYPE_CHECKING:
    from fastcf import Dataset


class Scored(NamedTuple):
    report: dict[str, Any]
    plot: Callable[[Any], object]  # draws the curve on given axes
    reviews: list[Review]


class _Case(NamedTuple):
    """One class in one image."""

    found: Found  # at any score
    truth: Truth
    matches: Matches  # at the threshold

    @property
    def n_accepted(self) -> int:
        return len(self.matches.hits.boxes) + len(self.matches.false.boxes)


def score_detector(finder: Finder, dataset: "Dataset", failures: Failures, iou: float, threshold: float) -> Scored:
    """`finder` gives boxes of every score."""
    require_shared_class(finder.classes, classes_in(dataset))
    if unknown := [name for name in classes_in(dataset) if name not in finder.classes]:
        note(f"Left out, since the model was not trained on them: {', '.join(unknown)}.")
    found = find_in_dataset(finder, dataset, failures)

    def case(index: int, name: str) -> _Case:
        of_class = found[index][found[index].labels == name]
        truth = truth_of(dataset, index, name)
        return _Case(of_class, truth, match(of_class[np.asarray(of_class.scores) >= threshold], truth, iou))

    cases = {name: [case(index, name) for index in found] for name in finder.classes}
    by_class: dict[str, dict[str, Any]] = {
        name: _average_precisions(each, iou) | _operating_point(each, iou) for name, each in cases.items()
    }
    measured = {name: figures for name, figures in by_class.items() if figures["boxes"]}
    if not measured:
        raise ValueError("no image that could be read has a box to measure against")
    report = {
        **{key: fmean(each[key] for each in measured.values()) for key in _overlaps(iou)},
        **_operating_point([each for of_class in cases.values() for each in of_class], iou),
        "count_error": _count_error(list(cases.values())),
        "iou": iou,
        "threshold": threshold,
        "photos": len(found),
        "classes": by_class,
    }
    reviews = []
    for position, index in enumerate(found):
        matches = {name: each[position].matches for name, each in cases.items()}
        errors = sum(len(each.missed) + len(each.false.boxes) for each in matches.values())
        reviews.append(Review(dataset.images[index], errors, matches))

    def plot(axes: Any) -> None:
        labels = {name: f"{name}: AP {figures['average_precision']:.3f}" for name, figures in measured.items()}
        curves = {label: metrics.precision_recall(*_columns(cases[name]), iou) for name, label in labels.items()}
        fastcf.plot.precision_recall(curves, ax=axes)

    return Scored(report, plot, reviews)


def _overlaps(iou: float) -> dict[str, float]:
    return {"average_precision": iou, "ap50": 0.5, "ap75": 0.75}


def _columns(cases: Sequence[_Case]) -> tuple[list[Found], list[np.ndarray], list[np.ndarray]]:
    """The first three arguments of the metrics. Each case passes for an image, so classes never match each other."""
    return [each.found for each in cases], [each.truth.boxes for each in cases], [each.truth.ignore for each in cases]


def _average_precisions(cases: Sequence[_Case], iou: float) -> dict[str, float | None]:
    if not any(len(each.truth.boxes) for each in cases):
        return dict.fromkeys(_overlaps(iou))
    return {key: metrics.average_precision(*_columns(cases), overlap) for key, overlap in _overlaps(iou).items()}


def _operating_point(cases: Sequence[_Case], iou: float) -> dict[str, Any]:
    boxes = sum(len(each.truth.boxes) for each in cases)
    hits = sum(len(each.matches.claimed) for each in cases)
    accepted = sum(each.n_accepted for each in cases)
    best_f1, best_threshold = (
        metrics.best_f1(metrics.precision_recall(*_columns(cases), iou)) if boxes else (None, None)
    )
    return {
        "precision": hits / accepted if accepted else None,
        "recall": hits / boxes if boxes else None,
        "f1": 2 * hits / (accepted + boxes) if boxes else None,
        "best_threshold": best_threshold,
        "best_f1": best_f1,
        "count_error": _count_error([cases]),
        "boxes": boxes,
        "found": accepted,
    }


def _count_error(cases_by_class: Sequence[Sequence[_Case]]) -> float:
    """An image's count is that of all the given classes together."""
    found = [[each.n_accepted for each in cases] for cases in cases_by_class]
    truth = [[len(each.truth.boxes) for each in cases] for cases in cases_by_class]
    return metrics.count_error(np.sum(found, axis=0), np.sum(truth, axis=0))
