"""Stationary statistics: a block-Toeplitz covariance from whole feature maps (Valmadre et al. 2014)."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import check_magnitude, check_memory, frozen, numeric, one_of, plane_shape, precision, run_ranges
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.algebra import triangle_size
from fastcf.solvers._kernels.spectra import frequency_count, largest
from fastcf.solvers._kernels.vector import kernel
from fastcf.solvers._lag_sums import LagSums, largest_transform
from fastcf.solvers._statistics import Statistics

_BUFFER_BYTES, _BUFFER_MAPS = 32 << 20, 1024


class StationaryStats(Statistics):
    """Streaming mean and covariance of feature maps, assuming that they depend only on displacement.

    Memory does not grow with the number of maps. Statistics merge with ``a + b``, and they pickle.

    Parameters
    ----------
    max_shape : (M, N)
        The largest window, in cells, that the covariance must serve.
    features : dict, optional
        The settings that made the maps, such as ``{"name": "fhog", "cell_size": 8}``. Statistics with
        different settings refuse to merge, and a `Detector` refuses those that do not match its own.

    Attributes
    ----------
    count : int
        The number of cells seen.
    """

    # Maps are stored less `_shift`, near their mean, so that centring cancels nothing large. A last channel
    # of ones gives the sum of each channel over the pairs at each lag, which makes centring exact.

    def __init__(self, max_shape: tuple[int, int], features: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.max_shape = plane_shape("max_shape", max_shape)
        self.features = None if features is None else dict(features)
        self.count = 0
        self._check_size(channels=1)
        self._pairs = np.zeros([2 * size - 1 for size in self.max_shape])
        self._shift = np.empty(0)
        self._sums: LagSums | None = None
        self._dtype: type = np.float32
        self._buffer, self._buffer_used = np.empty(0, np.float32), 0
        self._waiting: list[np.ndarray] = []

    def update(self, channels: ArrayLike) -> Self:
        """Add one (K, H, W) map of any size. A map that is refused changes nothing."""
        x = numeric("channels", channels, {3: "(K, H, W)"})
        x = frozen(x, precision(x))
        with self._lock:
            if not self.count:
                check_magnitude("channels", largest(x))
                self._start(x.mean(axis=(1, 2), dtype=np.float64).astype(np.float32))
            self._check_channels(len(x))
            shifted = self._room_for((len(x) + 1, *x.shape[1:]), x.dtype)
            check_magnitude("channels", _copy_shifted(x, self._shift, shifted))
            self._waiting.append(shifted)
            self.count += x.shape[1] * x.shape[2]
            self._dtype = np.float64 if x.dtype == np.float64 else self._dtype
        return self

    @property
    def mean(self) -> np.ndarray:
        """The mean of each channel, (K,)."""
        with self._lock:
            return (self._offset(self._lags()) + self._shift).astype(self._dtype)

    def covariance(self, normalize: str = "cells") -> np.ndarray:
        """Return g, with ``g[p, q, M-1+dy, N-1+dx] = cov(x[p, u], x[q, u + (dy, dx)])``.

        Parameters
        ----------
        normalize : {"cells", "pairs"}
            Divide each lag's sum of centred products by the number of cells, which is always positive
            semidefinite, or by that lag's number of pairs, as Valmadre does, which need not be.

        Returns
        -------
        array, (K, K, 2M-1, 2N-1)
            Float32 if every map was.
        """
        one_of("normalize", normalize, ("cells", "pairs"))
        with self._lock:
            lags = self._lags()
            counts = self._pairs if normalize == "pairs" else self.count
            return _centred(
                lags, self._pairs, self._offset(lags), (self._pairs > 0) / np.maximum(counts, 1), self._dtype
            )

    def _check_size(self, channels: int) -> None:
        size = 16 * triangle_size(channels + 1) * frequency_count(largest_transform(channels + 1, self.max_shape))
        check_memory(f"statistics of {channels} channels for max_shape {self.max_shape}", size)

    def _check_channels(self, channels: int) -> None:
        if channels != len(self._shift):
            raise ValueError(f"these statistics have {len(self._shift)} channels, but got {channels} channels")

    def _start(self, shift: np.ndarray) -> None:
        self._check_size(len(shift))
        self._shift, self._sums = shift.astype(np.float64), LagSums(len(shift) + 1, self.max_shape)

    def _room_for(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size, full = math.prod(shape), _BUFFER_BYTES // dtype.itemsize
        same_type, fits = dtype == self._buffer.dtype, self._buffer_used + size <= len(self._buffer)
        if not same_type or len(self._waiting) >= _BUFFER_MAPS or (not fits and len(self._buffer) >= full):
            self._drain()
        if not same_type or self._buffer_used + size > len(self._buffer):
            # The first buffer is small, so that the allocator can serve small jobs without the system's help.
            self._buffer = np.empty(max(size, full if len(self._buffer) else full // 16), dtype)
            self._buffer_used = 0
        self._buffer_used += size
        return self._buffer[self._buffer_used - size : self._buffer_used].reshape(shape)

    def _drain(self, more_to_come: bool = True) -> None:
        with self._changing():
            maps, self._waiting, self._buffer_used = self._waiting, [], 0
            if maps and self._sums:
                self._sums.add(maps, more_to_come)
                dy, dx = (np.abs(np.arange(1 - size, size)) for size in self.max_shape)
                heights, widths = np.array([x.shape[1:] for x in maps], np.float64).T[:, :, None]
                self._pairs += np.einsum("ni,nj->ij", np.maximum(heights - dy, 0), np.maximum(widths - dx, 0))

    def _lags(self) -> np.ndarray:
        if self._sums is None or not self.count:
            raise ValueError("the statistics are empty; call update first")
        self._drain(more_to_come=False)
        self._buffer = np.empty(0, np.float32)
        with self._changing():
            return self._sums.lags()

    def _offset(self, lags: np.ndarray) -> np.ndarray:
        """The mean of the shifted maps."""
        return lags[-len(self._shift) - 1 : -1, self.max_shape[0] - 1, self.max_shape[1] - 1] / self.count

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = {"max_shape": self.max_shape, "features": self.features, "count": self.count}
            if not self.count:
                return state
            sums = {"lags": self._lags().copy(), "pairs": self._pairs.copy(), "shift": self._shift}
            return state | sums | {"dtype": np.dtype(self._dtype).name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        StationaryStats.__init__(self, state["max_shape"], state["features"])
        self._absorb(state)

    def _absorb(self, state: dict[str, Any]) -> None:
        if tuple(state["max_shape"]) != self.max_shape:
            raise ValueError(f"cannot merge statistics for max_shape {self.max_shape} and {state['max_shape']}")
        if not state["count"]:
            return
        if state["features"] != self.features and (self.count or self.features):
            raise ValueError(f"cannot merge statistics of the features {self.features} and {state['features']}")
        if not self.count:
            self._start(state["shift"])
        self._check_channels(len(state["shift"]))
        self.count += state["count"]
        lags = self._lags()
        lags += _reshifted(state["lags"].reshape(lags.shape), state["pairs"], self._shift - state["shift"])
        self._pairs += state["pairs"]
        self.features = state["features"]
        self._dtype = np.float64 if state["dtype"] == "float64" else self._dtype


@kernel
def _copy_shifted(x: Any, shift: Any, out: Any) -> float:
    """Fill `out` with x - shift and a channel of ones, and return the largest magnitude in `x`."""
    size, peak = x.shape[1] * x.shape[2], v.splat(x, 0)
    for k in range(len(x)):
        for i in range(0, size, v.width(x)):
            value = v.load_within(x, k * size + i, size - i)
            peak = v.larger_magnitude(peak, value)
            v.store_within(out, k * size + i, size - i, value - v.splat(x, shift[k]))
    for i in range(0, size, v.width(x)):
        v.store_within(out, x.size + i, size - i, v.splat(x, 1))
    return v.largest_lane(peak)


def _reshifted(lags: np.ndarray, pairs: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The lag sums that the same maps would give with `offset` taken from each channel."""
    if not offset.any():
        return lags
    i, j = np.tril_indices(len(offset))
    products = _centred(lags, pairs, offset, np.ones_like(pairs), np.float64)[j, i]
    return np.concatenate([products, lags[len(i) : -1] - offset[:, None, None] * pairs, lags[-1:]])


