"""Choosing the score that becomes 0.5, and mapping scores to the range 0 to 1."""

import math

import numpy as np

# Raw scores are in standard deviations of the response to background.
_SLOPE = 2.5
_BLUR = 0.3  # smooths the counts, which puts the threshold mid-way when the classes are apart
_USUAL_FALSE_SCORE = 3.5  # what clutter reaches, even if the training photos have none
_CLUTTER = 1.4  # detection scans smaller sizes than training does, and so meets more false windows
_WEAK_F1 = 0.3
_SEARCH_GAIN = 0.15  # a scan takes the best of several windows near an object, which beats a random one


def best_threshold(true_scores: np.ndarray, objects: int, false_scores: np.ndarray, coverage: float) -> float:
    """The threshold with the best F1, from held-out scores. False ones come from a share of the photos."""
    true_scores = true_scores + _SEARCH_GAIN
    thresholds = np.linspace(0, max(true_scores.max(), _USUAL_FALSE_SCORE), 400)

    def count_above(scores: np.ndarray) -> np.ndarray:
        return (0.5 + 0.5 * np.tanh((scores - thresholds[:, None]) / _BLUR)).sum(axis=1)

    hits = count_above(true_scores) * objects / len(true_scores)
    false = _CLUTTER * count_above(false_scores) / coverage + 0.2 * objects * count_above(
        np.array([_USUAL_FALSE_SCORE])
    )
    f1 = 2 * hits / (objects + hits + false)
    if f1.max() < _WEAK_F1:  # only each photo's best false detections are counted, which flatters low thresholds
        f1[thresholds < _USUAL_FALSE_SCORE] = -1
    return float(thresholds[np.argmax(f1)])


def single_example_threshold(own_score: float) -> float:
    """With nothing to hold out: other objects reach a fraction of the one that the template was made from."""
    return min(max(_USUAL_FALSE_SCORE, 0.35 * own_score), 0.7 * own_score)


def to_unit(scores: np.ndarray, threshold: float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, _SLOPE * (threshold - scores)))


def from_unit(score: float, threshold: float) -> float:
    return -math.inf if score <= 0 else math.inf if score >= 1 else threshold + math.log(score / (1 - score)) / _SLOPE
