"""Side-by-side timing: the same run, equal threads, medians."""

import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

import fastcf


@dataclass
class Case:
    """One job, done by fastcf and by each peer. With a `tolerance`, they must agree to that share of the norm."""

    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    tolerance: float | None = 1e-3

    def check(self):
        expected = self.ours()
        for name, peer in self.peers.items():
            result = peer()
            if self.tolerance is not None:
                error = np.linalg.norm(np.ravel(result) - np.ravel(expected)) / np.linalg.norm(np.ravel(expected))
                assert error <= self.tolerance, f"{name} differs from fastcf by {error:.1e}"


@contextmanager
def threads(count):
    before = fastcf.get_num_threads(), cv2.getNumThreads()
    fastcf.set_num_threads(count)
    cv2.setNumThreads(count)
    try:
        with threadpool_limits(count), fft.set_workers(count):
            yield
    finally:
        fastcf.set_num_threads(before[0])
        cv2.setNumThreads(before[1])


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(functions, budget=1.0):
    """Take turns in bursts, so that a busy moment on the machine costs every side alike."""
    times, start = [[] for _ in functions], time.perf_counter()
    for turn in range(15):
        for function, record in zip(functions, times, strict=True):
            burst = time.perf_counter() + budget / 30
            record.append(seconds(function))
            while time.perf_counter() < burst:
                record.append(seconds(function))
        if turn >= 2 and time.perf_counter() - start > budget:
            break
    return [float(np.median(record)) for record in times]


def race(case, thread_count=1, budget=1.0):
    """Our seconds, and the fastest peer's name and seconds. Checking the answers is also the warm-up."""
    with threads(thread_count):
        case.check()
        ours, *others = medians([case.ours, *case.peers.values()], budget)
    best, name = min(zip(others, case.peers, strict=True), default=(np.nan, ""))
    return ours, name, best
