"""Complex arithmetic on blocks of spectra, one register of frequencies at a time.

A complex number is a (real, imaginary) pair of vectors. A Hermitian K x K matrix is its lower triangle, row by
row, as K (K + 1) / 2 planes. Positions are flat indices from the start of an array.
"""

from typing import Any

import numpy as np

from fastcf.solvers._kernels.compiler import inlined
from fastcf.solvers._kernels.vector import Array, Vec, load_as, pitch, store
from fastcf.spectral import BLOCK

Complex = tuple[Vec, Vec]

ENTRY = 2 * BLOCK  # reals in one plane of one block


def triangle_size(channels: int) -> int:
    return channels * (channels + 1) // 2


def diagonal_planes(channels: int) -> np.ndarray:
    return np.arange(1, channels + 1).cumsum() - 1


@inlined
def row_start(i: int) -> int:
    """Where row `i` of a triangle starts."""
    return i * (i + 1) // 2 * ENTRY


@inlined
def block_start(spectra: Array, block: int) -> int:
    return block * pitch(spectra, 0)


@inlined
def get_as(array: Array, at: int, like: Any) -> Complex:
    """Load, in the precision of `like`."""
    return load_as(array, at, like), load_as(array, at + BLOCK, like)


@inlined
def get(array: Array, at: int) -> Complex:
    return get_as(array, at, array)


@inlined
def put(array: Array, at: int, z: Complex) -> None:
    store(array, at, z[0])
    store(array, at + BLOCK, z[1])


@inlined
def scaled(z: Complex, scale: Vec) -> Complex:
    return z[0] * scale, z[1] * scale


@inlined
def scaled_difference(a: Complex, b: Complex, scale: Vec) -> Complex:
    return (a[0] - b[0]) * scale, (a[1] - b[1]) * scale


@inlined
def plus_product(total: Complex, a: Complex, b: Complex) -> Complex:
    """total + a b"""
    return total[0] + a[0] * b[0] - a[1] * b[1], total[1] + a[1] * b[0] + a[0] * b[1]


@inlined
def plus_conjugate_product(total: Complex, a: Complex, b: Complex) -> Complex:
    """total + a conj(b)"""
    return total[0] + a[0] * b[0] + a[1] * b[1], total[1] + a[1] * b[0] - a[0] * b[1]
