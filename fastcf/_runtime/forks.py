"""Staying usable in a forked child, which has none of its parent's other threads."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

Lock = TypeVar("Lock", bound=Any)


def after_fork(function: Callable[[], object]) -> None:
    """Call `function` in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def hold_across_forks(lock: Lock) -> Lock:
    """Make a fork wait for this lock, so that the child never finds its work half done."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
