"""Correlating filters with channels."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    check_finite,
    check_memory,
    flag,
    frozen,
    numeric,
    one_of,
    overflow,
    precision,
    transpose_advice,
)
from fastcf._runtime.jobs import planner
from fastcf.correlation._algorithm import Algorithm, Sizes
from fastcf.correlation._direct import Direct, Windows
from fastcf.correlation._pairs import correlate_pairs, pair_time
from fastcf.correlation._tiles import OverlapSave
from fastcf.spectral import Planes, Spectra, Transformed, as_planes, rearranged, reshaped

MODES = ("valid", "same", "full", "circular")
METHODS = ("auto", "direct")
_WHOLE = "whole"  # the method for `Spectra`
_X_LAYOUTS = {2: "(H, W)", 3: "(K, H, W)", 4: "(N, K, H, W)"}
_H_LAYOUTS = {2: "(m, n)", 3: "(K, m, n)", 4: "(R, K, m, n)"}
_PAIRED_X_LAYOUTS = {3: "(N, H, W)", 4: "(N, K, H, W)"}
_PAIRED_H_LAYOUTS = {3: "(N, m, n)", 4: "(N, K, m, n)", 5: "(N, R, K, m, n)"}
_CALL_TIME = 8e3  # nanoseconds of Python
_EXPECTED_CALLS = 50  # over which a bank spreads the cost of transforming its filters
_MOST_KEPT = 16
_MOST_KEPT_BYTES = 256 << 20


def correlate(
    x: ArrayLike | Spectra, h: ArrayLike | Spectra, mode: str = "valid", *, paired: bool = False
) -> np.ndarray:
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
        wrap around. For the first and the last, `h` must be no larger than `x`. In the last, either may be `Spectra`.
    paired : bool
        Give ``correlate(x[i], h[i], mode)`` for each i, as one array.

    Returns
    -------
    array, (H-m+1, W-n+1), (H, W), (H+m-1, W+n-1) or (H, W)
        A stack adds a first axis of N, and a bank then one of R.
    """
    if getattr(x, "ndim", None) == 1:
        raise ValueError("x must have two or more axes; for signals, pass x[None] and h[None]")
    if not flag("paired", paired):
        return _Filters(as_planes("h", h, _H_LAYOUTS)).correlate(x, mode)
    signals, filters = as_planes("x", x, _PAIRED_X_LAYOUTS), as_planes("h", h, _PAIRED_H_LAYOUTS)
    if signals.shape[0] != filters.shape[0]:
        raise ValueError(f"h must have one entry for each of the {signals.shape[0]} in x, got {filters.shape}")
    _check_shapes(signals, filters, one_of("mode", mode, MODES), start=1)
    return paired_responses(signals, filters, mode, np.dtype(precision(signals, filters)))


def paired_responses(x: Planes, h: Planes, mode: str, dtype: np.dtype) -> np.ndarray:
    """In the precision of `dtype`, whatever the type of `x`."""

    def respond(index: int) -> np.ndarray:
        return _Filters(rearranged(h, itemgetter(index)))._responses(rearranged(x, itemgetter(index)), mode, dtype)

    count = x.shape[0]
    if count == 1:
        return respond(0)[None]
    sizes, algorithm = _plan(x.shape[1:], h.shape[1:], mode, dtype.itemsize, 1, _method_for(x, h, "auto"))
    check_memory("the responses", count * dtype.itemsize * sizes.filters * sizes.rows * sizes.columns)
    out = np.empty((count, sizes.filters, sizes.rows, sizes.columns), dtype)
    if algorithm.run_time(sizes) + algorithm.prepare_time(sizes) + _CALL_TIME < pair_time(sizes):
        for index in range(count):
            out[index] = respond(index)
    elif not correlate_pairs(
        sizes, reshaped(x, count, sizes.channels), reshaped(h, count * sizes.filters, sizes.channels), out
    ):
        _refuse(x, h, dtype)
    return out.reshape(count, *h.shape[1:-3], sizes.rows, sizes.columns)


