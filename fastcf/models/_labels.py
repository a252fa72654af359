"""The labels of two classes: checking them, sampling by them, and the threshold that parts them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import refuse_masked
from fastcf.metrics import roc_curve
from fastcf.models._inputs import listed


def as_labels(labels: ArrayLike, n_patches: int) -> np.ndarray:
    """Checked (N,) booleans, numbers or strings."""
    labels = listed(labels)
    refuse_masked("labels", labels)
    array = np.asarray(labels)
    if array.dtype == object:  # as pandas holds strings
        if len({isinstance(label, str) for label in array.flat}) > 1:
            raise TypeError("labels must be all strings or all numbers, with none missing")
        array = np.array(array.tolist())
    if array.dtype.kind not in "biufU":
        raise TypeError(f"labels must be booleans, numbers or strings, got {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"labels must have shape (N,), got {array.shape}")
    if len(array) != n_patches:
        raise ValueError(f"labels must have one entry for each of the {n_patches} patches, got {len(array)}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError("labels must be finite, but hold NaN or infinity")
    return array


def two_classes(labels: ArrayLike, n_patches: int) -> tuple[np.ndarray, np.ndarray]:
    """The two sorted classes, and which labels are the second."""
    classes, indices, counts = np.unique(as_labels(labels, n_patches), return_inverse=True, return_counts=True)
    if len(classes) != 2:
        raise ValueError(f"labels must hold both classes and no others, got {classes[:5].tolist()}")
    if counts.min() < 2:
        raise ValueError(f"labels must hold at least two of each class, got one of {classes[counts.argmin()].item()!r}")
    return classes, indices == 1


def check_classes(classes: Any) -> None:
    """Raise ValueError unless these could be what `two_classes` found."""
    if len(np.unique(as_labels(classes, 2))) != 2:
        raise ValueError(f"classes_ must be two different labels, got {classes!r}")


def class_indices(positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the positives, and of the negatives."""
    return np.flatnonzero(positive), np.flatnonzero(~positive)


def balanced_sample(rng: np.random.Generator, positive: np.ndarray, count: int) -> np.ndarray:
    """Sorted indices of up to half of `count` from each class."""
    return np.sort(np.concatenate([rng.permutation(indices)[: count // 2] for indices in class_indices(positive)]))


def stratified_folds(positive: np.ndarray, count: int) -> list[np.ndarray]:
    """Runs of each class, not a shuffle, so that copies of one image that lie together stay together."""
    runs = [np.array_split(indices, count) for indices in class_indices(positive)]
    folds = [np.sort(np.concatenate(pair)) for pair in zip(*runs, strict=True)]
    return [fold for fold in folds if len(fold)]


def best_threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """Half-way between the last score accepted and the first refused, at the best balanced accuracy."""
    curve = roc_curve(scores, positive)
    best = curve.thresholds[np.argmax(curve.true_positive_rate - curve.false_positive_rate)]
    last_accepted = min(best, scores.max())
    first_refused = scores[scores < last_accepted].max(initial=min(scores.min(), last_accepted))
    return float(last_accepted + first_refused) / 2
