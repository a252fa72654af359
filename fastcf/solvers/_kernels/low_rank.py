"""Products with U'U for a tall stack of windows U, in one pass over U."""

from fastcf._runtime import ceil_div
from fastcf._runtime.jobs import Job, Operand
from fastcf.solvers._kernels.accumulate import Start, add_parts
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, Vec, load_within, splat, store_within, sum_lanes, width

_MOST_PARTS = 16  # a fixed split, so that rounding does not depend on the number of threads


def add_gram_product(job: Job, u: Operand, x: Operand, out: Operand) -> None:
    """Add U'U x to `out`, for each row of `x`. All are contiguous and of one dtype."""
    parts = job.scratch((min(_MOST_PARTS, ceil_div(len(u), 64)), x.size), x.dtype)
    with job.shared(parts, 0.08 * x.size * len(u), 1) as part:
        job.call(_gram_product, u[part.times(ceil_div(len(u), len(parts)))], x, parts[part])
    add_parts(job, out, Start(out, 1.0), parts)


@inlined
def _broadcast_sum(u: Array, lanes: Vec, counts: bool) -> Vec:
    return splat(u, sum_lanes(lanes) if counts else 0)


@kernel
def _gram_product(u: Array, x: Array, out: Array) -> None:
    # Four rows at a time are projected and added back while they are still in cache.
    count, length = u.shape
    for i in range(out.size):
        out[0, i] = 0
    for row in range(0, count, 4):
        a = row * length
        b = min(row + 1, count - 1) * length
        c = min(row + 2, count - 1) * length
        d = min(row + 3, count - 1) * length
        for first in range(0, x.size, length):
            on_a = on_b = on_c = on_d = splat(u, 0)
            for i in range(0, length, width(u)):
                room = length - i
                value = load_within(x, first + i, room)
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
                total = load_within(out, first + i, room) + load_within(u, a + i, room) * on_a
                total = total + load_within(u, b + i, room) * on_b + load_within(u, c + i, room) * on_c
                store_within(out, first + i, room, total + load_within(u, d + i, room) * on_d)
