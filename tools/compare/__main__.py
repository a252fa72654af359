"""Compare the working tree with a commit. The exit code is 1 if a benchmark got worse, failed or was wrong."""

import argparse
import math
import sys
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path

from asv.config import Config
from asv.util import human_value

from . import commits
from .runner import Job, Side, find_jobs
from .verdicts import FAILED, FAILURES, MISSING, NOISY, WRONG, Measurements, is_final, ratio_range, verdict

ROOT = Path(__file__).resolve().parents[2]
ROW = "{:<17} {:>9} {:>9} {:>6} {:>10}  {}"


def compare(job: Job, base: Side, working: Side, factor: float) -> str:
    """Measure both sides in turns, print the job's row, and return its verdict."""
    before = Measurements()
    after = Measurements()
    # The working tree goes first, so that the base can borrow what Numba compiles for it.
    turns = [(working, after), (base, before)]
    for rounds in count(1):
        for side, record in turns:
            side.measure(job, record)
        turns.reverse()
        outcome = verdict(before, after, job.unit, factor)
        if is_final(outcome, rounds, job.unit):
            break
    print_row(job, outcome, before, after)
    return outcome


def print_row(job: Job, outcome: str, before: Measurements, after: Measurements) -> None:
    ratio = after.best / before.best if before.best else math.nan
    values = [format_value(side.best, job.unit) for side in (before, after)]
    noise = "-".join(f"{end:.2f}" for end in ratio_range(before, after, job.unit) or ())
    print(ROW.format(outcome, *values, "" if math.isnan(ratio) else f"{ratio:.2f}", noise, job.name))
    if outcome == FAILED:
        print(after.error)
    elif outcome == WRONG:
        print_reason("working", after.error)
    elif outcome == MISSING and before.error:
        print_reason("base", before.error)


def print_reason(side: str, error: str) -> None:
    print(ROW.format("", "", "", "", "", f"  {side}: {error.splitlines()[-1]}"))


def format_value(value: float, unit: str) -> str:
    if math.isnan(value) or unit in ("seconds", "bytes"):
        return human_value(value, unit)
    return f"{value:.3g}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make compare", description=__doc__)
    parser.add_argument("base", help="a commit, branch or tag")
    parser.add_argument("--bench", help="a regular expression that chooses benchmarks")
    parser.add_argument("--factor", type=float, default=1.2, help="the smallest ratio that counts as a change")
    parser.add_argument("--builder", type=Path, default=sys.executable, help="a Python with setuptools and Cython")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    commit = commits.resolve(ROOT, arguments.base)
    config = Config.load(str(ROOT / "asv.conf.json"))
    config.branches = []  # asv would try them in turn if the suite does not import
    jobs = find_jobs(config, ROOT, arguments.bench)
    if not jobs:
        sys.exit(f"no benchmark matches {arguments.bench}")
    base = Side(config, partial(commits.built_tree, ROOT, commit, arguments.builder))
    working = Side(config, lambda: ROOT)

    print(f"The working tree against {arguments.base} ({commit[:8]}). Less is better.\n")
    print(ROW.format("", "base", "working", "ratio", "range", "benchmark"))
    outcomes = Counter(compare(job, base, working, arguments.factor) for job in jobs)
    print("\n" + ", ".join(f"{total} {outcome}" for outcome, total in outcomes.most_common()))
    if outcomes[NOISY]:
        print("A ratio too noisy to tell may lie anywhere in its range. Try again when the machine is quieter.")
    return int(any(outcomes[outcome] for outcome in FAILURES))


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
