"""Comparing the records that say which features made some statistics."""

from typing import Any

# A fingerprint's entries are of order 1. Rounding moves them by about 1e-6, and other channels by about 1.
_FINGERPRINT_TOLERANCE = 0.01


def same_features(a: dict[str, Any] | None, b: dict[str, Any] | None) -> bool:
    """Return whether two records of feature settings describe the same channels.

    Parameters
    ----------
    a, b : dict or None
        As in `StationaryStats.features`. The entries under ``"fingerprint"`` may differ by rounding, and
        either may be missing or None. All others must be equal.

    Returns
    -------
    bool
    """
    if a is None or b is None:
        return a is b
    if a | {"fingerprint": None} != b | {"fingerprint": None}:
        return False
    first, second = a.get("fingerprint"), b.get("fingerprint")
    if first is None or second is None:
        return True
    if not (_is_fingerprint(first) and _is_fingerprint(second)):  # users' own records may hold anything
        return bool(first == second)
    if len(first) != len(second):
        return False
    return all(abs(x - y) <= _FINGERPRINT_TOLERANCE for x, y in zip(first, second, strict=True))


def _is_fingerprint(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(entry, float) for entry in value)
