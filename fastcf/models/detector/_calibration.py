"""Mapping raw scores to estimates of precision, by a logistic curve fitted to held-out detections."""

from dataclasses import dataclass

import numpy as np

from fastcf.models.detector._candidates import Table


@dataclass(frozen=True)
class CalibrationSettings:
    """The priors matter only while there are few detections to learn from."""

    usual_slope: float = 1.5
    slope_spread: float = 0.7
    least_slope: float = 0.5  # keeps the order of the scores even if nothing was learned
    class_spread: float = 1.0  # of a class's log odds about those of all classes
    detections_per_object: float = 3  # weaker ones lie far from any useful threshold, and would bend the curve
    spare_detections: int = 10
    least_precision: float = 0.2  # at the threshold; for a class that was not learned, few boxes are better than many
    newton_steps: int = 30


CALIBRATION = CalibrationSettings()


@dataclass(frozen=True)
class Calibration:
    """A class's score is ``1 / (1 + exp(slope * (threshold - raw)))``."""

    thresholds: tuple[float, ...]  # one a class
    slope: float

    def to_unit(self, raw: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return _logistic(self.slope * (raw - np.take(self.thresholds, classes)))

    def from_unit(self, score: float) -> np.ndarray:
        """Each class's raw score that is reported as `score`."""
        with np.errstate(divide="ignore"):
            return np.add(self.thresholds, (np.log(score) - np.log1p(-score)) / self.slope)

    def shifted(self, class_index: int, change: float) -> "Calibration":
        """With one class's threshold higher by `change`."""
        thresholds = list(self.thresholds)
        thresholds[class_index] += float(change)
        return Calibration(tuple(thresholds), self.slope)


@dataclass(frozen=True)
class Outcomes(Table):
    """Held-out detections."""

    classes: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    weights: np.ndarray  # how many detections each stands for, where only some of the images were scanned

    def ranked(self, class_index: int) -> "Outcomes":
        """Those of one class, best first."""
        rows = np.flatnonzero(self.classes == class_index)
        return self[rows[np.argsort(-self.scores[rows], kind="stable")]]


def calibrate(outcomes: Outcomes, objects: np.ndarray) -> Calibration:
    """Fit the curve, and put 0.5 where F1 is expected to be best. `objects` is each class's weighted count."""
    by_class = [outcomes.ranked(index) for index in range(len(objects))]
    strongest = [_strongest(ranked, count) for ranked, count in zip(by_class, objects, strict=True)]
    slope, intercepts = fit_logistic(Outcomes.joined(strongest), len(objects))
    thresholds = []
    for ranked, count, intercept in zip(strongest, objects, intercepts, strict=True):
        # One more detection raises F1 just when its chance of being right is above half of F1.
        chance = max(_best_f1(ranked, count) / 2, CALIBRATION.least_precision) if count else 0.5
        thresholds.append(float((np.log(chance / (1 - chance)) - intercept) / slope))
    return Calibration(tuple(thresholds), slope)


def _strongest(ranked: Outcomes, objects: float) -> Outcomes:
    if not objects:
        return ranked[:0]
    count = np.searchsorted(np.cumsum(ranked.weights), CALIBRATION.detections_per_object * objects)
    return ranked[: count + CALIBRATION.spare_detections]


def _best_f1(ranked: Outcomes, objects: float) -> float:
    f1 = 2 * np.cumsum(ranked.weights * ranked.hits) / (objects + np.cumsum(ranked.weights))
    return float(f1.max(initial=0))


def fit_logistic(outcomes: Outcomes, n_classes: int) -> tuple[float, np.ndarray]:
    """One slope, and each class's intercept: Platt's scaling, by iteratively reweighted least squares."""
    n_hits = np.count_nonzero(outcomes.hits)
    # Platt's targets stop short of 0 and 1, so that a few detections never claim certainty.
    targets = np.where(outcomes.hits, (n_hits + 1) / (n_hits + 2), 1 / (len(outcomes) - n_hits + 2))
    weights = outcomes.weights / outcomes.weights.mean()
    centre = float(np.average(outcomes.scores, weights=weights))
    design = np.column_stack([outcomes.scores - centre, np.ones(len(outcomes)), np.eye(n_classes)[outcomes.classes]])
    prior_mean = np.array([CALIBRATION.usual_slope, 0, *[0] * n_classes])
    prior_precision = np.array([CALIBRATION.slope_spread**-2, 1e-3, *[CALIBRATION.class_spread**-2] * n_classes])

    def loss(parameters: np.ndarray) -> float:
        logits = design @ parameters
        misfit = weights @ (np.logaddexp(0, logits) - targets * logits)
        return float(misfit + prior_precision @ (parameters - prior_mean) ** 2 / 2)

    parameters = np.zeros(len(prior_mean))
    for _ in range(CALIBRATION.newton_steps):
        chances = _logistic(design @ parameters)
        gradient = design.T @ (weights * (chances - targets)) + prior_precision * (parameters - prior_mean)
        hessian = (design.T * (weights * chances * (1 - chances))) @ design + np.diag(prior_precision)
        step = np.linalg.solve(hessian, gradient)
        if np.abs(step).max() < 1e-6:
            break
        while loss(parameters - step) > loss(parameters) + 1e-9:
            step /= 2
        parameters -= step
    slope = max(float(parameters[0]), CALIBRATION.least_slope)
    return slope, parameters[1] + parameters[2:] - slope * centre


def _logistic(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
