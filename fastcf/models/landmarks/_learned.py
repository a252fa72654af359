"""What a localiser learns, and the checks on it when it comes from a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcf._runtime import number, whole_number
from fastcf.models._stored import check_array
from fastcf.models.landmarks._crops import CROP
from fastcf.models.landmarks._methods import Method
from fastcf.models.landmarks._refinement import check_refinement
from fastcf.models.landmarks._sums import SumsState
from fastcf.models.landmarks._views import check_examples


@dataclass(frozen=True)
class Learned:
    """The attributes that docs/landmarks.md describes."""

    filters_: np.ndarray
    span_: float
    counts_: np.ndarray
    sums_: SumsState
    view_side_: int | None
    examples_: dict[str, Any] | None
    refinement_: dict[str, Any] | None
    report_: dict[str, Any] | None


def check_learned(learned: Learned, method: Method, point_names: Sequence[str] | None) -> None:
    """Raise ValueError if it does not fit together or fit the settings. Its arrays may be unread."""
    shape = check_array("filters_", learned.filters_, np.float32, (None, method.n_channels, None, None))
    n_points, _, rows, columns = shape
    if rows != whole_number("the size of filters_", columns, *CROP.size_limits):
        raise ValueError(f"filters_ must be square, got shape {shape}")
    check_array("counts_", learned.counts_, np.int64, (n_points,))
    if point_names is not None and len(point_names) != n_points:
        raise ValueError(f"point_names must name the {n_points} points, got {point_names}")
    number("span_", learned.span_, *CROP.span_limits)
    if learned.sums_:
        _check_counts(learned, method.sums.checked_counts(learned.sums_, shape))
    if (learned.view_side_, learned.examples_, learned.refinement_, learned.report_) != (None,) * 4:
        _check_shape_state(learned, n_points)


def _check_counts(learned: Learned, summed: list[float]) -> None:
    if isinstance(learned.counts_, np.ndarray):
        # Where regressions follow, a sample is in the sums of the points that it lacks as well.
        fits = np.equal if learned.view_side_ is None else np.less_equal
        if not fits(learned.counts_, summed).all():
            raise ValueError("sums_ does not fit counts_")


def _check_shape_state(learned: Learned, n_points: int) -> None:
    side = whole_number("view_side_", learned.view_side_, *CROP.size_limits)
    if learned.examples_ is not None:
        check_examples(learned.examples_, side, n_points)
    if learned.refinement_ is not None:
        check_refinement(learned.refinement_, n_points)
    if learned.report_ is not None:
        whole_number("the objects of report_", learned.report_["objects"], most=2**62)
        for error in learned.report_["errors"]:
            number("each error of report_", error)
