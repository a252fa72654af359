"""How near each kernel comes to what this machine can do, on one thread."""

from functools import partial

import numpy as np

import fastcf
from fastcf._runtime.jobs import compiled
from fastcf.solvers._kernels.accumulate import Start, Vectors, accumulate
from fastcf.solvers._kernels.blocks import triangle_size
from fastcf.solvers._kernels.cholesky import factors_of
from fastcf.solvers._kernels.multiply import multiply
from fastcf.spectral import frequency_count, new_spectra

from . import inputs, kernel_cases
from .timing import medians, threads


def _time(function):
    function()
    return medians([function], 0.5)[0]


def peak_flops(dtype):
    a = inputs.noise(1536, 1536, dtype=dtype)
    return 2 * len(a) ** 3 / _time(lambda: a @ a.copy())


def copy_bandwidth():
    source = np.ones(1 << 26, np.float32)
    return 2 * source.nbytes / _time(partial(np.copyto, source.copy(), source))


def _blocks(shape, planes, dtype):
    blocks = new_spectra(shape, planes, dtype)
    blocks[...] = inputs.noise(*blocks.shape) * 1e-3
    return blocks


def arithmetic():
    """Yield each kernel's name, precision, useful operations and seconds."""
    systems, triangle = frequency_count((64, 64)), triangle_size(32)
    x = _blocks((64, 64), 32 * 32, np.float32)
    add = compiled(lambda job, sums, x: accumulate(job, sums, Start(sums, 1.0), Vectors(x, 32, 32), None, np.ones(32)))
    for dtype in (np.float32, np.float64):
        a, out = (_blocks((64, 64), triangle, dtype) for _ in range(2))
        yield "accumulate, K = 32", dtype, 6 * systems * 32 * triangle, _time(partial(add, out, x))
        yield "factor, K = 32", dtype, systems * 8 * 32**3 / 6, _time(partial(factors_of, a, 32, 1.0, out, "a"))
    x, bank = inputs.noise(31, 63, 87), inputs.noise(1, 31, 16, 8)
    yield (
        "direct correlation, 31x16x8",
        np.float32,
        2 * bank.size * 48 * 80,
        _time(partial(fastcf.FilterBank(bank, "direct").correlate, x)),
    )


def traffic():
    """Yield each kernel's name, the bytes that it must read and write, and its seconds."""
    a, x = _blocks((128, 128), triangle_size(31), np.float32), _blocks((128, 128), 31, np.float32)
    yield "multiply, K = 31", a.nbytes + 2 * x.nbytes, _time(partial(compiled(multiply), a, 31, x * 0))
    for name, case, read in (("fhog", kernel_cases.fhog, 3), ("dense_hog", kernel_cases.dense_hog, 1)):
        ours = case(1920, 1080).ours
        yield f"`{name}`, 1920x1080", read * 1920 * 1080 + ours().nbytes, _time(ours)


if __name__ == "__main__":
    with threads(1):
        peaks, bandwidth = {dtype: peak_flops(dtype) for dtype in (np.float32, np.float64)}, copy_bandwidth()
        print(f"Matrix products: {peaks[np.float32] / 1e9:.0f} and {peaks[np.float64] / 1e9:.0f} GFLOP/s.", end=" ")
        print(f"Copying: {bandwidth / 1e9:.0f} GB/s.\n\n| Kernel | Measured | Fraction of the limit |\n|---|---|---|")
        for name, dtype, flops, time in arithmetic():
            print(
                f"| {name}, {dtype.__name__} | {flops / time / 1e9:.0f} GFLOP/s | {flops / time / peaks[dtype]:.0%} |"
            )
        for name, size, time in traffic():
            print(f"| {name} | {size / time / 1e9:.0f} GB/s | {size / time / bandwidth:.0%} |")
