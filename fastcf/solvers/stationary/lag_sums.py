"""Sums of products at every lag, for maps of any size, from transforms of only a few sizes.

``lags[(i, j), M-1+dy, N-1+dx]`` is the sum of ``x[j, u] * x[i, u + (dy, dx)]``, for the triangle j <= i.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from fastcf._runtime import ceil_div, check_memory, round_up
from fastcf._runtime.jobs import Job, Operand, Varying, compiled, numbers, views
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.lags import add_lags
from fastcf.spectral import Shape, Tiles, fast_shape, fft, frequency_count, inverse_fft_to, scratch_spectra

_SUMS_BYTES = 128 << 20  # spectral sums of one transform size
_BATCH = 32  # maps; enough to pay for a pass over the sums
_SIZE_STEP = 8


class Piece(NamedTuple):
    """A map or a part of one, with the smallest transform in which no wanted lag wraps around."""

    channels: np.ndarray
    sign: int
    size: Shape


def largest_transform(channels: int, max_shape: Shape) -> Shape:
    """Maps are cut to fit this: small enough for its sums to stay in bounds, but a few times the lags."""
    affordable = math.isqrt(_SUMS_BYTES // (8 * triangle_size(channels)))
    side = max(length for length in (16, 32, 64, 128) if length <= max(affordable, 16))
    return fast_shape((max(side, 4 * (max_shape[0] - 1)), max(side, 4 * (max_shape[1] - 1))))


def cut_into_pieces(channels: np.ndarray, max_shape: Shape) -> list[Piece]:
    """Pieces whose lag sums, with their signs, add up to those of the (K, H, W) map."""
    return [Piece(channels[window], sign, size) for window, sign, size in _windows(channels.shape, max_shape)]


@lru_cache(1024)
def _windows(shape: tuple[int, ...], max_shape: Shape) -> list[tuple[tuple[slice, ...], int, Shape]]:
    largest = largest_transform(shape[0], max_shape)
    rows, columns = (_spans(*each) for each in zip(shape[1:], max_shape, largest, strict=True))
    windows: list[tuple[tuple[slice, ...], int, Shape]] = [
        ((slice(None), ys, xs), y_sign * x_sign, fast_shape((height, width)))
        for (ys, y_sign, height), (xs, x_sign, width) in product(rows, columns)
    ]
    frequencies = max(frequency_count(size) for _, _, size in windows)
    check_memory(f"statistics of this map for max_shape {max_shape}", 16 * triangle_size(shape[0]) * frequencies)
    return windows


def _transform_length(length: int, reach: int) -> int:
    """Rounded up, so that maps of like sizes share a transform."""
    needed = length + min(length - 1, reach)
    return round_up(needed, _SIZE_STEP) if needed > 1 else 1


def _spans(length: int, window: int, largest: int) -> list[tuple[slice, int, int]]:
    """Overlapping runs, and their overlaps with sign -1, so that each pair within a window counts once.

    Each comes with the length of transform that it needs.
    """
    reach = window - 1
    count = max(ceil_div(length - reach, largest - 2 * reach), 1)
    cuts = [(length - reach) * i // count for i in range(count + 1)]
    runs = [(cuts[i], cuts[i + 1] + reach, 1) for i in range(count)]
    overlaps = [(cut, cut + reach, -1) for cut in cuts[1:-1] if reach]
    return [(slice(start, stop), sign, _transform_length(stop - start, reach)) for start, stop, sign in runs + overlaps]


def count_pairs(shapes: Sequence[Shape], max_shape: Shape) -> np.ndarray:
    """The number of pairs of cells at each lag, in maps of these shapes."""
    dy, dx = (np.abs(np.arange(1 - size, size)) for size in max_shape)
    heights, widths = np.array(shapes, np.float64).reshape(-1, 2).T[:, :, None]
    return np.einsum("ni,nj->ij", np.maximum(heights - dy, 0), np.maximum(widths - dx, 0))


class Group(NamedTuple):
    """Pieces of one sign and type that share a transform."""

    pieces: list[Piece]
    shape: Shape

    def plus(self, other: "Group") -> "Group":
        return Group(
            self.pieces + other.pieces, (max(self.shape[0], other.shape[0]), max(self.shape[1], other.shape[1]))
        )

    @property
    def kind(self) -> tuple:
        return self.pieces[0].sign, self.pieces[0].channels.dtype

    @property
    def cost(self) -> float:
        """In cells of one map. The sums have K / 2 times a map's planes, and each group has some overhead."""
        channels = len(self.pieces[0].channels)
        return math.prod(self.shape) * (len(self.pieces) + channels / 2) + 1e5 / channels


def group_by_size(pieces: Sequence[Piece]) -> list[Group]:
    """The costliest first. Each needs an inverse transform, so a small one joins another if the padding costs less."""
    by_size = defaultdict(list)
    for piece in pieces:
        by_size[piece.size, piece.sign, piece.channels.itemsize].append(piece)
    groups: list[Group] = []
    for (size, _, _), members in sorted(by_size.items(), reverse=True):
        group = Group(members, size)
        extra_costs = {i: each.plus(group).cost - each.cost for i, each in enumerate(groups) if each.kind == group.kind}
        best = min(extra_costs, key=extra_costs.__getitem__, default=-1)
        groups.append(groups.pop(best).plus(group) if extra_costs.get(best, math.inf) < group.cost else group)
    return sorted(groups, key=lambda group: -group.cost)


def plus_lag_sums(lags: np.ndarray, group: Group, out: np.ndarray) -> np.ndarray:
    """Fill `out`, which may be `lags`, with that triangle plus the sums of one group."""
    pieces, shape = group
    maps = [piece.channels[None] for piece in pieces]
    _, channels, rows, columns = map(max, zip(*(each.shape for each in maps), strict=True))
    # A short transform held only maps too small to have the longer lags.
    reach = np.minimum([lags.shape[1] // 2, lags.shape[2] // 2], [rows - 1, columns - 1])
    batch = ceil_div(len(maps), ceil_div(len(maps), max(_BATCH, (1 << 18) // (channels * frequency_count(shape)))))
    plan = (channels, round_up(batch, 1 << max(batch.bit_length() - 3, 0)), shape, maps[0].dtype)  # so, few plans
    size = (shape[0], min(round_up(columns, _SIZE_STEP), shape[1]))
    tiles = (Varying(views(maps)), Varying(len(maps) * channels), size)
    _add_lag_sums(plan, tiles, Varying(np.ones(len(maps))), reach, float(pieces[0].sign), lags, out)
    return out


@compiled
def _add_lag_sums(job: Job, plan: tuple, maps: tuple, weights: Operand, *lag_operands: Operand) -> None:
    channels, batch_size, shape, dtype = plan
    sums = scratch_spectra(job, shape, triangle_size(channels), dtype)
    with job.each(weights, batch_size) as batch:
        spectra = scratch_spectra(job, shape, batch_size * channels, dtype)
        tiles, x = Tiles(*maps).part(batch.times(channels)), Vectors(spectra, channels, channels)
        fft(job, tiles, shape, spectra)
        accumulate(job, sums, Start(sums, 0.0, tiles.numbers), x, None, weights[batch])

    def add(planes: Operand, circular: Operand) -> None:
        job.call(add_lags, circular, planes, planes, *lag_operands)

    inverse_fft_to(job, add, numbers(sums.shape[1]), shape, shape, sums)
