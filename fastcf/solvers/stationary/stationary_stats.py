"""Stationary statistics: a block-Toeplitz covariance from whole feature maps (Valmadre et al. 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    MAX_VALUE,
    check_memory,
    check_values,
    numeric,
    one_of,
    plane_shape,
    precision,
    same_features,
    transpose_advice,
)
from fastcf._runtime.jobs import Job, Operand, Varying, compiled, numbers
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.lags import centre_lags, copy_shifted
from fastcf.solvers._statistics import Statistics
from fastcf.solvers.stationary.lag_sums import (
    Piece,
    count_pairs,
    cut_into_pieces,
    group_by_size,
    plus_lag_sums,
)
from fastcf.spectral import Shape

_MOST_WAITING_BYTES = 48 << 20
_MOST_WAITING_PIECES = 1024


class _State(NamedTuple):
    """Sums of the maps less `shift`, which is near their mean, so that centring cancels nothing large.

    A last channel of ones gives the sum of each channel over the pairs at each lag, which makes centring exact.
    """

    cells: int
    dtype: type
    shift: np.ndarray
    lags: np.ndarray
    pairs: np.ndarray
    waiting: tuple[Piece, ...] = ()  # not yet in `lags`
    waiting_bytes: int = 0
    waiting_shapes: tuple[Shape, ...] = ()  # not yet in `pairs`

    def plus_map(self, x: np.ndarray, max_shape: Shape) -> _State:
        shifted = np.empty((len(x) + 1, *x.shape[1:]), x.dtype)
        if not _copy_shifted(x.size.bit_length(), self.shift, Varying(x), Varying(shifted)):
            check_values("channels", x)
        state = _State(
            self.cells + x.size // len(x),
            np.float64 if x.dtype == np.float64 else self.dtype,
            self.shift,
            self.lags,
            self.pairs,
            (*self.waiting, *cut_into_pieces(shifted, max_shape)),
            self.waiting_bytes + shifted.nbytes,
            (*self.waiting_shapes, x.shape[1:]),
        )
        if state.waiting_bytes > _MOST_WAITING_BYTES or len(state.waiting) > _MOST_WAITING_PIECES:
            state = state.summed(max_shape, keep=0.7)  # rare sizes wait for more of their kind
        return state

    def summed(self, max_shape: Shape, keep: float = 0) -> _State:
        """The same statistics, with at most the fraction `keep` of the pieces and of their bytes still waiting."""
        if not self.waiting:
            return self
        lags = self.lags
        new_lags = np.empty_like(lags)
        groups = group_by_size(self.waiting)
        count, size = len(self.waiting), _size(self.waiting)
        while count > keep * len(self.waiting) or size > keep * self.waiting_bytes:
            count, size = count - len(groups[0].pieces), size - _size(groups[0].pieces)
            lags = plus_lag_sums(lags, groups.pop(0), new_lags)
        # A piece is a view, which would keep all of a large map in memory.
        waiting = tuple(
            piece._replace(channels=np.ascontiguousarray(piece.channels)) for group in groups for piece in group.pieces
        )
        pairs = self.pairs + count_pairs(self.waiting_shapes, max_shape)
        return _State(self.cells, self.dtype, self.shift, lags, pairs, waiting, size)

    def offset(self) -> np.ndarray:
        """The mean of the shifted maps, if none is waiting."""
        _, rows, columns = self.lags.shape
        return self.lags[-len(self.shift) - 1 : -1, rows // 2, columns // 2] / self.cells


def _size(pieces: Sequence[Piece]) -> int:
    return sum(piece.channels.nbytes for piece in pieces)


class StationaryStats(Statistics):
    """Streaming mean and covariance of feature maps, assuming that they depend only on displacement.

    Memory does not grow with the number of maps. Statistics merge with ``a + b``, ``a - b`` takes a part out
    again, and they pickle. A call that is refused or interrupted changes nothing.

    Parameters
    ----------
    max_shape : (M, N)
        The largest window, in cells, that the covariance must serve.
    features : dict, optional
        The settings that made the maps, such as ``{"name": "fhog", "cell_size": 8}``. Statistics with
        different settings refuse to merge, and a `Detector` refuses those that do not match its own.
    """

    def __init__(self, max_shape: tuple[int, int], features: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.max_shape = plane_shape("max_shape", max_shape)
        self.features = None if features is None else dict(features)
        self._check_size(channels=1)
        self._state: _State | None = None

    @property
    def count(self) -> int:
        """The number of cells seen."""
        return self._state.cells if self._state else 0

    def update(self, channels: ArrayLike) -> Self:
        """Add one (K, H, W) map of any size, or a batch (N, K, H, W) such as `fhog` gives."""
        x = numeric("channels", channels, {3: "(K, H, W)", 4: "(N, K, H, W)"})
        with self._lock:
            if (state := self._state) and x.shape[-3] != len(state.shift):
                advice = transpose_advice("channels", x.shape, (len(state.shift), None, None))
                raise ValueError(f"these statistics have {len(state.shift)} channels, but got shape {x.shape}{advice}")
            for each in x if x.ndim == 4 else [x]:
                each = np.ascontiguousarray(each, precision(x))
                state = (state or self._first_state(each)).plus_map(each, self.max_shape)
            self._state = state
        return self

    @property
    def mean(self) -> np.ndarray:
        """The mean of each channel, (K,)."""
        state = self._summed()
        return (state.offset() + state.shift).astype(state.dtype)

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
        state = self._summed()
        divisors = np.maximum(state.pairs, 1) if normalize == "pairs" else state.cells
        return _centred(state.lags, state.pairs, state.offset(), (state.pairs > 0) / divisors, state.dtype)

    def _check_size(self, channels: int) -> None:
        size = 32 * triangle_size(channels + 1) * self.max_shape[0] * self.max_shape[1]
        check_memory(f"statistics of {channels} channels for max_shape {self.max_shape}", size)

    def _first_state(self, x: np.ndarray) -> _State:
        self._check_size(len(x))
        check_values("channels", x)
        shift = x.mean(axis=(1, 2), dtype=np.float64).astype(np.float32).astype(np.float64)  # exact in either type
        pairs = count_pairs([], self.max_shape)
        return _State(0, np.float32, shift, np.zeros((triangle_size(len(x) + 1), *pairs.shape)), pairs)

    def _summed(self) -> _State:
        with self._lock:
            if self._state is None:
                raise ValueError("the statistics are empty; call update first")
            self._state = self._state.summed(self.max_shape)
            return self._state

    def _copy(self) -> Self:
        copy = self.from_state({"max_shape": self.max_shape, "features": self.features, "count": 0})
        copy._state = self._state
        return copy

    def _merged(self, other: Self, sign: int) -> Self:
        if other.max_shape != self.max_shape:
            raise ValueError(f"cannot merge statistics for max_shape {self.max_shape} and {other.max_shape}")
        result = self._copy()
        if not other.count:
            return result
        if (self.count or self.features) and not same_features(self.features, other.features):
            first, second = (_named_settings(each.features) for each in (self, other))
            difference = f"{first} and {second}" if first != second else f"two functions that share the name in {first}"
            raise ValueError(f"cannot merge statistics of different features: {difference}")
        if self.count + sign * other.count < 0:
            raise ValueError(f"cannot take {other.count} cells out of {self.count}")
        if result.features is None or result.features.get("fingerprint") is None:
            result.features = None if other.features is None else dict(other.features)
        result._state = _merged_states(self._summed(), other._summed(), sign) if self.count else other._state
        return result

    def __getstate__(self) -> dict[str, Any]:
        settings = {"max_shape": self.max_shape, "features": self.features}
        if not self.count:
            return settings | {"count": 0}
        state = self._summed()
        sums = {"lags": state.lags.copy(), "pairs": state.pairs.copy(), "shift": state.shift.copy()}
        return settings | {"count": state.cells} | sums | {"dtype": state.dtype.__name__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        StationaryStats.__init__(self, state["max_shape"], state["features"])
        if state["count"]:
            shift, lags, pairs = (np.array(state[name], np.float64, order="C") for name in ("shift", "lags", "pairs"))
            self._state = _State(state["count"], np.dtype(state["dtype"]).type, shift, lags, pairs)

    def __repr__(self) -> str:
        state = self._state
        contents = f"{state.cells} cells of {len(state.shift)} channels, {state.dtype.__name__}" if state else "empty"
        features = f", features={_named_settings(self.features)}" if self.features else ""
        return f"StationaryStats({contents}, max_shape={self.max_shape}{features})"


@compiled
def _copy_shifted(job: Job, size_bits: int, shift: Operand, x: Operand, out: Operand) -> None:
    with job.shared(len(shift) + 1, 0.2 * 2**size_bits) as rows:
        job.call(copy_shifted, x[rows], shift[rows], MAX_VALUE, out[rows])


def _named_settings(features: dict[str, Any] | None) -> dict[str, Any] | None:
    return features and {name: value for name, value in features.items() if name != "fingerprint"}


def _merged_states(a: _State, b: _State, sign: int) -> _State | None:
    if len(a.shift) != len(b.shift):
        raise ValueError(f"cannot merge statistics of {len(a.shift)} channels and of {len(b.shift)} channels")
    pairs = a.pairs + sign * b.pairs
    lags = a.lags + sign * _reshifted(b.lags, b.pairs, a.shift - b.shift)
    if sign < 0 and (pairs.min() < 0 or not _could_be_left(lags, a)):
        raise ValueError("cannot take out maps that were never added")
    if not pairs.any():
        return None
    dtype = np.float64 if np.float64 in (a.dtype, b.dtype) else np.float32
    return _State(a.cells + sign * b.cells, dtype, a.shift, lags, pairs)


def _could_be_left(lags: np.ndarray, whole: _State) -> bool:
    """Whether each channel's sum of squares is at least 0, up to the rounding of the whole."""
    _, rows, columns = lags.shape
    diagonal = np.equal(*np.tril_indices(len(whole.shift) + 1))
    squares, all_squares = (each[diagonal, rows // 2, columns // 2] for each in (lags, whole.lags))
    return bool((squares >= -1e-4 * all_squares - 1e-10 * whole.cells * np.append(whole.shift, 1) ** 2).all())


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
    _centre(lags.reshape(len(lags), -1), pairs.ravel(), offset, weights.ravel(), g.reshape(channels, channels, -1))
    return g


@compiled
def _centre(job: Job, lags: Operand, pairs: Operand, offset: Operand, weights: Operand, g: Operand) -> None:
    with job.shared(g, 0.5 * g.size, 1) as row:
        job.call(centre_lags, lags, pairs, offset, weights, g, numbers(len(g))[row])