def _centred(lags: np.ndarray, pairs: np.ndarray, offset: np.ndarray, weights: np.ndarray, dtype: type) -> np.ndarray:
    channels = len(offset)
    g: np.ndarray = np.empty((channels, channels, *pairs.shape), dtype)
    arguments = (lags.reshape(len(lags), -1), pairs.ravel(), offset, weights.ravel(), g.reshape(channels, channels, -1))
    run_ranges(lambda *span: _centre(*arguments, *span), channels, g.size)
    return g


@kernel
def _centre(lags: Any, pairs: Any, offset: Any, weights: Any, g: Any, start: int, stop: int) -> None:
    """Expand the triangle into g, as weighted sums of (x[p] - offset[p]) (x[q] - offset[q]).

    Lags are flat, so reversing them negates both dy and dx.
    """
    channels, count = len(offset), len(pairs)
    ones = channels * (channels + 1) // 2
    for q in range(start, stop):
        for p in range(q + 1):
            products, earlier, later = lags[q * (q + 1) // 2 + p], lags[ones + p], lags[ones + q]
            direct, mirrored = g[p, q], g[q, p]
            for d in range(count):
                back = np.uint64(count - 1 - d)
                centring = offset[q] * (offset[p] * pairs[d] - earlier[d]) - offset[p] * later[back]
                direct[d] = (products[d] + centring) * weights[d]
            for d in range(count):
                mirrored[np.uint64(count - 1 - d)] = direct[d]
