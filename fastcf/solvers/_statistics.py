"""What the two kinds of streaming statistics share: locking, merging and pickling."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakSet

_living: "WeakSet[Statistics]" = WeakSet()


def _renew_locks() -> None:
    """A forked child has none of the threads that held them. A change that was under way stays marked."""
    for statistics in _living:
        statistics._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Statistics(ABC):
    """Running sums. Subclasses give their plain state, and add another's to their own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # reading flushes buffers, so even readers must take turns
        self._half_changed = False
        _living.add(self)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Guard a change in place. If Ctrl-C or lack of memory cuts it short, the sums must not be trusted."""
        if self._half_changed:
            raise ValueError("these statistics were interrupted while adding samples; gather them again")
        self._half_changed = True
        yield
        self._half_changed = False

    @abstractmethod
    def __getstate__(self) -> dict[str, Any]: ...

    @abstractmethod
    def __setstate__(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def _absorb(self, state: dict[str, Any]) -> None: ...

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Make statistics from what `__getstate__` returned."""
        statistics = cls.__new__(cls)
        statistics.__setstate__(state)
        return statistics

    def __add__(self, other: Self) -> Self:
        """Return the statistics of both parts' data. Neither part changes."""
        if not isinstance(other, type(self)):
            return NotImplemented
        total = self.from_state(self.__getstate__())
        total._absorb(other.__getstate__())
        return total

    def __radd__(self, other: int) -> Self:
        """Let the built-in `sum` start from 0."""
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self.from_state(self.__getstate__())
