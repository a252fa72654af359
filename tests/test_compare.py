"""The parts of `make compare` that measure nothing: its verdicts, and what it compiles again."""

import math
import os
import traceback
from collections import Counter
from itertools import count

import numpy as np
import pytest

from benchmarks.answers import WrongAnswer
from tools.compare.commits import borrow_products
from tools.compare.verdicts import FAILURES, NOISY, Measurements, is_final, ratio_range, verdict

FAILURE = Measurements(error="AttributeError")


@pytest.mark.parametrize(
    ("base", "working", "unit", "expected"),
    [
        ([1.0] * 4, [1.1] * 4, "seconds", "same"),
        ([1.0] * 6, [1.3] * 6, "seconds", "SLOWER"),
        ([1.3] * 6, [1.0] * 6, "seconds", "faster"),
        ([1.0] * 8, [9.0] + [1.0] * 7, "seconds", "same"),
        ([1.0, 2.0] * 2, [1.1, 1.9] * 2, "seconds", "same"),
        ([1.0] * 5, [1.3] * 5, "seconds", NOISY),
        ([1.0, 1.6] * 6, [1.6, 1.0] * 6, "seconds", NOISY),
        ([1.0, 1.6] * 6, [1.3, 1.4] * 6, "seconds", NOISY),
        ([1.3, 1.4] * 6, [1.0, 1.6] * 6, "seconds", NOISY),
        ([1.0] * 12, [1.5] * 11 + [1.0], "seconds", NOISY),
        ([1.0, 1.6] * 4, [3.2, 2.0] * 4, "seconds", NOISY),
        ([1.0, 1.6] * 5, [3.2, 2.0] * 5, "seconds", "SLOWER"),
        ([9.0] + [1.0] * 7, [2.0] * 8, "seconds", "SLOWER"),
        ([0.1, 0.2] * 6, [0.2, 0.13] * 6, "of the peer's time", NOISY),
        ([0.1] * 6, [0.2] * 6, "of the peer's time", "WORSE"),
        ([100, 100], [900, 100], "bytes", "same"),
        ([100], [200], "bytes", "WORSE"),
        ([20], [10], "iterations", "better"),
        ([0.30], [0.32], "1 - AP", "WORSE"),
        ([0.0], [0.005], "1 - AP", "same"),
        ([0.2], [0.9], "MB", "same"),
        ([0.0], [3.0], "MB", "WORSE"),
        ([math.nan], [math.nan], "seconds", "skipped"),
        ([math.nan], [1.0], "seconds", "missing"),
    ],
)
def test_verdicts(base, working, unit, expected):
    assert verdict(Measurements(base), Measurements(working), unit, factor=1.2) == expected


def test_only_the_working_tree_can_fail():
    assert verdict(FAILURE, Measurements([1.0]), "seconds", 1.2) == "missing"
    assert verdict(Measurements([1.0]), FAILURE, "seconds", 1.2) == "FAILED"
    assert verdict(FAILURE, FAILURE, "seconds", 1.2) == "FAILED"


def test_a_wrong_answer_fails_however_fast_it_is():
    wrong = Measurements([0.1], error="".join(traceback.format_exception(WrongAnswer("NumPy differs"))))
    assert verdict(Measurements([1.0]), wrong, "seconds", 1.2) == "WRONG"
    assert verdict(wrong, Measurements([1.0]), "seconds", 1.2) == "missing"
    assert "WRONG" in FAILURES
    assert NOISY not in FAILURES


@pytest.mark.parametrize(("rounds", "expected"), [(7, (2, 8)), (8, (2, 8)), (12, (2, 11))])
def test_more_rounds_excuse_more_outliers_but_never_the_best_round(rounds, expected):
    working = Measurements([float(value) for value in range(2, 2 + rounds)])
    assert ratio_range(Measurements([1.0] * rounds), working, "seconds") == expected


def run_to_the_end(measure_base, measure_working, unit="seconds"):
    base, working = Measurements(), Measurements()
    for rounds in count(1):
        base.values.append(measure_base())
        working.values.append(measure_working())
        if is_final(outcome := verdict(base, working, unit, 1.2), rounds, unit):
            return outcome, rounds


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (1.0, "seconds", ("same", 4)),
        (2.0, "seconds", ("SLOWER", 6)),
        (math.nan, "seconds", ("skipped", 1)),
        (1.0, "bytes", ("same", 2)),
        (2.0, "bytes", ("WORSE", 4)),
    ],
)
def test_steady_values_take_few_rounds(value, unit, expected):
    assert run_to_the_end(lambda: 1.0, lambda: value, unit) == expected


def test_a_busy_machine_fails_a_slowdown_and_nothing_else():
    rng = np.random.default_rng(0)

    def disturbed():
        """Half of the rounds take up to twice as long."""
        return rng.choice([1, rng.uniform(1, 2)])

    unedited = Counter(run_to_the_end(disturbed, disturbed)[0] for _ in range(500))
    slowed = Counter(run_to_the_end(disturbed, lambda: 2 * disturbed())[0] for _ in range(500))
    assert unedited.keys() == {"same", NOISY}
    assert slowed.keys() <= {"SLOWER", NOISY}
    assert slowed["SLOWER"] > 450


def write_tree(folder, date, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (date, date))
    return folder


def test_only_sources_that_differ_are_newer_than_the_borrowed_products(tmp_path):
    module = "build/lib.linux/fastcf/a.abi3.so"
    unlike = write_tree(tmp_path / "unlike", 1000, {"fastcf/a.pyx": "x", "fastcf/b.pyx": "y", module: "unlike"})
    alike = write_tree(tmp_path / "alike", 2000, {"fastcf/a.pyx": "a", "fastcf/b.pyx": "y", module: "alike"})
    tree = write_tree(tmp_path / "tree", 3000, {"fastcf/a.pyx": "a", "fastcf/b.pyx": "b"})
    borrow_products(tree, [unlike, alike])
    assert (tree / module).read_text() == "alike"
    assert (tree / "fastcf/b.pyx").read_text() == "b"
    assert [(tree / name).stat().st_mtime for name in (module, "fastcf/a.pyx", "fastcf/b.pyx")] == [2000, 2000, 3000]
