"""Products with one Hermitian matrix at each frequency."""

import numpy as np

from fastcf._runtime import BLOCK, Spectra, run_ranges
from fastcf.solvers._kernels.blocks import (
    ENTRY,
    block_start,
    get,
    plus_conjugate_product,
    plus_product,
    put,
    row_start,
    scaled,
)
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array, load, width


def multiply(matrices: Spectra, channels: int, x: Spectra) -> None:
    """Overwrite each group of K planes of `x` with its product by `matrices`."""
    run_ranges(lambda *span: _multiply(matrices, channels, x, *span), len(x), 0.04 * x.size * channels)


@kernel
def _multiply(a: Array, channels: int, x: Array, start: int, stop: int) -> None:
    # Each entry is read once, for both its own row and its mirror image above the diagonal.
    original = np.empty(channels * ENTRY, x.dtype)
    for block in range(start, stop):
        for lane in range(0, BLOCK, width(x)):
            for out in range(block_start(x, block) + lane, block_start(x, block + 1), channels * ENTRY):
                for i in range(channels):
                    row = block_start(a, block) + lane + row_start(i)
                    own = get(x, out + i * ENTRY)
                    put(original, i * ENTRY, own)
                    total = scaled(own, load(a, row + i * ENTRY))
                    for k in range(0, i * ENTRY, ENTRY):
                        entry = get(a, row + k)
                        total = plus_product(total, entry, get(original, k))
                        put(x, out + k, plus_conjugate_product(get(x, out + k), own, entry))
                    put(x, out + i * ENTRY, total)
