"""What two sets of measurements of one benchmark say. In every benchmark, less is better."""

import math
from dataclasses import dataclass, field

MISSING = "missing"
FAILED = "FAILED"
SKIPPED = "skipped"
SAME = "same"
IMPROVEMENTS = ("faster", "better")
REGRESSIONS = ("SLOWER", "WORSE")

_COMPLEMENT_PREFIX = "1 - "  # of a unit such as "1 - AP"
_COMPLEMENT_TOLERANCE = 0.01  # a ratio would pass 0.30 to 0.35, and flag 0.001 to 0.002
_MEGABYTE_TOLERANCE = 1.0  # the allocator's own noise


@dataclass
class Measurements:
    """One side's value in each round, or the output of the round that failed. NaN is a skipped benchmark."""

    values: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def best(self) -> float:
        """Other work on the machine and a first compile can only add, so the least is the truest."""
        return min(self.values, default=math.nan)


def verdict(base: Measurements, working: Measurements, unit: str, factor: float) -> str:
    if working.error is not None:
        return FAILED
    if math.isnan(working.best):
        return SKIPPED
    if base.error is not None or math.isnan(base.best):
        return MISSING
    low, high = sorted([base.best, working.best])
    if not _differ(low, high, unit, factor):
        return SAME
    of_time, of_others = IMPROVEMENTS if working.best < base.best else REGRESSIONS
    return of_time if unit == "seconds" else of_others


def _differ(low: float, high: float, unit: str, factor: float) -> bool:
    if unit.startswith(_COMPLEMENT_PREFIX):
        return high - low > _COMPLEMENT_TOLERANCE
    if unit == "MB" and high - low <= _MEGABYTE_TOLERANCE:
        return False
    return high > factor * low
