"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may run on, capped by the CPU quotas of its cgroup and those above it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _quota_files(root):
        with suppress(OSError, ValueError, ZeroDivisionError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _quota_files(root: Path) -> Iterator[list[Path]]:
    """For each cgroup, the files that hold its quota and its period."""
    mount = root / "sys/fs/cgroup"
    for cgroup in _own_cgroups(root):
        for folder in (cgroup, *cgroup.parents):
            yield [mount / folder / "cpu.max"]  # version 2
            yield [mount / "cpu" / folder / "cpu.cfs_quota_us", mount / "cpu" / folder / "cpu.cfs_period_us"]


def _own_cgroups(root: Path) -> list[PurePosixPath]:
    cgroups = [PurePosixPath()]
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                cgroups.append(PurePosixPath(path.lstrip("/")))
    return cgroups
