"""Correlation by transforms down the columns of overlapping bands, and direct sliding along their rows.

A filter's transform is then only as wide as the filter, which suits many channels and narrow filters.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import cast

import numpy as np

from fastcf._runtime import SLACK, PairedTransform, aligned, borrow_transform, ceil_div, round_up, run_ranges
from fastcf.correlation._algorithm import VECTOR_STEP, Job, SampleBySample
from fastcf.correlation._dispatch import correlate_kernels

_BAND_ROWS = (16, 32, 48, 64, 128)
_BAND_COLUMNS = 80  # so that a band of spectra stays in L2
_FILTER_GROUP = 32


@dataclass(frozen=True)
class Bands(SampleBySample):
    length: int  # rows of the transform

    @classmethod
    def options(cls, job: Job) -> list["Bands"]:
        return [cls(length) for length in _BAND_ROWS if length >= job.m]

    def prepare_time(self, job: Job) -> float:
        return 5e3 + job.filters * job.channels * self.length * (0.1 * job.itemsize * job.n + 1)

    def prepare(self, bank: np.ndarray) -> np.ndarray:
        count, channels, m, n = bank.shape
        half = self._new_half(count * channels, n, bank.dtype)
        with self._transform(count * channels, n, bank.dtype) as transform:
            transform.forward_down(bank.reshape(-1, m, n), half)
        return half.reshape(count, channels, *half.shape[1:])

    def sample_time(self, job: Job) -> float:
        width = self._width(job)
        products = (
            (job.filters + 0.6) * job.channels * job.n * 4 * width / job.lanes * VECTOR_STEP * (self.length / 2 + 1)
        )
        transforms = 0.1 * job.itemsize * self.length * (job.channels * (width + job.n) + 1.2 * job.filters * width)
        bands = ceil_div(job.rows, self.length - job.m + 1) * ceil_div(job.columns, width)
        return 1e4 + bands * (5e3 + products + transforms)

    def run_sample(self, job: Job, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> None:
        width = self._width(job)
        step = self.length - job.m + 1
        group = min(_FILTER_GROUP, job.filters)
        pieces = list(product(range(0, job.rows, step), range(0, job.columns, width), range(0, job.filters, group)))

        def fill(start: int, stop: int) -> None:
            band = self._new_half(job.channels, width + job.n - 1, x.dtype)
            responses = self._new_half(group, width, x.dtype)
            with (
                self._transform(job.channels, width + job.n - 1, x.dtype) as forward,
                self._transform(group, width, x.dtype) as inverse,
            ):
                for index in range(start, stop):
                    top, left, first = pieces[index]
                    if first == 0 or index == start:
                        forward.forward_down(x[:, top : top + self.length, left : left + width + job.n - 1], band)
                    filters = prepared[first : first + group]
                    correlate_kernels.slide_spectra(band, filters, responses)
                    part = out[first : first + group, top : top + step, left : left + width]
                    inverse.inverse_down(responses[: len(filters)], part)

        run_ranges(fill, len(pieces), self.sample_time(job))

    def _width(self, job: Job) -> int:
        """Of a band's responses."""
        return round_up(min(job.columns, _BAND_COLUMNS), correlate_kernels.RUN_BYTES // (2 * job.itemsize))

    def _transform(self, planes: int, columns: int, dtype: np.dtype) -> PairedTransform:
        # Rows are never transformed, so their length only has to keep the planes from counting as thin.
        return cast(PairedTransform, borrow_transform(planes, (self.length, max(columns, 4)), dtype, columns))

    def _new_half(self, planes: int, columns: int, dtype: np.dtype) -> np.ndarray:
        shape = (planes, self.length // 2 + 1, 2 * columns)
        return aligned((math.prod(shape) + SLACK,), dtype)[:-SLACK].reshape(shape)
