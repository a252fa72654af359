"""Numba's disk cache must never give an old answer, or stand in the way."""

import os
import shutil
from pathlib import Path

import pytest
from support import run_python

import fastcf

# The smallest kernel that uses a helper from another file.
PROBE = """
from fastcf.solvers._kernels.blocks import row_start
from fastcf.solvers._kernels.compiler import kernel

@kernel
def probe(out: object):
    out[0] = row_start(1)
"""


@pytest.fixture
def install(tmp_path):
    package = shutil.copytree(Path(fastcf.__file__).parent, tmp_path / "fastcf", ignore=shutil.ignore_patterns("*.nb?"))
    (package / "solvers/_kernels/probe.py").write_text(PROBE)
    return tmp_path


def result_and_cache_hits(folder):
    code = """
        import numpy as np
        from fastcf.solvers._kernels.probe import probe
        probe(out := np.zeros(1, int))
        print(out[0], len(probe.dispatcher.stats.cache_hits))
    """
    return run_python(code, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")})


def test_a_change_to_any_kernel_source_compiles_again(install):
    assert [result_and_cache_hits(install) for _ in range(2)] == ["32 0", "32 1"]
    helper = install / "fastcf/solvers/_kernels/blocks.py"
    helper.write_text(helper.read_text().replace("// 2 * ENTRY", "// 2 * ENTRY + 1"))
    assert result_and_cache_hits(install) == "33 0"


def test_empty_or_unwritable_files_do_not_stop_the_work(install):
    result_and_cache_hits(install)
    (index,) = install.glob("cache/*/*.nbi")
    (code,) = install.glob("cache/*/*.nbc")
    for file in (code, index):
        file.write_bytes(b"")
        assert result_and_cache_hits(install) == "32 0"
    assert result_and_cache_hits(install) == "32 1"
    for file in (code, index):
        file.unlink()
        file.mkdir()  # permissions do not bind root, but a folder cannot be replaced by a file
        assert result_and_cache_hits(install) == "32 0"
