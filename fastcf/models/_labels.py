"""The labels of two classes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import refuse_masked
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
