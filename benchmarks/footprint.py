"""Memory and start-up time, each measured in a process of its own."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import fastcf

from . import inputs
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


_SOLVE = "import fastcf, numpy as np; x = np.random.rand(8, 3, 32, 24).astype('f'); "
STARTS = {
    "import fastcf": "import fastcf",
    "fastcf --help": "from fastcf.cli import main; main(['--help'])",
    "load and detect": "import fastcf; fastcf.load('model.npz').detect('image.jpg')",
    "solve_mccf": _SOLVE + "fastcf.solve_mccf(x, x[:, 0])",
    "statistics and solve_toeplitz": _SOLVE
    + "g = fastcf.StationaryStats((8, 4)).update(x[0]).covariance(); fastcf.solve_toeplitz(g, x[1, :, :8, :4])",
}


def start_up(job: str, compiling: bool = False, repeats: int = 5) -> float:
    """Median seconds for a new process to do the job, with Numba's cache empty or filled."""
    with tempfile.TemporaryDirectory() as folder:
        if "model.npz" in STARTS[job]:
            fastcf.save(trained_detector(), Path(folder, "model.npz"))
            Image.fromarray(inputs.real_image(640, 480)).save(Path(folder, "image.jpg"))
        run = partial(subprocess.run, [sys.executable, "-c", STARTS[job]], cwd=folder, check=True, capture_output=True)
        if compiling:
            return seconds(partial(run, env=os.environ | {"NUMBA_CACHE_DIR": folder}))
        run()  # fills the cache
        return float(np.median([seconds(run) for _ in range(repeats)]))
