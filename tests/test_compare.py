"""The parts of `make compare` that measure nothing: its verdicts, and what it compiles again."""

import math
import os

import pytest

from tools.compare.commits import borrow_products
from tools.compare.verdicts import Measurements, verdict

FAILURE = Measurements(error="AttributeError")


@pytest.mark.parametrize(
    ("base", "working", "unit", "expected"),
    [
        ([1.0], [1.1], "seconds", "same"),
        ([1.0], [1.3], "seconds", "SLOWER"),
        ([1.3], [1.0], "seconds", "faster"),
        ([1.0, 1.0], [9.0, 1.0], "seconds", "same"),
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
