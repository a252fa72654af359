"""Correlating filters with channels."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    check_finite,
    check_memory,
    finite_result,
    frozen,
    numeric,
    one_of,
    precision,
    simd_variant,
    transpose_advice,
)
from fastcf.correlation._algorithm import Algorithm, Job
from fastcf.correlation._bands import Bands
from fastcf.correlation._direct import Direct, Windows
from fastcf.correlation._tiles import Tiles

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


class _Filters:
    """Filters for one use."""

    _calls = 1
    _method = "auto"

    def __init__(self, h: np.ndarray) -> None:
        self._h = h

    def correlate(self, x: ArrayLike, mode: str = "valid") -> np.ndarray:
        """Return ``fastcf.correlate(x, h, mode)``."""
        h = self._h
        x = numeric("x", x, _X_LAYOUTS)
        _check_shapes(x.shape, h.shape, one_of("mode", mode, MODES))
        dtype = np.dtype(precision(x, h))
        x_shape, h_shape = x.shape, h.shape
        is_column = x_shape[-1] == h_shape[-1] == 1  # it lies in memory as a row does, and rows are faster
        if is_column:
            x_shape, h_shape = ((*shape[:-2], 1, shape[-2]) for shape in (x_shape, h_shape))
        job, algorithm = _plan(x_shape, h_shape, mode, dtype.itemsize, self._calls, self._method, simd_variant())
        stack = frozen(x, dtype).reshape(job.samples, job.channels, *x_shape[-2:])
        if mode != "valid" and not algorithm.wraps:
            stack = _padded(stack, job, mode)
        out = np.empty((job.samples, job.filters, job.rows, job.columns), dtype)
        algorithm.run(job, stack, self._prepared(algorithm, job, dtype), out)
        size = (job.columns, 1) if is_column else (job.rows, job.columns)
        return finite_result(out, x=x, h=h).reshape(*x.shape[:-3], *h.shape[:-3], *size)

    def _prepared(self, algorithm: Algorithm, job: Job, dtype: np.dtype) -> np.ndarray:
        return algorithm.prepare(frozen(self._h, dtype).reshape(job.filters, job.channels, job.m, job.n))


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

    def _prepared(self, algorithm: Algorithm, job: Job, dtype: np.dtype) -> np.ndarray:
        key = (algorithm, job.m, dtype)  # a column filter is sometimes laid out as a row
        prepared = self._kept.get(key)
        if prepared is None:
            prepared = super()._prepared(algorithm, job, dtype)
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


@lru_cache(1024)
def _plan(
    x: tuple[int, ...], h: tuple[int, ...], mode: str, itemsize: int, calls: int, method: str, simd: str
) -> tuple[Job, Algorithm]:
    """The job for arrays of these shapes, and its quickest algorithm. `simd` only keys the cache."""
    samples, channels, height, width = (1, 1, *x)[-4:]
    filters, _, m, n = (1, 1, *h)[-4:]
    growth = {"valid": -1, "full": 1}.get(mode, 0)
    job = Job(samples, filters, channels, m, n, height + growth * (m - 1), width + growth * (n - 1), itemsize)
    check_memory("the responses", itemsize * samples * filters * job.rows * job.columns)
    if method == "direct":
        return job, Direct()
    algorithms = [Direct(), Windows(), *Bands.options(job), *Tiles.options(job)]
    if mode == "circular":
        algorithms.append(Tiles((height, width), wraps=True))
    return job, min(algorithms, key=lambda each: each.run_time(job) + each.prepare_time(job) / calls)


def _padded(stack: np.ndarray, job: Job, mode: str) -> np.ndarray:
    """The channels whose valid responses are those of this mode."""
    height, width = stack.shape[2:]
    shape = (job.samples, job.channels, job.rows + job.m - 1, job.columns + job.n - 1)
    check_memory("the padded channels", job.itemsize * np.prod(shape, dtype=float))
    top, left = {"same": (job.m // 2, job.n // 2), "full": (job.m - 1, job.n - 1), "circular": (0, 0)}[mode]
    padded = np.zeros(shape, stack.dtype)
    padded[:, :, top : top + height, left : left + width] = stack
    if mode == "circular":
        padded[:, :, height:, :width] = stack[:, :, : job.m - 1]
        padded[:, :, :, width:] = padded[:, :, :, : job.n - 1]
    return padded
