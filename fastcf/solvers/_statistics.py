"""What streaming statistics share: locking, merging and pickling."""

import threading
from abc import ABC, abstractmethod
from typing import Any, Self
from weakref import WeakSet

from fastcf._runtime import after_fork

_living: "WeakSet[Locking]" = WeakSet()


def _renew_locks() -> None:
    for each in _living:
        each._lock = threading.RLock()


after_fork(_renew_locks)


class Locking:
    """Has a lock, of which a copy or a forked child gets a new one."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _living.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Locking.__init__(self)
        vars(self).update(state)


class Statistics(Locking, ABC):
    """Running sums.

    A subclass keeps all that changes in one immutable value, and replaces it in one assignment. So an error,
    Ctrl-C or a fork at any moment finds the statistics as they were before a call, or as they are after it.
    Reading adds up the waiting samples, so even readers take the lock.
    """

    @abstractmethod
    def __getstate__(self) -> dict[str, Any]: ...

    @abstractmethod
    def __setstate__(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def _copy(self) -> Self: ...

    @abstractmethod
    def _merged(self, other: Self, sign: int) -> Self:
        """New statistics, with the other's data added or taken out."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Make statistics from what `__getstate__` returned."""
        statistics = cls.__new__(cls)
        statistics.__setstate__(state)
        return statistics

    def __add__(self, other: Self) -> Self:
        """Return the statistics of both parts' data. Neither part changes."""
        return self._merged(other, 1) if isinstance(other, type(self)) else NotImplemented

    def __sub__(self, other: Self) -> Self:
        """Return the statistics without the other's data, which must be a part of this one's. Neither changes."""
        return self._merged(other, -1) if isinstance(other, type(self)) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """Let the built-in `sum` start from 0."""
        return self._copy() if isinstance(other, int) and other == 0 else NotImplemented
