"""Running sums for the filters of L points, any of which may be missing from a sample.

Their state is plain data and the solvers are imported late, so that loading a model does not import Numba.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcf._runtime import whole_number
from fastcf.models._stored import check_spectral_state, check_sums

if TYPE_CHECKING:
    from fastcf.solvers import SpectralStats

SumsState = list[dict[str, Any]]  # as docs/model-files.md describes `sums_`


class _Group(NamedTuple):
    """Points that the same samples have shown, and statistics with a target for each."""

    points: np.ndarray
    stats: "SpectralStats"


class SharedSums:
    """Points that the same samples have shown share their statistics, and so one factorisation."""

    def __init__(self, state: SumsState, n_points: int, reg: float) -> None:
        from fastcf.solvers import SpectralStats

        self._reg = reg
        self._n_points = n_points
        self._groups = [_Group(np.array(group["points"]), SpectralStats.from_state(group["stats"])) for group in state]
        if not self._groups:
            self._groups = [_Group(np.arange(n_points), SpectralStats())]

    def update(self, x: np.ndarray, y: np.ndarray, present: np.ndarray) -> None:
        """Add samples. `x` is (N, K, H, W), `y` (N, L, H, W) and `present` (N, L)."""
        self._groups = [part for group in self._groups for part in _split(group, present)]
        for points, stats in self._groups:
            shown = present[:, points[0]]
            if shown.all() and len(points) == self._n_points:
                stats.update(x, y)
            elif shown.any():
                stats.update(x[shown], y[np.ix_(shown, points)])

    def filters(self) -> dict[int, np.ndarray]:
        """The filter of each point that has been shown."""
        filters: dict[int, np.ndarray] = {}
        for points, stats in self._groups:
            if stats.count:
                filters.update(zip(points.tolist(), stats.solve(self._reg * stats.count), strict=True))
        return filters

    def state(self) -> SumsState:
        return [{"points": points.tolist(), "stats": stats.__getstate__()} for points, stats in self._groups]

    @staticmethod
    def checked_counts(state: SumsState, filters_shape: tuple[int, ...]) -> list[float]:
        """Each point's number of samples, in a state that must fit filters of shape (L, K, H, W)."""
        n_points, *filter_shape = filters_shape
        held = sorted(whole_number("a point", point, 0) for group in state for point in group["points"])
        if len(held) != n_points or held != list(range(n_points)):
            raise ValueError("sums_ must hold each point once")
        counts = {}
        for group in state:
            points, stats = group["points"], group["stats"]
            check_spectral_state(stats)
            if not points:
                raise ValueError("each group in sums_ must hold a point")
            if stats != {"count": 0}:
                is_bank_of_points = stats["bank"] and stats["targets"] == len(points)
                if not is_bank_of_points or [stats["channels"], *stats["shape"]] != filter_shape:
                    raise ValueError("sums_ does not fit filters_")
            counts.update(dict.fromkeys(points, stats["count"]))
        return [counts[point] for point in held]


def _split(group: _Group, present: np.ndarray) -> list[_Group]:
    """Part the points that these samples do not show together."""
    from fastcf.solvers import SpectralStats

    positions_by_pattern: dict[bytes, list[int]] = {}
    for position, point in enumerate(group.points):
        positions_by_pattern.setdefault(present[:, point].tobytes(), []).append(position)
    if len(positions_by_pattern) == 1:
        return [group]
    return [
        _Group(group.points[positions], group.stats.select(positions) if group.stats.count else SpectralStats())
        for positions in positions_by_pattern.values()
    ]


class AveragedSums:
    """ASEF: each point's sum of exact filters, and their number. Its methods are those of `SharedSums`."""

    def __init__(self, state: SumsState, n_points: int, reg: float) -> None:
        self._reg = reg
        self._sums = [dict(entry) for entry in state] or [{"total": 0.0, "count": 0} for _ in range(n_points)]

    def update(self, x: np.ndarray, y: np.ndarray, present: np.ndarray) -> None:
        from fastcf.solvers import solve_asef

        # A missing point's target is zero, so it adds nothing.
        totals = solve_asef(x, y, self._reg).astype(np.float64) * len(x)
        for entry, total, count in zip(self._sums, totals, present.sum(axis=0).tolist(), strict=True):
            entry["total"] = entry["total"] + total  # not in place: the model keeps its own if training fails
            entry["count"] += count

    def filters(self) -> dict[int, np.ndarray]:
        return {point: entry["total"] / entry["count"] for point, entry in enumerate(self._sums) if entry["count"]}

    def state(self) -> SumsState:
        return self._sums

    @staticmethod
    def checked_counts(state: SumsState, filters_shape: tuple[int, ...]) -> list[float]:
        n_points, *filter_shape = filters_shape
        if len(state) != n_points:
            raise ValueError("sums_ must hold each point once")
        for entry in state:
            check_sums("each total in sums_", entry["total"], np.float64, tuple(filter_shape))
        return [entry["count"] for entry in state]
