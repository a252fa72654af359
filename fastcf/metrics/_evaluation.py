"""A model measured against a whole data set, as ``fastcf evaluate`` reports it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import fastcf
from fastcf import geometry
from fastcf._runtime import map_with_progress, number
from fastcf.metrics._classes import match_classes
from fastcf.metrics._detection import average_precision, best_f1, count_error, precision_recall
from fastcf.metrics._landmarks import landmark_errors, landmark_rate

_EYES = ("left_eye", "right_eye")
_LEAST_IOU = 1e-9
_FAR_AWAY = 1e12  # stands for the points of an object that the detector missed, so that they count as wrong


class ImageResult(NamedTuple):
    """The hits and mistakes in one image.

    Attributes
    ----------
    image : int
        Its index in the data set.
    found : object
        What the model gave for it.
    hits, false : ndarray of int
        Indices into the found boxes. One in an ignore region is neither.
    missed : ndarray of int
        Indices into its true boxes.
    error : float
        The number of false and missed boxes; for landmarks, the sum of the points' relative errors.
    """

    image: int
    found: Any
    hits: np.ndarray
    false: np.ndarray
    missed: np.ndarray
    error: float


class Evaluation(NamedTuple):
    """How a model did on a data set.

    Attributes
    ----------
    report : dict
        The figures that ``fastcf evaluate --json`` prints. A detector's has each class's under ``"classes"``.
    curves : dict
        For each class that has boxes, its `PrecisionRecall`. For landmarks, ``"points"`` has errors and their rates.
    images : list of ImageResult
        The worst first.
    """

    report: dict[str, Any]
    curves: dict[str, Any]
    images: list[ImageResult]


def evaluate_detector(
    detector: Any,
    dataset: fastcf.Dataset,
    *,
    classes: Sequence[str] | None = None,
    iou: float = 0.5,
    threshold: float = 0.5,
) -> Evaluation:
    """Measure a detector's average precision, precision, recall and counts, for each class and over all.

    Parameters
    ----------
    detector : Detector or iterable
        Or what it found in each image at any score, with ``.boxes``, ``.scores`` and ``.labels``; None skips an image.
    dataset : Dataset
    classes : sequence of str, optional
        Those to measure; by default the detector's, or else the data set's. `match_classes` pairs the names.
    iou : float
        The least intersection over union that makes a match.
    threshold : float
        The least score that counts in precision, recall, counts and mistakes.

    Returns
    -------
    Evaluation
    """
    threshold = number("threshold", threshold)
    annotated = sorted({label for labels in dataset.labels for label in labels})
    chosen = None if classes is None else list(match_classes(classes, annotated, list(dataset.category_ids)).values())
    learned = getattr(detector, "classes_", annotated if classes is None else classes)
    names = match_classes(learned, chosen or annotated, [*annotated, *dataset.category_ids])
    classes = list(dict.fromkeys(names.values() if chosen is None else chosen))
    if not set(classes) & set(annotated):
        raise ValueError(f"the data set has no box of the classes {classes}; it has {annotated}")
    found = detector
    if hasattr(detector, "detect"):
        found = map_with_progress(lambda image: detector.detect(image, threshold=0), dataset.images, "evaluating")
    cases: dict[str, list[_Case]] = {name: [] for name in classes}
    images = []
    for index, objects in _numbered(found, dataset):
        boxes, scores = geometry.as_scored_boxes(objects, f"the detections of image {index}")
        order = geometry.best_first(scores)
        labels = np.array([names.get(label, label) for label in objects.labels], str)
        parts = []
        for name in classes:
            rows = order[labels[order] == name]
            true_rows = np.flatnonzero([label == name for label in dataset.labels[index]])
            truth, ignore = dataset.boxes[index][true_rows], _regions(dataset, index, name)
            kept = rows[scores[rows] >= threshold]
            is_hit, is_false, claimed = geometry.judge_boxes(boxes[kept], truth, ignore, iou)
            parts.append((kept[is_hit], kept[is_false], np.delete(true_rows, claimed)))
            cases[name].append(_Case((boxes[rows], scores[rows]), truth, ignore, len(claimed), int(is_false.sum())))
        hits, false, missed = map(np.concatenate, zip(*parts, strict=True))
        images.append(ImageResult(index, objects, hits, false, missed, len(false) + len(missed)))

    measured = {name: _columns(each) for name, each in cases.items() if any(len(case.truth) for case in each)}
    if not measured:
        raise ValueError(f"no image with results has a box of {', '.join(classes)} to measure against")
    overlaps = {"average_precision": iou, "ap50": 0.5, "ap75": 0.75}
    by_class: dict[str, dict[str, Any]] = {
        name: {
            key: average_precision(*measured[name], at) if name in measured else None for key, at in overlaps.items()
        }
        | _operating_point([each], iou)
        for name, each in cases.items()
    }
    report = {key: fmean(by_class[name][key] for name in measured) for key in overlaps}
    report |= _operating_point(list(cases.values()), iou)
    curves = {name: precision_recall(*columns, iou) for name, columns in measured.items()}
    settings = {"iou": iou, "threshold": threshold, "photos": len(images), "classes": by_class}
    return Evaluation(report | settings, curves, sorted(images, key=lambda image: -image.error))


def evaluate_localizer(
    localizer: Any,
    dataset: fastcf.Dataset,
    *,
    point_names: Sequence[str] | None = None,
    tolerance: float = 0.1,
    between: tuple[str, str] | None = None,
    iou: float = 0.5,
) -> Evaluation:
    """Measure the fraction of points that a localiser puts within a tolerance, in the annotated boxes.

    Parameters
    ----------
    localizer : LandmarkLocalizer or iterable
        Or what it found in each image, with ``.points`` of shape (n, L, 2); None skips an image. Points sought in a
        detector's boxes come with its ``.boxes`` and ``.scores``, and those of an object that it missed are wrong.
    dataset : Dataset
    point_names : sequence of str, optional
        The names of the L points; by default the localiser's, or else the data set's.
    tolerance : float
        The greatest error, as a fraction of the object's scale.
    between : (str, str), optional
        The points whose distance is the scale; by default the eyes, or without them the root of the box's area.
    iou : float
        The least intersection over union that matches a detector's box with a true one.

    Returns
    -------
    Evaluation
    """
    iou = number("iou", iou, least=_LEAST_IOU, most=1)
    names = point_names or getattr(localizer, "point_names", None) or dataset.point_names
    scales, scale_name = _scales(dataset, between)
    truth = _points(dataset, names)

    def locate(index: int) -> SimpleNamespace:
        points = [localizer.predict(dataset.images[index], box).points for box in dataset.boxes[index]]
        return SimpleNamespace(boxes=dataset.boxes[index], points=np.array(points or truth[:0]))

    is_model = hasattr(localizer, "predict")
    found = map_with_progress(locate, range(len(dataset)), "evaluating") if is_model else localizer
    starts = np.cumsum([0, *map(len, dataset.boxes)])
    predicted = np.full_like(truth, _FAR_AWAY)
    measurable = np.zeros(len(truth), bool)
    images = []
    for index, objects in _numbered(found, dataset):
        rows = np.arange(starts[index], starts[index + 1])
        hits = claimed = np.arange(len(rows))
        false = hits[:0]
        if has_detector := getattr(objects, "scores", None) is not None:
            boxes, scores = geometry.as_scored_boxes(objects, f"the detections of image {index}")
            order = geometry.best_first(scores)
            is_hit, is_false, claimed = geometry.judge_boxes(
                boxes[order], dataset.boxes[index], dataset.ignore[index], iou
            )
            hits, false = order[is_hit], order[is_false]
        if (shape := np.shape(objects.points)) != (len(boxes if has_detector else rows), len(names), 2):
            raise ValueError(f"each box needs the points {', '.join(names)}, but image {index} has the shape {shape}")
        predicted[rows[claimed]] = np.asarray(objects.points)[hits]
        scaled = rows[scales[rows] > 0]
        measurable[scaled] = True
        error = float(np.nansum(landmark_errors(predicted[scaled], truth[scaled], scales[scaled])))
        images.append(ImageResult(index, objects, hits, false, np.delete(np.arange(len(rows)), claimed), error))
    if not measurable.any():
        raise ValueError(f"no object has a {scale_name} to measure by; choose other points to measure between")
    predicted, truth, scales = predicted[measurable], truth[measurable], scales[measurable]

    def rate(limit: Any, points: Any = slice(None)) -> Any:
        return landmark_rate(predicted[:, points], truth[:, points], scales, limit)

    was_found = predicted[:, 0, 0] != _FAR_AWAY
    errors = landmark_errors(predicted, truth, scales)[was_found]
    shown = {name: [index] for index, name in enumerate(names) if not np.isnan(truth[:, index]).all()}
    report = {
        "landmark_rate": rate(tolerance),
        "tolerance": tolerance,
        "scale": scale_name,
        "median_error": None if np.isnan(errors).all() else float(np.nanmedian(errors)),
        "rate_by_point": {name: rate(tolerance, point) for name, point in shown.items()},
        "photos": len(images),
        "boxes": len(truth),
    }
    if has_detector:
        report |= {"missed_boxes": int((~was_found).sum()), "false_boxes": sum(len(image.false) for image in images)}
    limits = np.linspace(0, 3 * tolerance, 121)
    return Evaluation(report, {"points": (limits, rate(limits))}, sorted(images, key=lambda image: -image.error))


class _Case(NamedTuple):
    """One class in one image. It passes for an image in the metrics, so classes never match each other."""

    found: tuple[np.ndarray, np.ndarray]  # boxes and scores, at any score
    truth: np.ndarray
    ignore: np.ndarray
    hits: int  # at the threshold
    false: int


def _numbered(found: Iterable[Any], dataset: fastcf.Dataset) -> Iterator[tuple[int, Any]]:
    if len(entries := list(found)) != len(dataset):
        raise ValueError(f"the results must have one entry for each of the {len(dataset)} images, got {len(entries)}")
    return ((index, entry) for index, entry in enumerate(entries) if entry is not None)


def _regions(dataset: fastcf.Dataset, index: int, name: str) -> np.ndarray:
    """An ignore region without a class holds for every class."""
    if not dataset.ignore_labels:
        return dataset.ignore[index]
    return dataset.ignore[index][np.array([label in (name, None) for label in dataset.ignore_labels[index]], bool)]


def _columns(cases: Sequence[_Case]) -> tuple[list[Any], list[np.ndarray], list[np.ndarray]]:
    return [case.found for case in cases], [case.truth for case in cases], [case.ignore for case in cases]


def _operating_point(cases_by_class: Sequence[Sequence[_Case]], iou: float) -> dict[str, Any]:
    """The figures of these classes together."""
    counts = [[(len(case.truth), case.hits, case.hits + case.false) for case in cases] for cases in cases_by_class]
    by_image = np.sum(counts, axis=0)
    boxes, hits, accepted = by_image.sum(axis=0).tolist()
    columns = _columns([case for cases in cases_by_class for case in cases])
    highest_f1, best_threshold = best_f1(precision_recall(*columns, iou)) if boxes else (None, None)
    return {
        "precision": hits / accepted if accepted else None,
        "recall": hits / boxes if boxes else None,
        "f1": 2 * hits / (accepted + boxes) if boxes else None,
        "best_threshold": best_threshold,
        "best_f1": highest_f1,
        "count_error": count_error(by_image[:, 2], by_image[:, 0]),
        "boxes": boxes,
        "found": accepted,
    }


def _points(dataset: fastcf.Dataset, names: Sequence[str]) -> np.ndarray:
    """The true points by name, since two files may order them differently."""
    known = [name.casefold() for name in dataset.point_names]
    missing = [name for name in names if name.casefold() not in known]
    if missing or dataset.points is None:
        raise ValueError(
            f"the annotations lack the points {', '.join(missing)}; they have {', '.join(known) or 'none'}"
        )
    return dataset.points[:, [known.index(name.casefold()) for name in names]]


def _scales(dataset: fastcf.Dataset, between: tuple[str, str] | None) -> tuple[np.ndarray, str]:
    """The length that each object's errors are measured in, NaN where it is unknown; and its name."""
    if between is None and not set(_EYES) <= set(map(str.casefold, dataset.point_names)):
        x0, y0, x1, y1 = np.concatenate(dataset.boxes).T
        return np.sqrt((x1 - x0) * (y1 - y0)), "box side"
    first, second = between or _EYES
    ends = _points(dataset, [first, second])
    return np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1), f"distance from {first} to {second}"
