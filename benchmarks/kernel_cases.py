"""Each low-level call, set against its baseline."""

from functools import partial

import numpy as np

import fastcf

from . import baselines, inputs
from .timing import Case

REG = 0.01


def fhog(width, height, cell_size=8, convert=np.asarray):
    image = convert(inputs.photo(width, height))
    peer = partial(baselines.opencv_hog, image, cell_size)
    return Case(partial(fastcf.fhog, image, cell_size), {"OpenCV HOG": peer}, tolerance=None)


def dense_hog(width, height, cell_size=6, convert=lambda image: image[..., 1].copy()):
    image = convert(inputs.photo(width, height))
    peer = partial(baselines.dense_hog, image, cell_size=cell_size)
    return Case(partial(fastcf.dense_hog, image, cell_size=cell_size), {"NumPy + OpenCV": peer}, 2e-2)


def solve_hermitian(count, channels, dtype):
    a, b = inputs.hermitian_systems(count, channels, dtype)
    return Case(partial(fastcf.solve_hermitian, a, b), {"numpy.linalg": partial(baselines.solve_hermitian, a, b)})


def solve_mccf(*shape, dtype=np.float32):
    x, y = inputs.samples(*shape, dtype)
    reg = 10.0  # with few samples and a small reg, the float32 baseline loses the answer
    return Case(partial(fastcf.solve_mccf, x, y, reg), {"NumPy": partial(baselines.solve_mccf, x, y, reg)})


def solve_asef(*shape):
    x, y = inputs.samples(*shape)
    return Case(partial(fastcf.solve_asef, x, y, REG), {"NumPy": partial(baselines.solve_asef, x, y, REG)})


def spectral_stats(*shape):
    """One sample an update, for the baseline too."""
    x, y = inputs.samples(*shape)

    def ours():
        stats = fastcf.SpectralStats()
        for sample, target in zip(x, y, strict=True):
            stats.update(sample, target)
        return stats.solve(REG)

    return Case(ours, {"NumPy": partial(baselines.solve_mccf, x, y, REG, batch=1)})


def stationary_stats(count, max_shape, convert=np.asarray):
    maps = [convert(channels) for channels in inputs.feature_maps(count)]

    def ours():
        stats = fastcf.StationaryStats(max_shape)
        for channels in maps:
            stats.update(channels)
        return stats.covariance()

    peers = {f"NumPy, pad {step}": partial(baselines.stationary_covariance, maps, max_shape, step) for step in (16, 32)}
    return Case(ours, peers)


def solve_toeplitz(shape, dtype=np.float32, channels=31, dense=False):
    g, b = inputs.toeplitz_problem(shape)
    g, b = g[:channels, :channels].astype(dtype), b[:channels].astype(dtype)
    peers = {"NumPy PCG": partial(baselines.solve_toeplitz, g, b, REG, 1e-4)}
    if dense:
        peers = {"dense Cholesky": partial(baselines.dense_cholesky, g, b, REG)}
    return Case(lambda: fastcf.solve_toeplitz(g, b, REG, rtol=1e-4).x, peers, 3e-3)


def toeplitz_to_circulant(shape):
    g, _ = inputs.toeplitz_problem(shape)
    return Case(
        partial(fastcf.toeplitz_to_circulant, g, shape),
        {"NumPy": partial(baselines.toeplitz_to_circulant, g)},
    )


def solve_circulant(shape):
    g, b = inputs.toeplitz_problem(shape)
    c = fastcf.toeplitz_to_circulant(g, shape)
    return Case(partial(fastcf.solve_circulant, c, b, REG), {"NumPy": partial(baselines.solve_circulant, c, b, REG)})


def correlate(shape, filters, size, dtype=np.float32):
    x, bank = inputs.noise(*shape, dtype=dtype), inputs.noise(filters, shape[0], *size, dtype=dtype, seed=1)
    peers = {"scipy.fft": partial(baselines.correlate_by_fft, x, bank)}
    if bank.size * x[0].size < 3e9:  # past this, matmul is far behind and needs gigabytes
        peers["matmul"] = partial(baselines.correlate_by_matmul, x, bank)
    return Case(partial(fastcf.correlate, x, bank), peers)


def psr(count, rows, columns):
    responses = inputs.noise(count, rows, columns)
    return Case(partial(fastcf.psr, responses), {"NumPy + OpenCV": partial(baselines.psr, responses)})


def toeplitz_product(shape):
    g, b = inputs.toeplitz_problem(shape)
    operator = fastcf.ToeplitzOperator(g, shape, REG)
    return Case(partial(operator.matvec, b.ravel()), {"NumPy": partial(baselines.toeplitz_operator(g, REG), b)})


# call -> work -> (how to build the case, the ratio that it must reach). The smallest comes first.
CASES = {
    "fhog": {
        "128x128": (partial(fhog, 128, 128), 4),
        "640x480": (partial(fhog, 640, 480), 7),
        "1920x1080": (partial(fhog, 1920, 1080), 7),
    },
    "dense_hog": {"128x128": (partial(dense_hog, 128, 128), 5), "640x480": (partial(dense_hog, 640, 480), 5)},
    "solve_hermitian": {
        f"8320x{k}x{k} {dtype}": (partial(solve_hermitian, 8320, k, dtype), ratio)
        for k in (9, 31)
        for dtype, ratio in (("complex64", 8), ("complex128", 4))
    },
    "solve_mccf": {
        "2000x31x16x8": (partial(solve_mccf, 2000, 31, 16, 8), 2),
        "8000x5x36x18": (partial(solve_mccf, 8000, 5, 36, 18), 2),
        "1000x9x128x128": (partial(solve_mccf, 1000, 9, 128, 128), 3),
    },
    "solve_asef": {
        "500x31x16x8": (partial(solve_asef, 500, 31, 16, 8), 2),
        "200x9x128x128": (partial(solve_asef, 200, 9, 128, 128), 2),
    },
    "SpectralStats": {
        "500x31x16x8, singly": (partial(spectral_stats, 500, 31, 16, 8), 2),
        "100x9x128x128, singly": (partial(spectral_stats, 100, 9, 128, 128), 2),
    },
    "StationaryStats": {
        "20 photos, 16x8": (partial(stationary_stats, 20, (16, 8)), 2),
        "300 photos, 33x12": (partial(stationary_stats, 300, (33, 12)), 4),
    },
    "toeplitz_to_circulant": {
        f"{m}x{n}x31": (partial(toeplitz_to_circulant, (m, n)), 2) for m, n in ((16, 8), (33, 12))
    },
    "solve_circulant": {f"{m}x{n}x31": (partial(solve_circulant, (m, n)), 2) for m, n in ((16, 8), (33, 12))},
    "solve_toeplitz": {f"{m}x{n}x31": (partial(solve_toeplitz, (m, n)), 4) for m, n in ((16, 8), (33, 12))},
    "ToeplitzOperator": {
        f"{m}x{n}x31, product": (partial(toeplitz_product, (m, n)), 2) for m, n in ((16, 8), (33, 12))
    },
    "psr": {"5x80x80": (partial(psr, 5, 80, 80), 2), "2000x36x18": (partial(psr, 2000, 36, 18), 2)},
    "correlate": {
        f"31x60x80, {count} of 16x8": (partial(correlate, (31, 60, 80), count, (16, 8)), 2) for count in (1, 20)
    },
}
