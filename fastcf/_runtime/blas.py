"""Holding BLAS to one thread. The limit is process-wide, so overlapping users must share it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fastcf._dependencies import require
from fastcf._runtime.forks import after_fork, hold_across_forks

_lock = hold_across_forks(threading.RLock())
_limits = ExitStack()
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The first block to start sets the limit, and the last to end restores what was there before."""
    global _users
    with _lock:
        # Each user adds a limit, since a library may have been loaded since the first. They unwind together.
        _limits.enter_context(require("threadpoolctl").threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


def _restore() -> None:
    global _users
    _users = 0
    _limits.close()


after_fork(_restore)
