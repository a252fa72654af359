"""Print fastcf's time beside each peer's. Arguments, if any, choose the calls to run."""

import sys
from collections.abc import Callable
from functools import partial

import fastcf
from fastcf._runtime import serial

from . import footprint, kernel_cases
from .cases import CASES
from .timing import Case, duration, medians, race, threads

DENSE = {"solve_toeplitz, dense": {"33x12x31": partial(kernel_cases.solve_toeplitz, (33, 12), dense=True)}}


def two_thread_gain(case: Case) -> float:
    def alone() -> None:
        with serial():
            case.ours()

    with threads(2):
        one, two = medians([alone, case.ours])
    return one / two


def print_speeds(calls: dict[str, dict[str, Callable[[], Case]]]) -> None:
    print("| Call | Work | fastcf | Peer | Peer's time | Ratio | Two threads |\n" + "|---" * 7 + "|")
    for call, works in calls.items():
        for work, build in works.items():
            case = build()
            ours, name, peer = race(case)
            versus = f"{name} | {duration(peer)} | {peer / ours:.1f}x" if name else "| |"
            print(f"| `{call}` | {work} | {duration(ours)} | {versus} | {two_thread_gain(case):.2f}x |", flush=True)


def print_footprint() -> None:
    print("\n| New process | Seconds | First ever, compiling |\n|---|---|---|")
    for job in footprint.STARTS:
        first = f"{footprint.start_up(job, compiling=True):.1f}" if "solve" in job else ""
        print(f"| {job} | {footprint.start_up(job):.2f} | {first} |", flush=True)
    if sys.platform == "linux":
        print("\n| Job | Working memory |\n|---|---|")
        jobs = {
            f"`SpectralStats`, {n:,} samples of 5x36x18": partial(footprint.streamed_samples, n) for n in (250, 24000)
        }
        jobs["`solve_toeplitz`, 30x30x31"] = partial(footprint.toeplitz_solve, 30)
        for name, job in jobs.items():
            print(f"| {name} | {footprint.working_memory(job):.1f} MB |", flush=True)


if __name__ == "__main__":
    print(f"fastcf {fastcf.__version__}, {fastcf.simd_variant()}; one thread a side, medians\n")
    every = CASES | DENSE
    chosen = sys.argv[1:] or [*every, "footprint"]
    print_speeds({call: every[call] for call in chosen if call != "footprint"})
    if "footprint" in chosen:
        print_footprint()
