"""What two sets of measurements of one benchmark say. In every benchmark, less is better."""

import math
from dataclasses import dataclass, field

MISSING = "missing"
FAILED = "FAILED"
WRONG = "WRONG"
SKIPPED = "skipped"
SAME = "same"
NOISY = "too noisy to tell"
IMPROVEMENTS = ("faster", "better")
REGRESSIONS = ("SLOWER", "WORSE")
FAILURES = (FAILED, WRONG, *REGRESSIONS)

_WRONG_ANSWER = "WrongAnswer: "  # as a traceback names what benchmarks/answers.py raises
_TIMED_UNITS = ("seconds", "of the peer's time")
_ROUNDS_FOR_SAME_TIME = 4
_ROUNDS_FOR_STEADY_CHANGE = 6  # fewer can all lean one way by chance
_ROUNDS_FOR_UNSTEADY_CHANGE = 10  # one whose range is itself wider than the factor
_MOST_TIMED_ROUNDS = 16
_ROUNDS_AN_OUTLIER = 4
_LEAST_UNTIMED_ROUNDS = 2  # the first may include compiling
_MOST_UNTIMED_ROUNDS = 4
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


def ratio_range(base: Measurements, working: Measurements, unit: str) -> tuple[float, float] | None:
    """The lowest and highest ratio of times that the noise leaves possible. None if times were not compared.

    Each round gives a ratio, and so do the two best rounds. After the first few, every further few rounds excuse one
    outlier at each end.
    """
    if unit not in _TIMED_UNITS or not all(side.error is None and side.best > 0 for side in (base, working)):
        return None
    ratios = sorted(after / before for before, after in zip(base.values, working.values, strict=True))
    outliers = max(len(ratios) // _ROUNDS_AN_OUTLIER - 1, 0)
    of_bests = working.best / base.best
    return min(ratios[outliers], of_bests), max(ratios[-1 - outliers], of_bests)


def verdict(base: Measurements, working: Measurements, unit: str, factor: float) -> str:
    if working.error is not None:
        return WRONG if _WRONG_ANSWER in working.error else FAILED
    if math.isnan(working.best):
        return SKIPPED
    if base.error is not None or math.isnan(base.best):
        return MISSING
    of_time, of_others = IMPROVEMENTS if working.best < base.best else REGRESSIONS
    change = of_time if unit == "seconds" else of_others
    if ratios := ratio_range(base, working, unit):
        low, high = ratios
        rounds = len(working.values)
        if rounds >= _ROUNDS_FOR_SAME_TIME and low >= 1 / factor and high <= factor:
            return SAME
        needed = _ROUNDS_FOR_STEADY_CHANGE if high <= factor * low else _ROUNDS_FOR_UNSTEADY_CHANGE
        return change if rounds >= needed and (low > factor or high < 1 / factor) else NOISY
    low, high = sorted([base.best, working.best])
    return change if _differ(low, high, unit, factor) else SAME


def is_final(outcome: str, rounds: int, unit: str) -> bool:
    """Whether to stop measuring at this verdict."""
    if outcome == NOISY:
        return rounds >= _MOST_TIMED_ROUNDS
    if unit in _TIMED_UNITS or outcome not in (SAME, *IMPROVEMENTS, *REGRESSIONS):
        return True
    return rounds >= (_LEAST_UNTIMED_ROUNDS if outcome == SAME else _MOST_UNTIMED_ROUNDS)


def _differ(low: float, high: float, unit: str, factor: float) -> bool:
    if unit.startswith(_COMPLEMENT_PREFIX):
        return high - low > _COMPLEMENT_TOLERANCE
    if unit == "MB" and high - low <= _MEGABYTE_TOLERANCE:
        return False
    return high > factor * low
