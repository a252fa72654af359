import os
from pathlib import Path

import numpy as np
import pytest

from fastcf import get_num_threads, set_num_threads
from fastcf._runtime._cpu import variants
from fastcf._runtime.simd import reset_simd


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of evaluation data."""
    if not os.environ.get("FASTCF_DATA"):
        pytest.skip("FASTCF_DATA does not name the folder of evaluation data")
    return Path(os.environ["FASTCF_DATA"]).resolve()


@pytest.fixture(params=variants())
def simd(request, monkeypatch):
    """Run a test once for each SIMD variant that this CPU supports."""
    monkeypatch.setenv("FASTCF_SIMD", request.param)
    reset_simd()
    yield request.param
    reset_simd()


@pytest.fixture
def set_threads():
    """`set_num_threads`, undone after the test."""
    before = get_num_threads()
    yield set_num_threads
    set_num_threads(before)
