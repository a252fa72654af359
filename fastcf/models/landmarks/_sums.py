"""Running sums for the filters of L points, any of which may be missing from a sample."""

from typing import Any

import numpy as np

from fastcf.solvers import SpectralStats, solve_asef

State = list[dict[str, Any]]


class SharedSums:
    """Points that the same samples have shown share their statistics, and so one factorisation."""

    def __init__(self, state: State, points: int, reg: float) -> None:
        self._reg, self._points = reg, points
        self._groups = [(np.array(group["points"]), SpectralStats.from_state(group["stats"])) for group in state]
        self._groups = self._groups or [(np.arange(points), SpectralStats())]

    def update(self, x: np.ndarray, y: np.ndarray, present: np.ndarray) -> None:
        """`x` is (N, K, H, W), `y` (N, L, H, W) and `present` (N, L)."""
        self._groups = [part for group in self._groups for part in self._split(*group, present)]
        for points, stats in self._groups:
            shown = present[:, points[0]]
            if shown.all() and len(points) == self._points:
                stats.update(x, y)
            elif shown.any():
                stats.update(x[shown], y[np.ix_(shown, points)])

    @staticmethod
    def _split(points: np.ndarray, stats: SpectralStats, present: np.ndarray) -> list[tuple[np.ndarray, SpectralStats]]:
        patterns: dict[bytes, list[int]] = {}
        for position, point in enumerate(points):
            patterns.setdefault(present[:, point].tobytes(), []).append(position)
        if len(patterns) == 1:
            return [(points, stats)]
        return [(points[kept], stats.select(kept) if stats.count else SpectralStats()) for kept in patterns.values()]

    def filters(self) -> dict[int, np.ndarray]:
        seen = [(points, stats.solve(self._reg * stats.count)) for points, stats in self._groups if stats.count]
        return {point: h for points, bank in seen for point, h in zip(points.tolist(), bank, strict=True)}

    def state(self) -> State:
        return [{"points": points.tolist(), "stats": stats.__getstate__()} for points, stats in self._groups]


class AveragedSums:
    """ASEF: each point's sum of exact filters, and their number."""

    def __init__(self, state: State, points: int, reg: float) -> None:
        self._reg = reg
        self._sums = [dict(entry) for entry in state] or [{"total": 0.0, "count": 0} for _ in range(points)]

    def update(self, x: np.ndarray, y: np.ndarray, present: np.ndarray) -> None:
        # A missing point's target is zero, so it adds nothing.
        totals = solve_asef(x, y * present[:, :, None, None], self._reg).astype(np.float64) * len(x)
        for entry, total, count in zip(self._sums, totals, present.sum(axis=0).tolist(), strict=True):
            entry["total"], entry["count"] = entry["total"] + total, entry["count"] + count

    def filters(self) -> dict[int, np.ndarray]:
        return {point: entry["total"] / entry["count"] for point, entry in enumerate(self._sums) if entry["count"]}

    def state(self) -> State:
        return self._sums
