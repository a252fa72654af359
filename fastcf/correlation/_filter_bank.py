"""Correlating filters with channels."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    check_finite,
    check_memory,
    frozen,
    numeric,
    one_of,
    precision,
    transpose_advice,
)
from fastcf._runtime.jobs import planner
from fastcf.correlation._algorithm import Algorithm, Sizes
from fastcf.correlation._direct import Direct, Windows
from fastcf.correlation._tiles import OverlapSave

MODES = ("valid", "same", "full", "circular")
METHODS = ("auto", "direct")
_X_LAYOUTS = {2: "(H, W)", 3: "(K, H, W)", 4: "(N, K, H, W)"}
_H_LAYOUTS = {2: "(m, n)", 3: "(K, m, n)", 4: "(R, K, m, n)"}
_EXPECTED_CALLS = 50  # over which a bank spreads the cost of transforming its filters
_MOST_KEPT = 16
_MOST_KEPT_BYTES = 256 << 20


def correlate(x: ArrayLike, h: ArrayLike, mode: str = "valid") -> np.ndarray:
    """Compute ``response[u] = sum over k, v of h[k, v] * x[k, u + v]``.

    To apply the same filters many times, use a `FilterBank`.

    Parameters
    ----------
    x : array, (K, H, W) or (N, K, H, W); or (H, W) with a 2-D `h`
    h : array, (K, m, n) or (R, K, m, n); or (m, n) with a 2-D `x`
        One filter or a bank.
    mode : {"valid", "same", "full", "circular"}
        The first three are as in `scipy.signal.correlate`: the positions where the filter lies inside `x`,
        those where its centre does, and all where they overlap, with zeros beyond `x`. The last lets the filter
        wrap around. For the first and the last, `h` must be no larger than `x`.

    Returns
    -------
    array, (H-m+1, W-n+1), (H, W), (H+m-1, W+n-1) or (H, W)
        A stack adds a first axis of N, and a bank then one of R.
    """
    return _Filters(numeric("h", h, _H_LAYOUTS)).correlate(x, mode)


def correlate_as(x: np.ndarray, h: np.ndarray) -> np.ndarray:
    """The valid responses in the precision of `h`, whatever the type of `x`."""
    return _Filters(h)._responses(x, "valid", h.dtype)


class _Filters:
    """Filters for one use."""

    _calls = 1
    _method = "auto"

    def __init__(self, h: np.ndarray) -> None:
        self._h = h

    def correlate(self, x: ArrayLike, mode: str = "valid") -> np.ndarray:
        """Return ``fastcf.correlate(x, h, mode)``."""
        x = numeric("x", x, _X_LAYOUTS)
        _check_shapes(x.shape, self._h.shape, one_of("mode", mode, MODES))
        return self._responses(x, mode, np.dtype(precision(x, self._h)))

    def _responses(self, x: np.ndarray, mode: str, dtype: np.dtype) -> np.ndarray:
        h = self._h
        x_shape, h_shape = x.shape, h.shape
        is_column = x_shape[-1] == h_shape[-1] == 1  # it lies in memory as a row does, and rows are faster
        if is_column:
            x_shape, h_shape = ((*shape[:-2], 1, shape[-2]) for shape in (x_shape, h_shape))
        sizes, algorithm = _plan(x_shape, h_shape, mode, dtype.itemsize, self._calls, self._method)
        stack = x.reshape(sizes.samples, sizes.channels, *x_shape[-2:])
        out = np.empty((sizes.samples, sizes.filters, sizes.rows, sizes.columns), dtype)
        if not algorithm.run(sizes, stack, self._prepared(algorithm, sizes, dtype), out):
            check_finite("x", x)
            check_finite("h", h)
            raise ValueError(f"the result overflows {dtype}; rescale x or h")
        size = (sizes.columns, 1) if is_column else (sizes.rows, sizes.columns)
        return out.reshape(*x.shape[:-3], *h.shape[:-3], *size)

    def _prepared(self, algorithm: Algorithm, sizes: Sizes, dtype: np.dtype) -> np.ndarray:
        return algorithm.prepare(frozen(self._h, dtype).reshape(sizes.filters, sizes.channels, sizes.m, sizes.n))


class FilterBank(_Filters):
    """Filters that keep their transforms, to be correlated with many inputs of any sizes.

    Parameters
    ----------
    h : array, (R, K, m, n), (K, m, n) or (m, n)
        It is copied.
    method : {"auto", "direct"}
        ``"direct"`` never uses transforms, so it needs no time to plan and does not import pyFFTW.
    """

    _calls = _EXPECTED_CALLS

    def __init__(self, h: ArrayLike, method: str = "auto") -> None:
        h = numeric("h", h, _H_LAYOUTS)
        check_finite("h", h)
        super().__init__(frozen(h.astype(precision(h), order="C")))
        self._method = one_of("method", method, METHODS)
        self._kept: dict[tuple, np.ndarray] = {}

    @property
    def filters(self) -> np.ndarray:
        """The filters, read-only."""
        return self._h

    def _prepared(self, algorithm: Algorithm, sizes: Sizes, dtype: np.dtype) -> np.ndarray:
        key = (algorithm, sizes.m, dtype)  # a column filter is sometimes laid out as a row
        prepared = self._kept.get(key)
        if prepared is None:
            prepared = super()._prepared(algorithm, sizes, dtype)
            newest = [*self._kept.items(), (key, prepared)][-_MOST_KEPT:]
            while len(newest) > 1 and sum(array.nbytes for _, array in newest) > _MOST_KEPT_BYTES:
                del newest[0]
            self._kept = dict(newest)  # replaced and never changed, so threads need no lock
        return prepared

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self._h, self._method)

    def __repr__(self) -> str:
        return f"FilterBank({self._h.dtype}{list(self._h.shape)}, method={self._method!r})"


def _check_shapes(x: tuple[int, ...], h: tuple[int, ...], mode: str) -> None:
    if (len(x) == 2) != (len(h) == 2):
        name = "x" if len(x) == 2 else "h"
        raise ValueError(f"x, {x}, and h, {h}, must both have an axis of channels or neither; pass {name}[None]")
    if len(x) > 2 and h[-3] != x[-3]:
        advice = transpose_advice("x", x, (h[-3], None, None))
        if len(h) == 3 and x[-3] == 1:
            advice = "; for a bank of filters of one channel, pass h[:, None]"
        elif len(h) == 3 and h[-1] == x[-1]:
            advice = "; if their channels come last, pass x.transpose(2, 0, 1) and the same for h"
        raise ValueError(f"h must have the {x[-3]} channels of x, {x}; got {h}{advice}")
    if mode in ("valid", "circular") and (h[-2] > x[-2] or h[-1] > x[-1]):
        raise ValueError(f"h must be no larger than x, {x}, in mode {mode!r}; got {h}; swap them, or use mode='same'")


@planner
def _plan(
    x: tuple[int, ...], h: tuple[int, ...], mode: str, itemsize: int, calls: int, method: str
) -> tuple[Sizes, Algorithm]:
    """The sizes for arrays of these shapes, and their quickest algorithm."""
    samples, channels, height, width = (1, 1, *x)[-4:]
    filters, _, m, n = (1, 1, *h)[-4:]
    growth = {"valid": -1, "full": 1}.get(mode, 0)
    sizes = Sizes(samples, filters, channels, m, n, height + growth * (m - 1), width + growth * (n - 1), itemsize, mode)
    check_memory("the responses", itemsize * samples * filters * sizes.rows * sizes.columns)
    if method == "direct":
        return sizes, Direct()
    algorithms = [Direct(), Windows(), *OverlapSave.options(sizes)]
    return sizes, min(algorithms, key=lambda each: each.run_time(sizes) + each.prepare_time(sizes) / calls)
