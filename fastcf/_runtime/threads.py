"""The number of threads, and the pool for Python tasks. Compiled jobs have a team of their own, in `_team.pxi`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from typing import TypeVar

from fastcf._runtime.cores import usable_cores
from fastcf._runtime.forks import after_fork

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024
_WORTH_A_THREAD = 250_000  # nanoseconds of work; handing work to a thread and back costs up to 100,000


class _Local(threading.local):
    serial = False


_local = _Local()
_lock = threading.Lock()
_count: int | None = None
_pool: ThreadPoolExecutor | None = None


def _thread_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= MAX_THREADS:
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_THREADS}, got {value!r}")
    return int(value)


def get_num_threads() -> int:
    """Return how many threads one call may use.

    The default is ``FASTCF_NUM_THREADS``, else the cores this process may use, container quota included.
    """
    global _count
    if _count is None:
        text = os.environ.get("FASTCF_NUM_THREADS", "").strip() or str(usable_cores())
        _count = _thread_count("FASTCF_NUM_THREADS", int(text) if text.isdecimal() else text)
    return _count


def set_num_threads(n: int) -> None:
    """Set how many threads one call may use. Results depend on it only through rounding."""
    global _count, _pool
    count = _thread_count("n", n)
    with _lock:
        if count != _count:
            _count = count
            _pool = None  # the old workers exit when their queue is empty


def _forget_pool() -> None:
    global _pool, _lock
    _pool = None
    _lock = threading.Lock()


after_fork(_forget_pool)


def _submit(function: Callable[..., Result], *arguments: object) -> Future[Result]:
    global _pool
    future: Future[Result] = Future()
    unclaimed = threading.Lock()

    def run_once() -> None:
        if unclaimed.acquire(blocking=False) and future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)

    try:
        with _lock:
            if _pool is None:
                _pool = ThreadPoolExecutor(get_num_threads(), "fastcf", lambda: setattr(_local, "serial", True))
            _pool.submit(run_once)
    except RuntimeError:  # the pool closed with the main thread, or no thread can be started
        with serial():
            run_once()
    return future


@contextmanager
def serial() -> Iterator[None]:
    """Keep the calls made in this block on the calling thread."""
    before = _local.serial
    _local.serial = True
    try:
        yield
    finally:
        _local.serial = before


def available_threads() -> int:
    """How many threads a call made here may use."""
    return 1 if _local.serial else _count or get_num_threads()


def threads_for(nanoseconds: float) -> int:
    """How many threads a job of roughly this length should get."""
    return int(min(available_threads(), max(nanoseconds / _WORTH_A_THREAD, 1)))


def _abandon(futures: Iterable[Future]) -> None:
    wait([future for future in futures if not future.cancel()])


def run_ranges(task: Callable[[int, int], Result], count: int, nanoseconds: float) -> list[Result]:
    """Call ``task(start, stop)`` over ``range(count)``, split if the job is long enough to gain."""
    if nanoseconds < 2 * _WORTH_A_THREAD or (parts := min(count, threads_for(nanoseconds))) <= 1:
        return [task(0, count)]
    ranges = [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    futures: list[Future[Result]] = []
    try:
        futures.extend(_submit(task, *span) for span in ranges[1:])
        with serial():
            results = [task(*ranges[0])]
            for future, span in zip(futures, ranges[1:], strict=True):
                # If the pool has not started it yet, waiting would be slower.
                results.append(task(*span) if future.cancel() else future.result())
        return results
    except BaseException:
        _abandon(futures)
        raise


def run_each(function: Callable[[Item], Result], items: list[Item], nanoseconds: float) -> list[Result]:
    """Map over items of uneven cost, which threads take as they come free. Put the longest first."""
    waiting = deque(enumerate(items))
    results = {}

    def drain(start: int, stop: int) -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()  # an error or Ctrl-C stops the other threads too

    run_ranges(drain, len(items), nanoseconds)
    return [results[position] for position in range(len(items))]


def stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map lazily and in order, working only a few items ahead so that memory stays flat."""
    threads = available_threads()
    remaining = iter(items)
    if threads == 1:
        yield from map(function, remaining)
        return
    first = list(islice(remaining, 3 * threads))
    if len(first) == 1:
        yield function(first[0])
        return
    ahead = deque(_submit(function, item) for item in first)
    try:
        while ahead:
            result = ahead.popleft().result()
            ahead.extend(_submit(function, item) for item in islice(remaining, 1))
            yield result
    finally:
        _abandon(ahead)
