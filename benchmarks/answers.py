"""Checks that a benchmark's answer is right. Each raises `WrongAnswer`, which `make compare` reports as such."""

import importlib.util
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike


class WrongAnswer(AssertionError):
    pass


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


def require_close(answer: ArrayLike, expected: ArrayLike, tolerance: float, source: str) -> None:
    """fastcf's `answer` must be what `source` gives, to this fraction of the norm."""
    answer, expected = np.ravel(answer), np.ravel(expected)
    require(answer.size == expected.size, f"{source} has {expected.size} values, and fastcf {answer.size}")
    error, norm = float(np.linalg.norm(answer - expected)), float(np.linalg.norm(expected))
    require(error <= tolerance * norm < np.inf, f"{source} differs from fastcf by {error:.3g}, in a norm of {norm:.3g}")


def require_found(found: ArrayLike, boxes: np.ndarray) -> None:
    """Each of the true `boxes` must overlap by over half one of as many boxes, the first of those `found`."""
    found = np.reshape(found, (-1, 4))[: len(boxes)]
    for box in boxes:
        common = np.prod(np.maximum(np.minimum(found, box)[:, 2:] - np.maximum(found, box)[:, :2], 0), axis=1)
        union = np.prod(found[:, 2:] - found[:, :2], axis=1) + np.prod(box[2:] - box[:2]) - common
        require((common > union / 2).any(), f"fastcf missed the object at {box}")


@cache
def naive() -> ModuleType:
    """The tests' oracles. asv puts only this folder on the path."""
    spec = importlib.util.spec_from_file_location("naive", Path(__file__).parents[1] / "tests" / "naive.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
