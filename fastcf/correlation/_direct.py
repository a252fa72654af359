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
        tiled = _tiled(job)
        steps = job.filters * job.channels * job.n * (job.m + 0.5)  # few rows share each load poorly
        vectors = round_up(tiled.rows, correlate_kernels.TILE[0]) * ceil_div(tiled.columns, job.lanes)
        return 3e3 + vectors * (0.9 * VECTOR_STEP * steps + 0.5 * job.filters)

    def run_sample(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        tiled = _tiled(job)
        if tiled is job:
            self._slide(job, x, prepared, out)
            return
        responses = np.empty((job.filters, tiled.rows, tiled.columns), x.dtype)
        shape = (job.channels, tiled.rows + job.m - 1, tiled.columns + job.n - 1)
        if _is_signal(job):
            signals = np.zeros((job.channels, responses[0].size + job.n - 1), x.dtype)
            signals[:, : x.shape[2]] = x[:, 0]
            folded = np.ndarray(shape, x.dtype, signals, strides=(signals.strides[0], *responses.strides[1:]))
            self._slide(tiled, folded, prepared, responses)
            out[:, 0] = responses.reshape(job.filters, -1)[:, : job.columns]
        else:
            padded = np.zeros(shape, x.dtype)
            padded[:, : x.shape[1], : x.shape[2]] = x
            self._slide(tiled, padded, prepared, responses)
            out[...] = responses[:, : job.rows, : job.columns]

    def _slide(self, job: Job, x: np.ndarray, bank: np.ndarray, out: np.ndarray) -> None:
        tile_rows = correlate_kernels.TILE[0]

        def fill(start: int, stop: int) -> None:
            top = min(start * tile_rows, job.rows - tile_rows)
            correlate_kernels.slide(x, bank, out, top, min(stop * tile_rows, job.rows))

        run_ranges(fill, ceil_div(job.rows, tile_rows), VECTOR_STEP * bank.size * job.rows * job.columns / job.lanes)


def _is_signal(job: Job) -> bool:
    return job.rows == job.m == 1


def _tiled(job: Job) -> Job:
    """The job with a response of at least one tile. A single row is folded into rows of one register."""
    tile_rows = correlate_kernels.TILE[0]
    if _is_signal(job):
        return job._replace(rows=max(ceil_div(job.columns, job.lanes), tile_rows), columns=job.lanes)
    if job.rows < tile_rows or job.columns < job.lanes:
        return job._replace(rows=max(job.rows, tile_rows), columns=max(job.columns, job.lanes))
    return job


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
