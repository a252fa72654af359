"""Statistics of more images than one machine can read, on your own Dask cluster. Needs the ``dask`` extra."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from fastcf._dependencies import require
from fastcf._runtime import ceil_div, progress, serial, whole_number
from fastcf.features import Extractor, Features
from fastcf.models import Images, OnError, gather, is_path, not_empty, statistics_extractor
from fastcf.solvers import StationaryStats

require("distributed")

from distributed import Client, Future  # noqa: E402

__all__ = ["stationary_stats"]

StrPath = str | os.PathLike[str]

_TASKS_A_THREAD = 2  # one running and one waiting, so that no thread idles


class _Part(NamedTuple):
    """What a task returns."""

    state: dict[str, Any]  # of the statistics: Dask can tell its size, and it leaves no buffers behind
    errors: list[Exception]  # of the unreadable images


def stationary_stats(
    client: Client,
    paths: Iterable[StrPath],
    max_shape: tuple[int, int],
    features: Features = "fhog",
    cell_size: int | None = None,
    *,
    batch_size: int = 1024,
    on_error: OnError | None = None,
) -> StationaryStats:
    """Gather on a cluster what `fastcf.background_stats` gathers on one machine.

    Workers read the images themselves, each task on one thread, and their sums are merged as a tree.

    Parameters
    ----------
    client : distributed.Client
    paths : sequence of str or path-like
        Images that every worker can read. Relative paths start from this process's working folder.
    max_shape : (M, N)
        The largest template to serve, in cells.
    features : "fhog" or callable
    cell_size : int
    batch_size : int
        The most images in one task.
    on_error : callable, optional
        Pass over unreadable images, and call this with the error of each at the end. By default one is raised.

    Returns
    -------
    StationaryStats
        Equal to the local result, up to rounding.
    """
    files = _absolute(paths)
    extractor = statistics_extractor(features, cell_size)
    StationaryStats(max_shape)  # refuse a bad shape here, not on every worker
    size = min(whole_number("batch_size", batch_size), ceil_div(len(files), _tasks_in_flight(client)))
    tasks = [
        partial(_gather_batch, files[start : start + size], extractor, max_shape, on_error is not None)
        for start in range(0, len(files), size)
    ]
    parts = progress(_finished(client, tasks), len(tasks), "statistics")
    state, errors = _merged_as_tree(client, parts).result()
    if on_error:
        for error in errors:
            on_error(error)
    return not_empty(StationaryStats.from_state(state), extractor.cell_size)


def _absolute(paths: Iterable[StrPath]) -> list[str]:
    if is_path(paths):
        raise TypeError(f"paths must be a sequence of paths, got {paths!r}; put one in a list")
    if not (files := list(paths)):
        raise ValueError("paths is empty")
    if others := [type(file).__name__ for file in files if not is_path(file)]:
        raise TypeError(f"paths must hold paths, since workers read the images themselves; got {others[0]}")
    return [os.path.abspath(file) for file in files]


def _tasks_in_flight(client: Client) -> int:
    return _TASKS_A_THREAD * max(1, sum(client.nthreads().values()))


def _finished(client: Client, tasks: Iterable[Callable[[], _Part]]) -> Iterator[Future]:
    """Yield each task's future in order once it is done, submitting only a few ahead so that memory stays bounded."""
    ahead: deque[Future] = deque()
    for task in tasks:
        ahead.append(client.submit(task, pure=False))
        while len(ahead) > _tasks_in_flight(client):  # asked anew, since workers come and go
            yield _awaited(ahead.popleft())
    while ahead:
        yield _awaited(ahead.popleft())


def _awaited(future: Future) -> Future:
    if error := future.exception():  # it waits, and leaves the result on the worker
        raise error
    return future


def _merged_as_tree(client: Client, parts: Iterable[Future]) -> Future:
    """Merge as a binary counter carries, so that n parts never leave more than log2(n) + 1 sums waiting."""
    waiting: list[Future] = []

    def merge_last_two() -> None:
        waiting[-2:] = [client.submit(_merge, *waiting[-2:], pure=False, priority=1)]

    for count, part in enumerate(parts, 1):
        waiting.append(part)
        while len(waiting) > count.bit_count():
            merge_last_two()
    while len(waiting) > 1:
        merge_last_two()
    return waiting[0]


def _gather_batch(paths: list[str], extractor: Extractor, max_shape: tuple[int, int], skip_unreadable: bool) -> _Part:
    errors: list[Exception] = []
    with serial():
        stats = gather(Images(paths, "paths"), extractor, max_shape, errors.append if skip_unreadable else None)
        return _Part(stats.__getstate__(), errors)


def _merge(a: _Part, b: _Part) -> _Part:
    with serial():
        total = StationaryStats.from_state(a.state) + StationaryStats.from_state(b.state)
        return _Part(total.__getstate__(), a.errors + b.errors)