class _Filters:
    """Filters for one use."""

    _calls = 1
    _method = "auto"

    def __init__(self, h: Planes) -> None:
        self._h = h

    def correlate(self, x: ArrayLike | Spectra, mode: str = "valid") -> np.ndarray:
        """Return ``fastcf.correlate(x, h, mode)``."""
        planes = as_planes("x", x, _X_LAYOUTS)
        _check_shapes(planes, self._h, one_of("mode", mode, MODES))
        return self._responses(planes, mode, np.dtype(precision(planes, self._h)))

    def _responses(self, x: Planes, mode: str, dtype: np.dtype) -> np.ndarray:
        h, method = self._h, _method_for(x, self._h, self._method)
        shape = (*x.shape[:-3], *h.shape[:-3])
        # A column lies in memory as a row does, and rows are faster.
        is_column = x.shape[-1] == h.shape[-1] == 1 and method != _WHOLE
        if is_column:
            x, h = x.swapaxes(-1, -2), h.swapaxes(-1, -2)
        sizes, algorithm = _plan(x.shape, h.shape, mode, dtype.itemsize, self._calls, method)
        out = np.empty((sizes.samples, sizes.filters, sizes.rows, sizes.columns), dtype)
        stack, bank = reshaped(x, sizes.samples, sizes.channels), reshaped(h, sizes.filters, sizes.channels)
        if not algorithm.run(sizes, stack, self._prepared(algorithm, bank, dtype), out):
            _refuse(x, h, dtype)
        return out.reshape(*shape, *((sizes.columns, 1) if is_column else (sizes.rows, sizes.columns)))

    def _prepared(self, algorithm: Algorithm, bank: Planes, dtype: np.dtype) -> np.ndarray:
        return algorithm.prepare(bank, dtype)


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

    def _prepared(self, algorithm: Algorithm, bank: Planes, dtype: np.dtype) -> np.ndarray:
        key = (algorithm, bank.shape, dtype)  # a column filter is sometimes laid out as a row
        prepared = self._kept.get(key)
        if prepared is None:
            prepared = algorithm.prepare(bank, dtype)
            newest = [*self._kept.items(), (key, prepared)][-_MOST_KEPT:]
            while len(newest) > 1 and sum(array.nbytes for _, array in newest) > _MOST_KEPT_BYTES:
                del newest[0]
            self._kept = dict(newest)  # replaced and never changed, so threads need no lock
        return prepared

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), (self._h, self._method)

    def __repr__(self) -> str:
        return f"FilterBank({self._h.dtype}{list(self._h.shape)}, method={self._method!r})"


def _method_for(x: Planes, h: Planes, asked: str) -> str:
    return _WHOLE if isinstance(x, Transformed) or isinstance(h, Transformed) else asked


def _refuse(x: Planes, h: Planes, dtype: np.dtype) -> NoReturn:
    for name, planes in (("x", x), ("h", h)):
        if isinstance(planes, np.ndarray):
            check_finite(name, planes)
    raise overflow(dtype, "x", "h")


def _check_shapes(signals: Planes, filters: Planes, mode: str, start: int = 0) -> None:
    x, h = signals.shape[start:], filters.shape[start:]
    is_of_another_size = isinstance(filters, Transformed) and h[-2:] != x[-2:]
    if is_of_another_size or (mode != "circular" and _method_for(signals, filters, "auto") == _WHOLE):
        raise ValueError(f"Spectra serve only mode='circular', at the size of x, {x}; got {mode!r} and h of {h}")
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
    if method == _WHOLE:
        return sizes, OverlapSave((height, width), wraps=True)
    algorithms = [Direct(), Windows(), *OverlapSave.options(sizes)]
    return sizes, min(algorithms, key=lambda each: each.run_time(sizes) + each.prepare_time(sizes) / calls)
