"""Correlation by 2-D transforms of overlapping tiles (overlap-save). One tile may be the whole plane."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from fastcf import spectral
from fastcf._runtime import ceil_div
from fastcf._runtime.jobs import Job, Operand, Varying, compiled
from fastcf.correlation._algorithm import Algorithm, Sizes, padded
from fastcf.spectral import Blocks, Grid, Planes, Shape, Tiles, Transformed, scratch_spectra

_HEIGHTS = (16, 20, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 1024, 2048, 4096)
_WIDTHS = (16, 32, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096, 16384)
_GROUP_BYTES = 100 << 10  # small tiles go through each step together, up to this
_CACHE_BYTES = 400 << 10  # of filters; with more, tiles are grouped so that each filter is read less often


@dataclass(frozen=True)
class OverlapSave(Algorithm):
    shape: Shape
    wraps: bool = False  # whether the one tile is a plane that is correlated circularly

    @classmethod
    def options(cls, sizes: Sizes) -> list["OverlapSave"]:
        height, width = spectral.fast_shape(sizes.span)
        shapes = product(_sides(sizes.m, height, _HEIGHTS), _sides(sizes.n, width, _WIDTHS))
        whole_planes = [cls((sizes.rows, sizes.columns), wraps=True)] if sizes.mode == "circular" else []
        return [cls(shape) for shape in shapes] + whole_planes

    def prepare_time(self, sizes: Sizes) -> float:
        pruning = 0.7 + 0.3 * sizes.n / self.shape[1]
        return (
            3e3 + sizes.filters * sizes.channels * pruning * self._plane_time(sizes) + 0.03 * self._filter_bytes(sizes)
        )

    def prepare(self, bank: Planes, dtype: np.dtype) -> Blocks:
        return spectral.spectra_of("h", spectral.readable(bank, dtype), self.shape, dtype)

    def run_time(self, sizes: Sizes) -> float:
        tiles = self._tile_count(sizes)
        filter_bytes = self._filter_bytes(sizes)
        reading = 0.004 if filter_bytes < _CACHE_BYTES else 0.015 if filter_bytes < 16 << 20 else 0.04
        products = filter_bytes * (0.006 * tiles + reading * ceil_div(tiles, self._group(sizes)))
        return 2e3 + tiles * (sizes.channels + sizes.filters) * self._plane_time(sizes) + products

    def run(self, sizes: Sizes, x: Planes, prepared: Blocks, out: np.ndarray) -> bool:
        if sizes.mode == "circular" and not self.wraps:
            x = padded(x, sizes)
        plan, grids, tiles = self._plan(sizes)
        counts = (Varying(tiles), Varying(tiles * sizes.channels), Varying(tiles * sizes.filters))
        stack = x if isinstance(x, Transformed) else Varying(spectral.readable(x, out.dtype))
        return _correlate(plan, stack, prepared, Varying(out), grids, counts)

    @lru_cache(1024)  # noqa: B019 - an instance is only a shape
    def _plan(self, sizes: Sizes) -> tuple[tuple, tuple, int]:
        """What the job depends on, rounded so that it serves channels of many sizes; its grids; and the tiles."""
        step, (top, left) = self._step(sizes), sizes.margin
        grid = Grid(ceil_div(sizes.rows, step[0]), ceil_div(sizes.columns, step[1]), *step)
        grids = (np.array(grid._replace(top=-top, left=-left), np.intp), np.array(grid, np.intp))
        tiles, group = self._tile_count(sizes), self._group(sizes)
        pieces, nanoseconds = (2 ** int(math.log2(each)) for each in (ceil_div(tiles, group), self.run_time(sizes)))
        return (self.shape, step, sizes.channels, sizes.filters, group, pieces, nanoseconds), grids, tiles

    def _step(self, sizes: Sizes) -> Shape:
        """The responses that one tile gives."""
        return self.shape if self.wraps else (self.shape[0] - sizes.m + 1, self.shape[1] - sizes.n + 1)

    def _tile_count(self, sizes: Sizes) -> int:
        rows, columns = self._step(sizes)
        return sizes.samples * ceil_div(sizes.rows, rows) * ceil_div(sizes.columns, columns)

    def _group(self, sizes: Sizes) -> int:
        tile_bytes = (sizes.channels + sizes.filters) * math.prod(self.shape) * sizes.itemsize
        filter_bytes = self._filter_bytes(sizes)
        most = max((filter_bytes if filter_bytes > _CACHE_BYTES else _GROUP_BYTES) // tile_bytes, 1)
        tiles = self._tile_count(sizes)
        return ceil_div(tiles, ceil_div(tiles, most))

    def _filter_bytes(self, sizes: Sizes) -> int:
        return sizes.filters * sizes.channels * 2 * sizes.itemsize * spectral.frequency_count(self.shape)

    def _plane_time(self, sizes: Sizes) -> float:
        return spectral.transform_time(self.shape) * sizes.itemsize / 4


def _sides(least: int, whole: int, sides: tuple[int, ...]) -> list[int]:
    """The lengths worth trying along one axis: the whole, and tiles that are not mostly overlap."""
    return [whole, *(side for side in sides if 1.3 * least <= side < whole)]


@compiled
def _correlate(job: Job, plan: tuple, x: Operand, bank: Operand, out: Operand, grids: tuple, counts: tuple) -> None:
    shape, step, channels, filters, group, pieces, nanoseconds = plan
    tiles, planes_in, planes_out = counts
    # With too few pieces to go round, threads share each step of a piece instead.
    are_enough = pieces >= min(4 * job.threads_for(nanoseconds), group * channels + 1)
    with job.shared(tiles, nanoseconds if are_enough else 0, group) as piece:
        spectra, products = (scratch_spectra(job, shape, group * each, out.dtype) for each in (channels, filters))
        spectral.fft(job, Tiles(x, planes_in[piece.times(channels)], shape, grids[0]), shape, spectra)
        spectral.conjugate_products(job, spectra, bank, products, channels)
        spectral.inverse_fft(job, products, shape, Tiles(out, planes_out[piece.times(filters)], step, grids[1]))
