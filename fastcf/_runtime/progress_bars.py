"""Long loops, with a bar on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from fastcf._dependencies import require
from fastcf._runtime.threads import Item, Result, stream


def progress(results: Iterable[Result], total: int, task: str) -> Iterator[Result]:
    """Show a bar on stderr once the work has lasted a second, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield from results
        return
    yield from require("tqdm").tqdm(results, task, total, leave=False, delay=1, unit="")


def batches(count: int, size: int) -> list[range]:
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def map_with_progress(
    function: Callable[[Item], Result], items: Sequence[Item] | np.ndarray, task: str
) -> Iterator[Result]:
    """Map in parallel, lazily and in order, showing progress."""
    return progress(stream(function, items), len(items), task)
