"""Loops over maps, and over arrays of lags such as the covariance g. A flat plane reversed has its lags negated."""

import numpy as np

from fastcf._runtime.jobs import GO_ON, REFUSE
from fastcf.solvers._kernels import vector
from fastcf.solvers._kernels.adapter import First
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array, pitch, splat


@kernel
def copy_shifted(x: Array, shift: Array, limit: float, out: Array) -> int:
    """Fill the planes of `out` with x - shift, and any further one with ones. Refuses NaN, and values past `limit`."""
    bound = x.dtype.type(limit)
    valid = True
    for k in range(len(x)):
        source, target, offset = x[k].flat, out[k].flat, x.dtype.type(shift[k])
        for i in range(len(source)):
            valid &= abs(source[i]) <= bound
            target[i] = source[i] - offset
    for k in range(len(x), len(out)):
        for i in range(out[k].size):
            out[k].flat[i] = 1
    return GO_ON if valid else REFUSE


@kernel
def add_lags(circular: Array, first: First, count: int, reach: Array, sign: float, earlier: Array, lags: Array) -> None:
    """From plane `first` on, ``lags = earlier + sign * circular``, whose lags are whole only as far as `reach`."""
    _, rows, columns = lags.shape
    _, height, width = circular.shape
    for p in range(count):
        for y in range(rows):
            dy = y - rows // 2
            row = ((first + p) * rows + y) * columns
            source = p * pitch(circular, 0) + (dy if dy >= 0 else dy + height) * pitch(circular, 1)
            for x in range(0, columns, vector.width(lags)):
                dx = x - columns // 2
                total = vector.load_within(earlier, row + x, columns - x)
                if abs(dy) <= reach[0]:
                    behind = vector.load_between_as(circular, source + width + dx, -reach[1] - dx, -dx, lags)
                    ahead = vector.load_between_as(circular, source + dx, -dx, reach[1] + 1 - dx, lags)
                    total = total + (behind + ahead) * splat(lags, sign)
                vector.store_within(lags, row + x, columns - x, total)


@kernel
def centre_lags(lags: Array, pairs: Array, offset: Array, weights: Array, g: Array, q: First) -> None:
    """Expand row `q` of a triangle of lag sums into g, as weighted sums of (x[p] - offset[p]) (x[q] - offset[q])."""
    channels = len(offset)
    last = len(pairs) - 1
    ones_row = channels * (channels + 1) // 2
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
def require_symmetry(lags: Array, tolerances: Array, p: First) -> int:
    """Refuse unless each flat plane [p, q] is finite, and within its tolerance of plane [q, p] reversed."""
    last = lags.shape[2] - 1
    valid = True
    for q in range(p + 1):
        direct = lags[p, q]
        mirrored = lags[q, p]
        tolerance = lags.dtype.type(tolerances[p, q])
        for d in range(last + 1):
            valid &= abs(direct[d] - mirrored[np.uint64(last - d)]) <= tolerance  # false for NaN
    return GO_ON if valid else REFUSE


@kernel
def wrap_lags(g: Array, planes: Array, y_weights: Array, x_weights: Array, out: Array) -> None:
    """Output (y, x) is the weighted sum of the lags y and y - rows by x and x - columns, wherever those exist."""
    lag_rows, lag_columns = g.shape[2:]
    _, rows, columns = out.shape
    for p in range(len(planes)):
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
                vector.store_within(out, p * pitch(out, 0) + y * pitch(out, 1) + x, columns - x, total)
