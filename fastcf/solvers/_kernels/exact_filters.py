"""Sums of the filters that fit one sample each, for ASEF."""

from fastcf._runtime import BLOCK, Spectra, run_ranges
from fastcf.solvers._kernels.accumulate import Vectors
from fastcf.solvers._kernels.blocks import ENTRY, block_start, get, get_as, plus_conjugate_product, put, scaled
from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array, splat, width


def add_exact_filters(total: Spectra, x: Vectors, y: Vectors, samples: int, reg: float) -> None:
    """One sample's system has rank one, so its solution is X conj(Y) / (|X|^2 + reg)."""
    arguments = (total, x.spectra, x.length, y.spectra, y.sample_step, samples, reg)
    run_ranges(lambda *span: _add_exact_filters(*arguments, *span), len(total), 0.1 * total.size * samples)


@kernel
def _add_exact_filters(
    total: Array, x: Array, channels: int, y: Array, y_step: int, samples: int, reg: float, start: int, stop: int
) -> None:
    for block in range(start, stop):
        for lane in range(0, BLOCK, width(total)):
            for n in range(samples):
                sample = block_start(x, block) + n * channels * ENTRY + lane
                energy = splat(total, reg)
                for k in range(0, channels * ENTRY, ENTRY):
                    real, imag = get_as(x, sample + k, total)
                    energy = energy + (real * real + imag * imag)
                for r in range(total.shape[1] // channels):
                    target = get_as(y, block_start(y, block) + (n * y_step + r) * ENTRY + lane, total)
                    target = scaled(target, splat(total, 1) / energy)
                    out = block_start(total, block) + r * channels * ENTRY + lane
                    for k in range(0, channels * ENTRY, ENTRY):
                        z = get_as(x, sample + k, total)
                        put(total, out + k, plus_conjugate_product(get(total, out + k), z, target))
