"""Correlation by 2-D transforms of overlapping tiles (overlap-save). One tile may be the whole plane."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from fastcf._runtime import Job, Operand, Varying, ceil_div, compiled
from fastcf.correlation._algorithm import Algorithm, Sizes, padded
from fastcf.spectral import (
    Grid,
    Shape,
    Spectra,
    Tiles,
    conjugate_products,
    fast_shape,
    fft,
    frequency_count,
    inverse_fft,
    new_spectra,
    readable,
    scratch_spectra,
    transform_time,
    whole,
)

_HEIGHTS = (16, 20, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 1024, 2048, 4096)
_WIDTHS = (16, 32, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096, 16384)
_GROUP_BYTES = 100 << 10  # small tiles go through each step together, up to this
_CACHE_BYTES = 400 << 10  # of filters; with more, tiles are grouped so that each filter is read less often
_MANY_PIECES = 256


class _Plan(NamedTuple):
    """What the job depends on. It serves channels of many sizes."""

    shape: Shape
    channels: int
    filters: int
    step: Shape
    group: int  # tiles in a piece
    pieces: int  # about
    time_bits: int


@dataclass(frozen=True)
class OverlapSave(Algorithm):
    shape: Shape
    wraps: bool = False  # whether the one tile is a plane that is correlated circularly

    @classmethod
    def options(cls, sizes: Sizes) -> list["OverlapSave"]:
        height, width = fast_shape((sizes.rows + sizes.m - 1, sizes.columns + sizes.n - 1))
        shapes = product(_sides(sizes.m, height, _HEIGHTS), _sides(sizes.n, width, _WIDTHS))
        whole_planes = [cls((sizes.rows, sizes.columns), wraps=True)] if sizes.mode == "circular" else []
        return [cls(shape) for shape in shapes] + whole_planes

    def prepare_time(self, sizes: Sizes) -> float:
        pruning = 0.7 + 0.3 * sizes.n / self.shape[1]
        return (
            3e3 + sizes.filters * sizes.channels * pruning * self._plane_time(sizes) + 0.03 * self._filter_bytes(sizes)
        )

    def prepare(self, bank: np.ndarray) -> Spectra | None:
        spectra = new_spectra(self.shape, bank.shape[0] * bank.shape[1], bank.dtype)
        return spectra if _transform_bank(bank, self.shape, spectra) else None

    def run_time(self, sizes: Sizes) -> float:
        tiles = self._tile_count(sizes)
        filter_bytes = self._filter_bytes(sizes)
        reading = 0.004 if filter_bytes < _CACHE_BYTES else 0.015 if filter_bytes < 16 << 20 else 0.04
        products = filter_bytes * (0.006 * tiles + reading * ceil_div(tiles, self._group(sizes)))
        return 2e3 + tiles * (sizes.channels + sizes.filters) * self._plane_time(sizes) + products

    def run(self, sizes: Sizes, x: np.ndarray, prepared: Spectra, out: np.ndarray) -> bool:
        if sizes.mode == "circular" and not self.wraps:
            x = padded(x, sizes)
        plan, grids, tiles = self._plan(sizes)
        counts = (Varying(tiles * each) for each in (1, sizes.channels, sizes.filters))
        return _correlate(plan, Varying(readable(x, out.dtype.type)), prepared, Varying(out), *grids, *counts)

    @lru_cache(1024)  # noqa: B019 - an instance is only a shape
    def _plan(self, sizes: Sizes) -> tuple[_Plan, list[np.ndarray], int]:
        step = self._step(sizes)
        grid = Grid(ceil_div(sizes.rows, step[0]), ceil_div(sizes.columns, step[1]), *step)
        top, left = sizes.margin
        grids = [np.array(each, np.intp) for each in (grid._replace(top=-top, left=-left), grid)]
        tiles, group = self._tile_count(sizes), self._group(sizes)
        pieces = 1 << min(ceil_div(tiles, group), _MANY_PIECES).bit_length() - 1
        time_bits = int(self.run_time(sizes)).bit_length()
        return _Plan(self.shape, sizes.channels, sizes.filters, step, group, pieces, time_bits), grids, tiles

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
        return sizes.filters * sizes.channels * 2 * sizes.itemsize * frequency_count(self.shape)

    def _plane_time(self, sizes: Sizes) -> float:
        return transform_time(self.shape) * sizes.itemsize / 4


def _sides(least: int, whole: int, sides: tuple[int, ...]) -> list[int]:
    """The lengths worth trying along one axis: the whole, and tiles that are not mostly overlap."""
    return [whole, *(side for side in sides if 1.3 * least <= side < whole)]


@compiled
def _transform_bank(job: Job, bank: Operand, shape: Shape, spectra: Operand) -> None:
    job.expect(spectra.shape[1] * transform_time(shape))
    fft(job, whole(bank), shape, spectra, float(np.finfo(bank.dtype).max))


@compiled
def _correlate(
    job: Job, plan: _Plan, x: Operand, filters: Operand, out: Operand,
    grid_in: Operand, grid_out: Operand, tiles: Operand, planes_in: Operand, planes_out: Operand,
) -> None:  # fmt: skip
    job.expect(2**plan.time_bits / 2)
    # With too few pieces to go round, threads share each step of a piece instead.
    planes = plan.group * min(plan.channels, max(plan.filters, plan.channels // 4))
    loop = job.shared if plan.pieces >= 4 * job.threads or plan.pieces > planes else job.each
    with loop(tiles, plan.group) as piece:
        spectra = scratch_spectra(job, plan.shape, plan.group * plan.channels, out.dtype)
        products = scratch_spectra(job, plan.shape, plan.group * plan.filters, out.dtype)
        fft(
            job,
            Tiles(x, planes_in[piece.times(plan.channels)], plan.shape, grid_in),
            plan.shape,
            spectra,
            float(np.finfo(out.dtype).max),
        )
        conjugate_products(job, spectra, filters, products, plan.channels)
        inverse_fft(job, products, plan.shape, Tiles(out, planes_out[piece.times(plan.filters)], plan.step, grid_out))
