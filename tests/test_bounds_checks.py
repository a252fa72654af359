"""With NUMBA_BOUNDSCHECK=1, a kernel that leaves its array raises IndexError."""

import json
import os

import pytest
from support import run_python

# Each kernel touches `reach` items from `index` on. The array is the middle of a larger one, so no overrun does harm.
PROBES = """
import json

import numpy as np

from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.compiler import inlined, kernel

SIZE = 64
LANES = vector.REGISTER_BITS // 32

@inlined
def item(x, index):
    return x[index]

@kernel
def scalar(x: vector.Array, index: int):
    x[1] = item(x, index)

@kernel
def load(x: vector.Array, index: int):
    x[1] = vector.sum_lanes(vector.load(x, index))

@kernel
def store(x: vector.Array, index: int):
    vector.store(x, index, vector.splat(x, 1))

@kernel
def add_into(x: vector.Array, index: int):
    vector.add_into(x, index, vector.splat(x, 1))

@kernel
def load_between(x: vector.Array, index: int):
    x[1] = vector.sum_lanes(vector.load_between(x, index - 1, 1, 3))

@kernel
def store_between(x: vector.Array, index: int):
    vector.store_between(x, index - 1, 1, 3, vector.splat(x, 1))

@kernel
def load_pairs(x: vector.Array, index: int):
    x[1] = vector.sum_lanes(vector.load_pairs(x, index, 5, 0, 1))

def is_refused(probe, index):
    try:
        probe(np.zeros(5 * SIZE, np.float32)[2 * SIZE : 3 * SIZE], index)
    except IndexError:
        return True
    return False

def report():
    reaches = {scalar: 1, load: LANES, store: LANES, add_into: LANES, load_between: 2, store_between: 2, load_pairs: 7}
    refusals = {}
    for probe, reach in reaches.items():
        too_low = -SIZE - 1 if probe is scalar else -1  # Python's negative indices wrap once
        indices = [too_low, 0, SIZE - reach, SIZE - reach + 1]
        refusals[probe.__name__] = [is_refused(probe, index) for index in indices]
    print(json.dumps(refusals))
"""
NAMES = ["scalar", "load", "store", "add_into", "load_between", "store_between", "load_pairs"]


@pytest.fixture
def refusals(tmp_path):
    (tmp_path / "probes.py").write_text(PROBES)

    def run(checked):
        code = "import sys; sys.path.append(sys.argv[1]); import probes; probes.report()"
        settings = {"NUMBA_BOUNDSCHECK": str(int(checked)), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return json.loads(run_python(code, tmp_path, env=os.environ | settings))

    return run


def test_only_the_checked_mode_refuses_overruns_though_both_share_a_cache(refusals):
    unchecked = {name: [False, False, False, False] for name in NAMES}
    assert refusals(checked=False) == unchecked
    assert refusals(checked=True) == {name: [True, False, False, True] for name in NAMES}
    assert refusals(checked=False) == unchecked
