"""Racing an implementation against fastcf, as the manual shows it."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import fastcf
from benchmarks.timing import Case, medians, race

ROOT = Path(__file__).resolve().parents[1]


def test_the_manuals_examples_run():
    """They import `benchmarks`, so they run in the checkout, and are fenced as `py` to keep test_docs.py off them."""
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    check_new_cases = "[build().check() for works in CASES.values() for build in works.values()]"
    printed = run_python("\n".join([*examples, check_new_cases]), cwd=ROOT)
    assert re.fullmatch(r"fastcf: .*s\nmine: .*s, [\d.]+ times fastcf's time", printed)


def test_a_wrong_answer_cannot_race():
    threads = fastcf.get_num_threads()
    with pytest.raises(AssertionError, match="mine differs from fastcf"):
        race(Case(lambda: np.ones(3), {"mine": lambda: np.zeros(3)}), threads + 1)
    assert fastcf.get_num_threads() == threads


def test_no_budget_means_one_call_each():
    calls = []
    medians([lambda: calls.append("a"), lambda: calls.append("b")], budget=0)
    assert calls == ["a", "b"]
