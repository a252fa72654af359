"""Sums of the filters that fit one sample each, for ASEF."""

from fastcf._runtime.jobs import Job, Operand
from fastcf.solvers._kernels.accumulate import Start, Vectors, decayed
from fastcf.solvers._kernels.adapter import First
from fastcf.solvers._kernels.blocks import ENTRY, block_start, get_as, plus_conjugate_product, put, scaled
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array, splat, width
from fastcf.spectral import BLOCK


def add_exact_filters(
    reg: Operand, job: Job, total: Operand, start: Start, x: Vectors, y: Vectors, weights: Operand
) -> None:
    """One sample's system has rank one, so its solution is X conj(Y) / (|X|^2 + reg). The total begins as 0."""
    with job.shared(total, 0.1 * total.size * len(weights)) as blocks:
        operands = (x.spectra[blocks], x.length, y.spectra[blocks], y.sample_step, weights, reg)
        job.call(_add_exact_filters, total[blocks], start.samples, *operands)


@kernel
def _add_exact_filters(
    total: Array, first: First, x: Array, channels: int, y: Array, y_step: int, weights: Array, reg: float
) -> None:
    for block in range(len(total)):
        for lane in range(0, BLOCK, width(total)):
            for n in range(len(weights)):
                sample = block_start(x, block) + n * channels * ENTRY + lane
                energy = splat(total, reg)
                for k in range(0, channels * ENTRY, ENTRY):
                    real, imag = get_as(x, sample + k, total)
                    energy = energy + (real * real + imag * imag)
                for r in range(total.shape[1] // channels):
                    target = get_as(y, block_start(y, block) + (n * y_step + r) * ENTRY + lane, total)
                    target = scaled(target, splat(total, weights[n]) / energy)
                    out = block_start(total, block) + r * channels * ENTRY + lane
                    for k in range(0, channels * ENTRY, ENTRY):
                        so_far = decayed(total, out + k, 1.0 if first or n else 0.0)
                        put(total, out + k, plus_conjugate_product(so_far, get_as(x, sample + k, total), target))
