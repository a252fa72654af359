"""Choosing the score that becomes 0.5, and mapping scores to the range 0 to 1."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CalibrationSettings:
    """Raw scores are in standard deviations of the response to background."""

    slope: float = 2.5  # of the logistic map; saved detectors rely on it
    candidates: int = 400  # thresholds tried, which leaves steps far finer than `blur`
    blur: float = 0.3  # smooths the counts, which puts the threshold mid-way when the classes are apart
    clutter_score: float = 3.5  # what clutter reaches, even if the training images have none
    clutter_per_object: float = 0.2  # the false detections that are assumed to lie at that score
    false_gain: float = 1.4  # detection scans smaller sizes than training does, and so meets more false windows
    weak_f1: float = 0.3  # below it the class was not learned, and few detections are better than many
    search_gain: float = 0.15  # a scan takes the best of several windows near an object, which beats a random one
    # Other objects reach about these fractions of the score of the only example.
    least_own_fraction: float = 0.35
    most_own_fraction: float = 0.7


CALIBRATION = CalibrationSettings()


def best_threshold(true_scores: np.ndarray, objects: int, false_scores: np.ndarray, coverage: float) -> float:
    """The threshold with the best F1, from held-out scores. False ones come from a fraction of the images."""
    true_scores = true_scores + CALIBRATION.search_gain
    thresholds = np.linspace(0, max(true_scores.max(), CALIBRATION.clutter_score), CALIBRATION.candidates)

    def count_above(scores: np.ndarray) -> np.ndarray:
        return (0.5 + 0.5 * np.tanh((scores - thresholds[:, None]) / CALIBRATION.blur)).sum(axis=1)

    hits = count_above(true_scores) * objects / len(true_scores)
    seen_false = CALIBRATION.false_gain * count_above(false_scores) / coverage
    assumed_false = CALIBRATION.clutter_per_object * objects * count_above(np.array([CALIBRATION.clutter_score]))
    f1 = 2 * hits / (objects + hits + (seen_false + assumed_false))
    if f1.max() < CALIBRATION.weak_f1:
        # Only each image's best false detections are counted, which flatters low thresholds.
        f1[thresholds < CALIBRATION.clutter_score] = -1
    return float(thresholds[np.argmax(f1)])


def single_example_threshold(own_score: float) -> float:
    """With nothing to hold out: a fraction of the score of the object that the template was made from."""
    above_clutter = max(CALIBRATION.clutter_score, CALIBRATION.least_own_fraction * own_score)
    return min(above_clutter, CALIBRATION.most_own_fraction * own_score)


def to_unit(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Map raw scores to the range 0 to 1, with `threshold` at 0.5."""
    return np.exp(-np.logaddexp(0, CALIBRATION.slope * (threshold - scores)))


def from_unit(score: float, threshold: float) -> float:
    """The inverse of `to_unit`."""
    if score <= 0:
        return -math.inf
    if score >= 1:
        return math.inf
    return threshold + math.log(score / (1 - score)) / CALIBRATION.slope
