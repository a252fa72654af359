"""Products with one Hermitian or diagonal matrix at each frequency."""

from fastcf._runtime.jobs import Data, Job, Operand
from fastcf.solvers._kernels.blocks import (
    ENTRY,
    block_start,
    get,
    get_as,
    plus_conjugate_product,
    put,
    row_start,
    scaled,
)
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array, load, splat, width
from fastcf.spectral import BLOCK


def multiply(job: Job, matrices: Operand, channels: int, x: Operand) -> None:
    """Overwrite each group of K planes of `x` with its product by `matrices`."""
    with job.shared(x, 0.04 * x.size * channels) as blocks:
        job.call(_multiply, matrices[blocks], channels, x[blocks], job.scratch((channels * ENTRY,), x.dtype))


@kernel
def _multiply(a: Array, channels: int, x: Array, original: Array) -> None:
    # Each entry is read once, for both its own row and its mirror image above the diagonal.
    for block in range(len(x)):
        for lane in range(0, BLOCK, width(x)):
            for first in range(0, x.shape[1], channels):
                out = block_start(x, block) + first * ENTRY + lane
                for i in range(channels):
                    row = block_start(a, block) + lane + row_start(i)
                    own = get(x, out + i * ENTRY)
                    put(original, i * ENTRY, own)
                    total = scaled(own, load(a, row + i * ENTRY))
                    turned = (splat(x, 0), splat(x, 0))  # a second sum halves the chain of dependent steps
                    for k in range(0, i * ENTRY, ENTRY):
                        entry, value = get(a, row + k), get(original, k)
                        total = total[0] + entry[0] * value[0], total[1] + entry[0] * value[1]
                        turned = turned[0] + entry[1] * value[1], turned[1] + entry[1] * value[0]
                        put(x, out + k, plus_conjugate_product(get(x, out + k), own, entry))
                    put(x, out + i * ENTRY, (total[0] - turned[0], total[1] + turned[1]))


def scale(job: Job, x: Operand, scales: Data, out: Operand, sign: Data = 1.0) -> None:
    """The planes take the `scales` in turn. A `sign` of -1 conjugates them."""
    with job.shared(x, 0.3 * x.size) as blocks:
        job.call(_scale, x[blocks], scales, sign, out[blocks])


@kernel
def _scale(x: Array, scales: Array, sign: float, out: Array) -> None:
    for block in range(len(x)):
        for first in range(0, x.shape[1], len(scales)):
            for k in range(len(scales)):
                for at in range((first + k) * ENTRY, (first + k) * ENTRY + BLOCK, width(scales)):
                    real, imag = scaled(get_as(x, block_start(x, block) + at, scales), splat(scales, scales[k]))
                    put(out, block_start(out, block) + at, (real, imag * splat(scales, sign)))
