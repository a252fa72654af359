"""A filter kept as running means. Spectra are (2 frequencies, channels): real parts, then imaginary, in turn."""

import numpy as np

from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, dot


@inlined
def _dot(a: Array, b: Array) -> np.float32:
    return dot(a, b, np.float32(0))


@kernel
def filter_sample(x: Array, numerator: Array, power: Array, reg: float, out: Array) -> None:
    """At each frequency, ``out = x . numerator / (power + reg)``."""
    for frequency in range(len(power)):
        real = 2 * frequency
        imag = real + 1
        denominator = power[frequency] + reg
        out[real] = (_dot(x[real], numerator[real]) - _dot(x[imag], numerator[imag])) / denominator
        out[imag] = (_dot(x[real], numerator[imag]) + _dot(x[imag], numerator[real])) / denominator


@kernel
def blend_sample(x: Array, label: np.ndarray, rate: float, numerator: Array, power: Array) -> None:
    """Move `numerator` towards ``label conj(x)``, and `power` towards ``|x|^2``, by the fraction `rate`."""
    kept = np.float32(1 - rate)
    for frequency in range(len(power)):
        x_real, x_imag = x[2 * frequency], x[2 * frequency + 1]
        real, imag = numerator[2 * frequency], numerator[2 * frequency + 1]
        y = np.complex64(rate * label[frequency])
        for k in range(len(real)):
            real[k] = kept * real[k] + y.real * x_real[k] + y.imag * x_imag[k]
            imag[k] = kept * imag[k] + y.imag * x_real[k] - y.real * x_imag[k]
        power[frequency] += rate * (_dot(x_real, x_real) + _dot(x_imag, x_imag) - power[frequency])
