"""Products with U'U for a tall stack of windows U, in one pass over U."""

from typing import Any

import numpy as np

from fastcf._runtime import run_ranges
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.vector import kernel, load_within

_MOST_PARTS = 16  # a fixed split, so that rounding does not depend on the number of threads


def gram_product(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """U'U x for each row of `x`. Both are C-contiguous and of one dtype."""
    parts = np.zeros((min(_MOST_PARTS, -(-len(u) // 64)), *x.shape), x.dtype)
    run_ranges(lambda *span: _gram_product(u, x, parts, *span), len(parts), 0.08 * u.size * len(x))
    return parts.sum(axis=0)


@kernel
def _gram_product(u: Any, x: Any, parts: Any, start: int, stop: int) -> None:
    # Four rows at a time are projected and added back while they are still in cache.
    count, length = u.shape
    step, zero = v.width(u), v.splat(u, 0)
    for part in range(start, stop):
        end = count * (part + 1) // len(parts)
        for row in range(count * part // len(parts), end, 4):
            a, b = row * length, min(row + 1, end - 1) * length
            c, d = min(row + 2, end - 1) * length, min(row + 3, end - 1) * length
            for r in range(len(x)):
                on_a = on_b = on_c = on_d = zero
                for i in range(0, length, step):
                    room = length - i
                    value = load_within(x, r * length + i, room)
                    on_a, on_b = (
                        on_a + load_within(u, a + i, room) * value,
                        on_b + load_within(u, b + i, room) * value,
                    )
                    on_c, on_d = (
                        on_c + load_within(u, c + i, room) * value,
                        on_d + load_within(u, d + i, room) * value,
                    )
                on_a, on_b = v.splat(u, v.sum_lanes(on_a)), v.splat(u, v.sum_lanes(on_b) * (b > a))
                on_c, on_d = v.splat(u, v.sum_lanes(on_c) * (c > b)), v.splat(u, v.sum_lanes(on_d) * (d > c))
                for i in range(0, length, step):
                    room, at = length - i, (part * len(x) + r) * length + i
                    total = load_within(parts, at, room) + load_within(u, a + i, room) * on_a
                    total = total + load_within(u, b + i, room) * on_b + load_within(u, c + i, room) * on_c
                    v.store_within(parts, at, room, total + load_within(u, d + i, room) * on_d)
