"""Memory and start-up time, each measured in a process of its own."""

import ctypes
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import fastcf

from . import baselines, inputs
from .answers import naive, require, require_close, require_found
from .model_cases import trained_detector
from .timing import seconds

Job = Callable[[], object]


def _status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def _growth(prepare: Callable[[], Job]) -> float:
    job = prepare()
    ctypes.CDLL(None).malloc_trim(0)  # or the job would hide in memory that `prepare` freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_megabytes("VmRSS")
    job()
    return _status_megabytes("VmHWM") - before


def working_memory(prepare: Callable[[], Job]) -> float:
    """The megabytes by which the job that `prepare` returns raises the resident peak. Linux only."""
    # asv imports this package without a path to it. Last on the path, so that the build under test still wins.
    sys.path.append(str(Path(__file__).parent.parent))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_growth, prepare).result()


def streamed_samples(count: int) -> Job:
    x, y = inputs.samples(250, 5, 36, 18)
    fastcf.solve_mccf(x[:2], y[:2])

    def job() -> None:
        stats = fastcf.SpectralStats()
        for _ in range(count // 250):
            stats.update(x, y)
        stats.solve()

    return job


def toeplitz_solve(side: int) -> Job:
    g, b = inputs.toeplitz_problem((side, side))
    fastcf.solve_toeplitz(g, b[:, :2, :2])
    return partial(fastcf.solve_toeplitz, g, b, rtol=1e-4)


class Start(NamedTuple):
    """A program, and a check of what it prints."""

    code: str
    verify: Callable[[str], None]


def _samples() -> np.ndarray:
    return np.random.default_rng(0).random((8, 3, 32, 24), "f")


def _verify_version(printed: str) -> None:
    require(printed.strip() == fastcf.__version__, f"the new process has the version {printed}")


def _verify_help(printed: str) -> None:
    require({"Usage:", "train", "predict"} <= set(printed.split()), f"the help reads {printed}")


def _verify_boxes(printed: str) -> None:
    require_found(json.loads(printed), inputs.image_with_faces(640, 480)[1])


def _verify_mccf(printed: str) -> None:
    x = _samples()
    require_close(json.loads(printed), naive().mccf_by_frequency(x, x[:, 0], 0.01), 1e-3, "the naive filter")


def _verify_toeplitz(printed: str) -> None:
    x = _samples()
    g = naive().stationary_covariance(x[:1], (8, 4))
    require_close(json.loads(printed), baselines.dense_cholesky(g, x[1, :, :8, :4], 0.01), 1e-3, "a dense solve")


_SOLVE = "import fastcf, numpy as np; x = np.random.default_rng(0).random((8, 3, 32, 24), 'f'); "
STARTS = {
    "import fastcf": Start("import fastcf; print(fastcf.__version__)", _verify_version),
    "fastcf --help": Start("from fastcf.cli import main; main(['--help'])", _verify_help),
    "load and detect": Start(
        "import fastcf; print(fastcf.load('model.npz').detect('image.jpg').boxes.tolist())", _verify_boxes
    ),
    "solve_mccf": Start(_SOLVE + "print(fastcf.solve_mccf(x, x[:, 0], 0.01).tolist())", _verify_mccf),
    "statistics and solve_toeplitz": Start(
        _SOLVE + "g = fastcf.StationaryStats((8, 4)).update(x[0]).covariance(); "
        "print(fastcf.solve_toeplitz(g, x[1, :, :8, :4], 0.01).x.tolist())",
        _verify_toeplitz,
    ),
}


def start_up(job: str, compiling: bool = False, repeats: int = 5) -> float:
    """Median seconds for a new process to do the job, with Numba's cache empty or filled."""
    code, verify = STARTS[job]
    printed = []
    with tempfile.TemporaryDirectory() as folder:
        if "model.npz" in code:
            fastcf.save(trained_detector(), Path(folder, "model.npz"))
            Image.fromarray(inputs.image_with_faces(640, 480)[0]).save(Path(folder, "image.jpg"))
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if compiling else {})

        def run() -> None:
            printed.append(
                subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
            )

        first = seconds(run)  # fills the cache
        result = first if compiling else float(np.median([seconds(run) for _ in range(repeats)]))
    for each in set(printed):
        verify(each)
    return result
