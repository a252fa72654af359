"""Holding BLAS to one thread. The limit is process-wide, so overlapping users must share it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from fastcf._dependencies import require
from fastcf._runtime.forks import after_fork, hold_across_forks

_lock = hold_across_forks(threading.RLock())
_earlier_limits: dict[str, tuple[Any, int]] = {}  # by each library's file
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The first block to start sets the limit, and the last to end restores what was there before."""
    global _users
    with _lock:
        for library in _libraries(len(sys.modules)):
            _earlier_limits.setdefault(library.filepath, (library, library.num_threads))
            _set_limit(library, 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users <= 0:
                _restore()


@lru_cache(1)
def _libraries(module_count: int) -> list[Any]:
    """Finding them takes a millisecond, so that is done only after an import, which may have loaded another."""
    return require("threadpoolctl").ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limit(library: Any, threads: int) -> None:
    """From 3.8, threadpoolctl obeys only the thread that set a limit first, until that claim is cleared."""
    clear_claim = getattr(library, "clear_controlling_thread", lambda force: None)
    clear_claim(force=True)
    library.set_num_threads(threads)
    clear_claim(force=True)


def _restore() -> None:
    global _users
    _users = 0
    while _earlier_limits:
        _set_limit(*_earlier_limits.popitem()[1])


after_fork(_restore)
