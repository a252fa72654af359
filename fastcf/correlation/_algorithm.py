"""What the algorithms for correlation share. Each is the fastest at some sizes, and estimates its own time."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastcf._runtime import run_ranges
from fastcf.correlation._dispatch import correlate_kernels

VECTOR_STEP = 0.15  # nanoseconds for one multiply-add of whole registers


class Job(NamedTuple):
    """The sizes of a valid correlation: (N, K, rows + m - 1, columns + n - 1) channels with (R, K, m, n) filters."""

    samples: int
    filters: int
    channels: int
    m: int
    n: int
    rows: int
    columns: int
    itemsize: int

    @property
    def lanes(self) -> int:
        """Values in a register."""
        return correlate_kernels.TILE[1] * 4 // self.itemsize


class Algorithm(ABC):
    """Subclasses are frozen dataclasses of their settings, so that prepared filters can be kept under them."""

    wraps = False  # whether it gives circular responses from channels without padding

    def prepare(self, bank: np.ndarray) -> np.ndarray:
        """The filters in the form that `run` takes."""
        return bank

    def prepare_time(self, job: Job) -> float:
        """Roughly, in nanoseconds."""
        return 0

    @abstractmethod
    def run_time(self, job: Job) -> float: ...

    @abstractmethod
    def run(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        """Fill (N, R, rows, columns) `out`. The arrays are contiguous and of one type."""


class SampleBySample(Algorithm):
    """An algorithm that gains nothing from seeing several samples."""

    @abstractmethod
    def sample_time(self, job: Job) -> float: ...

    @abstractmethod
    def run_sample(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None: ...

    def run_time(self, job: Job) -> float:
        return job.samples * self.sample_time(job)

    def run(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        def fill(start: int, stop: int) -> None:
            for index in range(start, stop):
                self.run_sample(job, x[index], prepared, out[index])

        run_ranges(fill, job.samples, self.run_time(job) if job.samples > 1 else 0)
