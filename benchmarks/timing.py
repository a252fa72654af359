"""Side-by-side timing: the same run, equal threads, medians."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

import fastcf

from .answers import require_close

Contestant = Callable[[], Any]

_LEAST_TURNS = 3
_MOST_TURNS = 15


@dataclass
class Case:
    """One job, done by fastcf and by each peer, and how to know that fastcf's answer is right.

    With a `tolerance`, the peers must agree with fastcf to that fraction of the norm. Where there is no peer, or
    none that gives the same answer, `verify` takes fastcf's answer and raises `WrongAnswer` unless it is right.
    """

    ours: Contestant
    peers: dict[str, Contestant] = field(default_factory=dict)
    tolerance: float | None = 1e-3
    verify: Callable[[Any], None] | None = None

    def __post_init__(self) -> None:
        if self.verify is None and (self.tolerance is None or not self.peers):
            raise ValueError("a Case must check its answer: give it a peer and a tolerance, or a function as `verify`")

    def check(self, every_peer: bool = True) -> None:
        """Raise `WrongAnswer` unless fastcf is right. The first peer is enough to show that."""
        answer = self.ours()
        if self.verify:
            self.verify(answer)
        if self.tolerance is not None:
            for name in list(self.peers)[: None if every_peer else 1]:
                require_close(answer, self.peers[name](), self.tolerance, name)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Hold fastcf, BLAS, OpenMP, SciPy's FFT and, if imported, OpenCV and PyTorch to this many threads."""
    with ExitStack() as undo:
        undo.callback(fastcf.set_num_threads, fastcf.get_num_threads())
        fastcf.set_num_threads(count)
        if cv2 := sys.modules.get("cv2"):
            undo.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(count)
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        with threadpool_limits(count), fft.set_workers(count):
            yield


def seconds(function: Contestant) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def medians(functions: Sequence[Contestant], budget: float = 1.0) -> list[float]:
    """Take turns in bursts, so that a busy moment on the machine costs every side alike.

    `budget` is about how many seconds to spend; with 0, each function is called once.
    """
    times: list[list[float]] = [[] for _ in functions]
    deadline = time.perf_counter() + budget
    for turns in range(1, _MOST_TURNS + 1):
        for function, record in zip(functions, times, strict=True):
            burst_end = time.perf_counter() + budget / (2 * _MOST_TURNS)
            record.append(seconds(function))
            while time.perf_counter() < burst_end:
                record.append(seconds(function))
        if budget == 0 or (turns >= _LEAST_TURNS and time.perf_counter() > deadline):
            break
    return [float(np.median(record)) for record in times]


def standings(case: Case, thread_count: int = 1, budget: float = 1.0) -> tuple[float, dict[str, float]]:
    """Our seconds, and each peer's. Checking the answers is also the warm-up, for the peers that take part in it."""
    with threads(thread_count):
        case.check()
        if case.tolerance is None:
            for peer in case.peers.values():
                peer()
        ours, *others = medians([case.ours, *case.peers.values()], budget)
    return ours, dict(zip(case.peers, others, strict=True))


def race(case: Case, thread_count: int = 1, budget: float = 1.0) -> tuple[float, str, float]:
    """Our seconds, and the fastest peer's name and seconds."""
    ours, peers = standings(case, thread_count, budget)
    name, best = min(peers.items(), key=lambda peer: peer[1], default=("", np.nan))
    return ours, name, best


def print_race(case: Case, thread_count: int = 1, budget: float = 1.0) -> None:
    """Print every contestant's time, beside fastcf's."""
    ours, peers = standings(case, thread_count, budget)
    print(f"fastcf: {duration(ours)}")
    for name, theirs in peers.items():
        print(f"{name}: {duration(theirs)}, {theirs / ours:.2f} times fastcf's time")
