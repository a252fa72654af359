"""Loops over maps, and over arrays of lags such as the covariance g."""

import numpy as np

from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array, splat


@kernel
def copy_shifted(x: Array, shift: Array, limit: float, out: Array) -> bool:
    """Fill `out` with x - shift and a last channel of ones. False if a value is NaN or passes `limit`."""
    bound = x.dtype.type(limit)
    valid = True
    for k in range(len(x)):
        source = x[k].ravel()
        target = out[k].ravel()
        offset = x.dtype.type(shift[k])
        for i in range(len(source)):
            valid &= abs(source[i]) <= bound
            target[i] = source[i] - offset
    out[len(x)].ravel()[:] = 1
    return valid


@kernel
def centre_lags(lags: Array, pairs: Array, offset: Array, weights: Array, g: Array, start: int, stop: int) -> None:
    """Expand a triangle of lag sums into g, as weighted sums of (x[p] - offset[p]) (x[q] - offset[q]).

    Lags are flat, so reversing them negates both dy and dx.
    """
    channels = len(offset)
    last = len(pairs) - 1
    ones_row = channels * (channels + 1) // 2
    for q in range(start, stop):
        for p in range(q + 1):
            products = lags[q * (q + 1) // 2 + p]
            p_sums = lags[ones_row + p]
            q_sums = lags[ones_row + q]
            direct = g[p, q]
            mirrored = g[q, p]
            for d in range(last + 1):
                # An unsigned index needs no test for wrapping around, which would keep the loop scalar.
                centring = offset[q] * (offset[p] * pairs[d] - p_sums[d]) - offset[p] * q_sums[np.uint64(last - d)]
                direct[d] = (products[d] + centring) * weights[d]
            for d in range(last + 1):
                mirrored[np.uint64(last - d)] = direct[d]


@kernel
def wrap_lags(g: Array, planes: Array, y_weights: Array, x_weights: Array, out: Array, start: int, stop: int) -> None:
    """Output (y, x) is the weighted sum of the lags y and y - rows by x and x - columns, wherever those exist."""
    lag_rows, lag_columns = g.shape[2:]
    _, rows, columns = out.shape
    for p in range(start, stop):
        for x in range(0, columns, vector.width(g)):
            ahead = lag_columns // 2 + x  # the lag columns of this vector's first lane
            behind = ahead - columns
            ahead_room = lag_columns - ahead
            behind_room = columns - x
            ahead_weights = vector.load_within(x_weights, ahead, ahead_room)
            behind_weights = vector.load_between(x_weights, behind, -behind, behind_room)
            for y in range(rows):
                total = splat(g, 0)
                for lag_row in (lag_rows // 2 + y, lag_rows // 2 + y - rows):
                    if 0 <= lag_row < lag_rows:
                        at = (planes[p] * lag_rows + lag_row) * lag_columns
                        both = vector.load_within(g, at + ahead, ahead_room) * ahead_weights
                        both = both + vector.load_between(g, at + behind, -behind, behind_room) * behind_weights
                        total = total + both * splat(g, y_weights[lag_row])
                vector.store_within(out, (p * rows + y) * columns + x, columns - x, total)
