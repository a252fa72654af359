"""Products with U'U for a tall stack of windows U, in one pass over U."""

import numpy as np

from fastcf._runtime import ceil_div, run_ranges
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, Vec, load_within, splat, store_within, sum_lanes, width

_MOST_PARTS = 16  # a fixed split, so that rounding does not depend on the number of threads


def gram_product(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """U'U x for each row of `x`. Both are C-contiguous and of one dtype."""
    parts = np.zeros((min(_MOST_PARTS, ceil_div(len(u), 64)), *x.shape), x.dtype)
    run_ranges(lambda *span: _gram_product(u, x, parts, *span), len(parts), 0.08 * u.size * len(x))
    return parts.sum(axis=0)


@inlined
def _broadcast_sum(u: Array, lanes: Vec, counts: bool) -> Vec:
    return splat(u, sum_lanes(lanes) if counts else 0)


@kernel
def _gram_product(u: Array, x: Array, parts: Array, start: int, stop: int) -> None:
    # Four rows at a time are projected and added back while they are still in cache.
    count, length = u.shape
    for part in range(start, stop):
        end = count * (part + 1) // len(parts)
        for row in range(count * part // len(parts), end, 4):
            a = row * length
            b = min(row + 1, end - 1) * length
            c = min(row + 2, end - 1) * length
            d = min(row + 3, end - 1) * length
            for r in range(len(x)):
                on_a = on_b = on_c = on_d = splat(u, 0)
                for i in range(0, length, width(u)):
                    room = length - i
                    value = load_within(x, r * length + i, room)
                    on_a = on_a + load_within(u, a + i, room) * value
                    on_b = on_b + load_within(u, b + i, room) * value
                    on_c = on_c + load_within(u, c + i, room) * value
                    on_d = on_d + load_within(u, d + i, room) * value
                on_a = _broadcast_sum(u, on_a, True)
                on_b = _broadcast_sum(u, on_b, b > a)  # a repeated last row must not count twice
                on_c = _broadcast_sum(u, on_c, c > b)
                on_d = _broadcast_sum(u, on_d, d > c)
                for i in range(0, length, width(u)):
                    room = length - i
                    at = (part * len(x) + r) * length + i
                    total = load_within(parts, at, room) + load_within(u, a + i, room) * on_a
                    total = total + load_within(u, b + i, room) * on_b + load_within(u, c + i, room) * on_c
                    store_within(parts, at, room, total + load_within(u, d + i, room) * on_d)
