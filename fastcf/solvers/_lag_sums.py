"""Sums of products at every lag, for maps of any size, from transforms of only a few sizes."""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import product

import numpy as np

from fastcf._runtime import LANES, aligned, fast_length, fast_rows
from fastcf.solvers._kernels.algebra import accumulate, triangle_size
from fastcf.solvers._kernels.spectra import block_count, forward_each, frequency_count, inverse, new_spectra

Shape = tuple[int, int]

_SPECTRA_BYTES = 48 << 20  # one batch of transformed maps
_SUMS_BYTES = 128 << 20  # spectral sums of all sizes together
_MOST_MAPS = 64
_SIZE_OVERHEAD = 150_000  # nanoseconds of bookkeeping for each size, where a cell of a channel takes about one


def largest_transform(channels: int, max_shape: Shape) -> Shape:
    """Maps are cut to fit this: small enough for its sums to stay in bounds, but a few times the lags."""
    affordable = math.isqrt(_SUMS_BYTES // (8 * triangle_size(channels)))
    side = max(length for length in (16, 32, 64, 128) if length <= max(affordable, 16))
    rows, columns = (fast_length(max(side, 4 * (size - 1))) for size in max_shape)
    return rows, columns


def _spans(length: int, reach: int, limit: int) -> list[tuple[slice, int]]:
    """Overlapping runs, and their overlaps with sign -1. Every pair up to `reach` apart counts once."""
    if length <= limit:
        return [(slice(0, length), 1)]
    count = -(-(length - reach) // (limit - reach))
    cuts = [(length - reach) * i // count for i in range(count + 1)]
    runs = [(slice(cuts[i], cuts[i + 1] + reach), 1) for i in range(count)]
    return runs + [(slice(cut, cut + reach), -1) for cut in cuts[1:-1] if reach]


@lru_cache(1024)
def _pieces(shape: tuple[int, ...], max_shape: Shape, largest: Shape) -> list[tuple[slice, slice, int, Shape]]:
    """The rows, columns and sign of each piece of a map, and a transform in which no wanted lag wraps around."""
    axes = []
    for length, size, limit in zip(shape, max_shape, largest, strict=True):
        spans = _spans(length, size - 1, limit - size + 1)
        axes.append([(run, sign, (n := run.stop - run.start) + min(n, size) - 1) for run, sign in spans])
    return [
        (ys, xs, y_sign * x_sign, (fast_rows(-(-rows // 8) * 8), fast_length(-(-columns // 16) * 16)))
        for (ys, y_sign, rows), (xs, x_sign, columns) in product(*axes)
    ]


class LagSums:
    """``lags[(i, j), M-1+dy, N-1+dx]`` is the sum of ``x[j, u] * x[i, u + (dy, dx)]``, for j <= i."""

    def __init__(self, channels: int, max_shape: Shape) -> None:
        self._channels, self._max_shape = channels, max_shape
        self._largest = largest_transform(channels, max_shape)
        self._lags = np.zeros((triangle_size(channels), 2 * max_shape[0] - 1, 2 * max_shape[1] - 1))
        self._spectral: dict[Shape, np.ndarray] = {}
        self._buffer = np.empty(0, np.uint8)

    def add(self, maps: list[np.ndarray], more_to_come: bool) -> None:
        """Add (K, H, W) maps of one dtype. If more will follow, a size of its own is worth more to each."""
        groups: dict[Shape, list[tuple[np.ndarray, int]]] = defaultdict(list)
        for channels in maps:
            for rows, columns, sign, size in _pieces(channels.shape[1:], self._max_shape, self._largest):
                groups[size].append((channels[:, rows, columns], sign))
        for shape, pieces in self._fewer_sizes(groups, 3 if more_to_come else 1).items():
            for sign in (1, -1):
                self._accumulate(shape, [piece for piece, its_sign in pieces if its_sign == sign], sign)

    def lags(self) -> np.ndarray:
        """The sums so far. This is the working array, not a copy."""
        self._buffer = np.empty(0, np.uint8)
        while self._spectral:
            shape, sums = self._spectral.popitem()
            # A short transform held only maps too small to have the longer lags.
            dy, dx = (min(size - 1, (length - 1) // 2) for size, length in zip(self._max_shape, shape, strict=True))
            y, x = self._max_shape[0] - 1, self._max_shape[1] - 1
            window = self._lags[:, y - dy : y + dy + 1, x - dx : x + dx + 1]
            window += inverse(sums, shape, window.shape[1:], (dy, dx))
        return self._lags

    def _fewer_sizes(self, groups: dict[Shape, list], rounds: int) -> dict[Shape, list]:
        """Merge sizes, rarest first, where the extra padding costs less than one more set of sums would."""

        def cost(shape: Shape, count: int) -> int:
            upkeep = (
                0
                if shape in self._spectral
                else self._channels * shape[0] * shape[1] + _SIZE_OVERHEAD // self._channels
            )
            return shape[0] * shape[1] * (count + self._channels // 4) + upkeep // rounds if count else 0

        def saving(a: Shape, b: Shape) -> tuple[int, Shape, Shape]:
            both = (max(a[0], b[0]), max(a[1], b[1]))
            counts = {shape: len(groups.get(shape, ())) for shape in (a, b, both)}
            return sum(map(cost, counts, counts.values())) - cost(both, sum(counts.values())), b, both

        settled: set[Shape] = set()
        while unsettled := groups.keys() - settled:
            rarest = min(unsettled, key=lambda shape: (len(groups[shape]), shape))
            gain, partner, both = max(saving(rarest, other) for other in groups.keys() | self._spectral.keys())
            if gain > 0:
                groups[both] = [piece for shape in sorted({rarest, partner, both}) for piece in groups.pop(shape, ())]
            else:
                settled.add(rarest)
        return groups

    def _sums(self, shape: Shape) -> np.ndarray:
        if shape not in self._spectral:
            needed = 16 * len(self._lags) * frequency_count(shape)
            if needed + sum(sums.nbytes for sums in self._spectral.values()) > _SUMS_BYTES:
                self.lags()
            self._spectral[shape] = new_spectra(shape, len(self._lags), np.float64, zeroed=True)
        return self._spectral[shape]

    def _spectra_buffer(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Reused, because the system takes as long to clear fresh memory as we take to fill it."""
        size = math.prod(shape) * dtype.itemsize
        if size > len(self._buffer):
            self._buffer = aligned(
                (size if size < _SPECTRA_BYTES // 8 else max(size, _SPECTRA_BYTES * 9 // 8),), np.uint8
            )
        return self._buffer[:size].view(dtype).reshape(shape)

    def _accumulate(self, shape: Shape, maps: list[np.ndarray], sign: int) -> None:
        if not maps:
            return
        channels, dtype = self._channels, maps[0].dtype
        map_bytes = 2 * dtype.itemsize * channels * frequency_count(shape)
        # A batch must be large enough to pay for a pass over the sums, and should otherwise stay in cache.
        budget = min(2 * self._sums(shape).nbytes, _SPECTRA_BYTES)
        batches = -(-len(maps) // min(max(budget // map_bytes, 10), _MOST_MAPS))
        size = -(-len(maps) // batches)
        spectra = self._spectra_buffer((block_count(shape), size * channels | 1, 2, LANES), dtype)
        for first in range(0, len(maps), size):
            batch = maps[first : first + size]
            forward_each(batch, shape, spectra)
            accumulate(self._sums(shape), spectra, len(batch), channels, products=dtype.type, sign=sign)
