"""The step of ADMM that fits one sample, whose normal equations have rank one at each frequency."""

from fastcf.solvers._kernels.blocks import (
    ENTRY,
    Complex,
    block_start,
    get,
    plus_conjugate_product,
    put,
    scaled_difference,
)
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, splat, width
from fastcf.spectral import BLOCK


@inlined
def _reflected(h: Complex, v: Complex) -> Complex:
    return h[0] + h[0] - v[0], h[1] + h[1] - v[1]


@kernel
def fit_sample(x: Array, y: Array, h: Array, previous: Array, rho: float, v: Array) -> None:
    """At each frequency, ``v = h + x conj(y - x . conj(q)) / (rho + |x|^2)``, where ``q = 2 h - previous``.

    All are contiguous spectra of K planes, but for `y`, which has one. `previous` may be `v` or `h`.
    """
    zero = splat(x, 0)
    for block in range(len(x)):
        for lane in range(0, BLOCK, width(x)):
            first = block_start(x, block) + lane
            channels = range(first, first + x.shape[1] * ENTRY, ENTRY)
            energy = splat(x, rho)
            response = (zero, zero)
            for at in channels:
                value = get(x, at)
                energy = energy + value[0] * value[0] + value[1] * value[1]
                response = plus_conjugate_product(response, value, _reflected(get(h, at), get(previous, at)))
            error = scaled_difference(get(y, block_start(y, block) + lane), response, splat(x, 1) / energy)
            for at in channels:
                put(v, at, plus_conjugate_product(get(h, at), get(x, at), error))
