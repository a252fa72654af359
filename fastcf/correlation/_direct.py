"""Correlation without transforms."""

from dataclasses import dataclass

import numpy as np

from fastcf._runtime import ceil_div, round_up, run_ranges
from fastcf.correlation._algorithm import VECTOR_STEP, Job, SampleBySample
from fastcf.correlation._dispatch import correlate_kernels


@dataclass(frozen=True)
class Direct(SampleBySample):
    """Slides the filters, with a tile of the response in registers."""

    def sample_time(self, job: Job) -> float:
        steps = job.filters * job.channels * job.n * (job.m + 0.5)  # few rows share each load poorly
        vectors = round_up(job.rows, correlate_kernels.TILE[0]) * ceil_div(job.columns, job.lanes)
        return 3e3 + vectors * (0.9 * VECTOR_STEP * steps + 0.5 * job.filters)

    def run_sample(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        tile_rows = correlate_kernels.TILE[0]
        if job.rows < tile_rows or job.columns < job.lanes:
            self._run_padded(
                job._replace(rows=max(job.rows, tile_rows), columns=max(job.columns, job.lanes)), x, prepared, out
            )
            return

        def fill(start: int, stop: int) -> None:
            top = min(start * tile_rows, job.rows - tile_rows)
            correlate_kernels.slide(x, prepared, out, top, min(stop * tile_rows, job.rows))

        run_ranges(fill, ceil_div(job.rows, tile_rows), self.sample_time(job))

    def _run_padded(self, larger: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        padded = np.zeros((len(x), larger.rows + larger.m - 1, larger.columns + larger.n - 1), x.dtype)
        padded[:, : x.shape[1], : x.shape[2]] = x
        responses = np.empty((len(out), larger.rows, larger.columns), x.dtype)
        self.run_sample(larger, padded, prepared, responses)
        out[...] = responses[:, : out.shape[1], : out.shape[2]]


@dataclass(frozen=True)
class Windows(SampleBySample):
    """One dot product a position. With only a few positions, a tile would be mostly waste."""

    def sample_time(self, job: Job) -> float:
        window = job.channels * job.m * job.n
        return (
            5e3 + 0.1 * job.filters * window + job.rows * job.columns * window * (0.3 + 5 / job.n + 0.02 * job.filters)
        )

    def run_sample(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        windows = np.ndarray(
            (job.rows, job.columns, *prepared.shape[1:]), x.dtype, x, strides=x.strides[1:] + x.strides
        )
        positions = job.rows * job.columns
        with np.errstate(all="ignore"):  # the caller reports values that are not finite
            np.matmul(
                prepared.reshape(job.filters, -1), windows.reshape(positions, -1).T, out=out.reshape(-1, positions)
            )
