"""Where the time of a job goes, and how it would share among more cores. Arguments, if any, choose the calls."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np

from fastcf._runtime import _runner, serial
from fastcf._runtime.jobs import forget_plans
from fastcf.spectral import _passes

from . import filter_cases
from .cases import CASES
from .timing import duration, medians, seconds, standings, threads

CALLS = ("solve_mccf", "SpectralStats", "StationaryStats", "solve_toeplitz", "correlate", "match_template")
_EXTRA_RUNS = 3


def fft_seconds(case):
    """Of FFTW's plans alone, on data in cache: what each further run of every plan adds to the call."""
    execute = _passes.execute
    times = []
    for runs in (1, 1 + _EXTRA_RUNS) * 3:
        forget_plans()
        with patch.object(_passes, "execute", lambda *step, runs=runs: [execute(*step) for _ in range(runs)]):
            case.ours()
            times += medians([case.ours], 0.1)
    forget_plans()
    return (np.median(times[1::2]) - np.median(times[::2])) / _EXTRA_RUNS


def serial_seconds(case):
    """What a call on two threads spends outside shared loops, which includes all that holds the GIL."""
    times = []
    with threads(2):
        deadline = time.perf_counter() + 0.5
        while len(times) < 5 or time.perf_counter() < deadline:
            before = _runner.shared_seconds()
            times.append(seconds(case.ours) - (_runner.shared_seconds() - before))
    return np.median(times)


def user_thread_gain(case, calls=200):
    """Of two threads of the caller's, each making the call on one thread, over one that makes them all."""

    def repeat(count):
        with serial():
            for _ in range(count):
                case.ours()

    with ThreadPoolExecutor(2) as pool:
        one, two = medians([lambda: repeat(2 * calls), lambda: list(pool.map(repeat, [calls, calls]))], 3)
    return one / two


def print_parts(calls):
    print("| Call | Work | fastcf | FFTs alone | Serial | 16 cores at most |\n" + "|---" * 6 + "|")
    for call in calls:
        for work, build in CASES[call].items():
            case = build()
            with threads(1):
                case.ours()
                (whole,), ffts = medians([case.ours], 0.5), fft_seconds(case)
            fraction = min(serial_seconds(case) / whole, 1)
            parts = f"{duration(whole)} | {duration(ffts)} | {fraction:.1%} | {16 / (1 + 15 * fraction):.1f}x"
            print(f"| `{call}` | {work} | {parts} |", flush=True)


def print_each_peer():
    print("\n| `solve_mccf` | Each peer's time over ours, on one thread | On two |\n|---|---|---|")
    for work, build in CASES["solve_mccf"].items():
        case = build()
        races = (standings(case, count, 2) for count in (1, 2))
        ratios = ["; ".join(f"{name} {its / ours:.1f}x" for name, its in peers.items()) for ours, peers in races]
        print(f"| {work} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    print_parts(sys.argv[1:] or CALLS)
    print_each_peer()
    print(
        f"\nTwo threads of the caller's, on 8x31x48x48: {user_thread_gain(filter_cases.solve_mccf(8, 31, 48, 48)):.2f}x"
    )
