"""Correlation by 2-D transforms of overlapping tiles (overlap-save). One tile may be the whole plane."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from fastcf._runtime import (
    Shape,
    Spectra,
    borrow_transform,
    ceil_div,
    fast_length,
    fast_rows,
    frequency_count,
    new_spectra,
    run_ranges,
    spectra_of,
)
from fastcf.correlation._algorithm import Algorithm, Job
from fastcf.correlation._dispatch import correlate_kernels

_HEIGHTS = (16, 32, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096)
_WIDTHS = (16, 32, 64, 96, 192, 256, 384, 512, 1024, 2048, 4096, 16384)
_CACHE_BYTES = 400 << 10  # of one tile's spectra; more than this leaves L2
_GROUP_BYTES = 200 << 10  # small samples are transformed together up to this


def conjugate_products(
    x: Spectra, v: Spectra, out: Spectra, inner: int, *, transpose_x: bool = False, transpose_out: bool = False
) -> None:
    """At each frequency, ``out[g, r] = sum over j of x[g, j] conj(v[r, j])``, where j runs to `inner`.

    The planes of each array are its matrix in C order, or its transpose if so marked. All have one type.
    """

    def run(start: int, stop: int) -> None:
        blocks = slice(start, stop)
        correlate_kernels.conjugate_products(x[blocks], v[blocks], out[blocks], inner, transpose_x, transpose_out)

    run_ranges(run, len(x), 0.1 * out.size * inner)


@dataclass(frozen=True)
class Tiles(Algorithm):
    shape: Shape
    wraps: bool = False

    @classmethod
    def options(cls, job: Job) -> list["Tiles"]:
        heights = _sides(job.m, fast_rows(job.rows + job.m - 1), _HEIGHTS)
        widths = _sides(job.n, fast_length(job.columns + job.n - 1), _WIDTHS)
        return [cls(shape) for shape in product(heights, widths)]

    def prepare_time(self, job: Job) -> float:
        return 5e3 + 1.2 * job.filters * job.channels * self._plane_time(job)

    def prepare(self, bank: np.ndarray) -> Spectra:
        return spectra_of(bank.reshape(-1, *bank.shape[2:]), self.shape)

    def run_time(self, job: Job) -> float:
        rows, columns = self._step(job)
        transforms = (job.channels + job.filters) * self._plane_time(job)
        filter_bytes = job.filters * job.channels * 2 * job.itemsize * frequency_count(self.shape)
        products = filter_bytes * (0.012 if filter_bytes < _CACHE_BYTES else 0.02 if filter_bytes < 16 << 20 else 0.05)
        tile_time = 1e4 * ceil_div(job.samples, self._group(job)) + job.samples * (transforms + products)
        return 1e4 + ceil_div(job.rows, rows) * ceil_div(job.columns, columns) * tile_time

    def run(self, job: Job, x: np.ndarray, prepared: Spectra, out: np.ndarray) -> None:
        height, width = self.shape
        rows, columns = self._step(job)
        group = self._group(job)
        pieces = list(product(range(0, job.samples, group), range(0, job.rows, rows), range(0, job.columns, columns)))
        planes = x.reshape(-1, *x.shape[2:])
        responses = out.reshape(-1, job.rows, job.columns)

        def fill(start: int, stop: int) -> None:
            spectra = new_spectra(self.shape, group * job.channels, x.dtype)
            products = new_spectra(self.shape, group * job.filters, x.dtype)
            with (
                borrow_transform(group * job.channels, self.shape, x.dtype, min(width, x.shape[3])) as forward,
                borrow_transform(group * job.filters, self.shape, x.dtype, min(columns, job.columns)) as inverse,
            ):
                for first, top, left in pieces[start:stop]:
                    tile = planes[
                        first * job.channels : (first + group) * job.channels, top : top + height, left : left + width
                    ]
                    forward.forward(tile, spectra)
                    conjugate_products(spectra[:, : len(tile)], prepared, products, job.channels)
                    part = responses[first * job.filters : (first + group) * job.filters]
                    inverse.inverse(products, part[:, top : top + rows, left : left + columns])

        run_ranges(fill, len(pieces), self.run_time(job))

    def _step(self, job: Job) -> Shape:
        """The responses that one tile gives."""
        return self.shape if self.wraps else (self.shape[0] - job.m + 1, self.shape[1] - job.n + 1)

    def _group(self, job: Job) -> int:
        sample_bytes = (job.channels + job.filters) * math.prod(self.shape) * job.itemsize
        return min(max(_GROUP_BYTES // sample_bytes, 1), job.samples)

    def _plane_time(self, job: Job) -> float:
        cells = math.prod(self.shape)
        awkward = (fast_rows(self.shape[0]), fast_length(self.shape[1])) != self.shape
        cache_misses = 0.08 * max(math.log2(cells * job.itemsize / (256 << 10)), 0)
        thin = min(self.shape) < 8
        return cells * job.itemsize / 4 * (0.7 + 0.4 * awkward + 0.4 * thin + cache_misses)


def _sides(least: int, whole: int, sides: tuple[int, ...]) -> list[int]:
    """The lengths worth trying along one axis: the whole, and tiles that are not mostly overlap."""
    return [whole, *(side for side in sides if 1.3 * least <= side < whole)]
