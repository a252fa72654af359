"""Finding benchmarks and running them with asv, in this environment, on the fastcf of a given folder."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.environment import ExistingEnvironment
from asv.repo import get_repo
from asv.runner import Spawner, get_spawner, run_benchmark

from .verdicts import Measurements


@dataclass
class Job:
    """One benchmark with one choice of its parameters."""

    benchmark: dict[str, Any]
    index: int

    @property
    def name(self) -> str:
        parameters = list(product(*self.benchmark["params"]))[self.index]
        return f"{self.benchmark['name'].removeprefix('suite.')}({', '.join(parameters)})"

    @property
    def unit(self) -> str:
        return self.benchmark["unit"]


def find_jobs(config: Config, tree: Path, pattern: str | None) -> list[Job]:
    found = Benchmarks.discover(config, get_repo(config), [_environment(config, tree)], ["HEAD"], pattern)
    selection = found.benchmark_selection
    return [Job(found[name], index) for name in sorted(found) for index in selection[name] or [0]]


class Side:
    """Measures one version of fastcf, each time in a new process. `get_tree` is called on first use."""

    def __init__(self, config: Config, get_tree: Callable[[], Path]) -> None:
        self._config = config
        self._get_tree = get_tree

    @cached_property
    def _spawner(self) -> Spawner:
        environment = _environment(self._config, self._get_tree())
        return get_spawner(environment, self._config.benchmark_dir, "spawn")

    def measure(self, job: Job, record: Measurements) -> None:
        """Add one round to `record`."""
        if record.error is not None:
            return
        timeout = job.benchmark.get("timeout") or self._config.default_benchmark_timeout
        folder = None
        if job.benchmark.get("setup_cache_key"):
            folder, record.error = self._spawner.create_setup_cache(job.benchmark["name"], timeout, "{}")
            if record.error is not None:
                return
        outcome = run_benchmark(job.benchmark | {"timeout": timeout}, self._spawner, False, {job.index}, cwd=folder)
        if folder:
            shutil.rmtree(folder)
        value = outcome.result[job.index]
        if outcome.errcode:
            record.error = outcome.stderr
        elif samples := outcome.samples[job.index]:
            record.values.append(min(samples))  # on a busy machine, far steadier than the median
        else:
            record.values.append(math.nan if value is None else value)


def _environment(config: Config, tree: Path) -> ExistingEnvironment:
    # asv drops PYTHONPATH unless it has its own variable too, and the processes that benchmarks start need the former.
    variables = {("nobuild", name): str(tree) for name in ("PYTHONPATH", "ASV_PYTHONPATH")}
    return ExistingEnvironment(config, "same", {}, variables)
