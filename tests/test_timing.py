"""Racing an implementation against fastcf, as the manual shows it."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import fastcf
from benchmarks.answers import WrongAnswer, require_close, require_found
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


@pytest.mark.parametrize("rest", [{}, {"peers": {"mine": list}, "tolerance": None}])
def test_a_case_without_a_check_cannot_be_built(rest):
    with pytest.raises(ValueError, match="must check its answer"):
        Case(list, **rest)


@pytest.mark.parametrize("answer", [[1, 1.01], [1, np.nan], [1, np.inf], [0, 0], [1], []])
def test_what_counts_as_a_wrong_answer(answer):
    with pytest.raises(WrongAnswer, match="mine"):
        Case(lambda: answer, {"mine": lambda: [1, 1]}).check()


def test_peers_with_other_answers_race_if_ours_is_verified():
    def case(answer):
        return Case(lambda: answer, {"mine": str}, None, lambda given: require_close(given, 1, 0, "the oracle"))

    assert race(case(1), budget=0)[1] == "mine"
    with pytest.raises(WrongAnswer, match="the oracle"):
        race(case(2), budget=0)


def test_a_brief_check_asks_only_the_first_peer():
    case = Case(lambda: 1, {"right": lambda: 1, "wrong": lambda: 2})
    case.check(every_peer=False)
    with pytest.raises(WrongAnswer, match="wrong differs"):
        case.check()


@pytest.mark.parametrize("found", [[], [(4, 0, 14, 10)], [(20, 20, 30, 30), (0, 0, 10, 10)]])
def test_an_object_must_be_among_the_best_boxes(found):
    truth = np.array([(0, 0, 10, 10)])
    require_found([(1, 0, 11, 10), *found], truth)
    with pytest.raises(WrongAnswer, match="missed"):
        require_found(found, truth)


def test_no_budget_means_one_call_each():
    calls = []
    medians([lambda: calls.append("a"), lambda: calls.append("b")], budget=0)
    assert calls == ["a", "b"]
