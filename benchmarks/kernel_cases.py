"""Each low-level call, set against its baseline."""

from functools import partial

import numpy as np

import fastcf

from . import baselines, inputs
from .answers import naive, require, require_close
from .timing import Case

REG = 0.01
_STRIP_CELLS = 6


def _verify_fhog(image, cell_size, channels):
    """The oracle is slow, so it gets the bottom strip and the right one, which cross every column and row."""
    cells = [int(side / cell_size + 0.5) for side in image.shape[:2]]
    require(channels.shape == (31, cells[0] - 2, cells[1] - 2), f"fastcf's FHOG has the shape {channels.shape}")
    first_row, first_column = (max(count - _STRIP_CELLS, 0) for count in cells)
    for row, column in ((first_row, 0), (0, first_column)):
        expected = naive().fhog(image[row * cell_size :, column * cell_size :], cell_size)
        uncut = np.s_[:, min(row, 1) :, min(column, 1) :]  # cells beside a cut lack the votes from beyond it
        require_close(channels[:, row:, column:][uncut], expected[uncut], 2e-2, "the naive FHOG")


def fhog(width, height, cell_size=8, convert=np.asarray):
    image = convert(inputs.real_image(width, height))
    peer = partial(baselines.opencv_hog, image, cell_size)
    verify = partial(_verify_fhog, image, cell_size)
    return Case(partial(fastcf.fhog, image, cell_size), {"OpenCV HOG": peer}, None, verify)


def dense_hog(width, height, cell_size=6, convert=lambda image: image[..., 1].copy()):
    image = convert(inputs.real_image(width, height))
    peer = partial(baselines.dense_hog, image, cell_size=cell_size)
    return Case(partial(fastcf.dense_hog, image, cell_size=cell_size), {"NumPy + OpenCV": peer}, 2e-2)


def solve_hermitian(count, channels, dtype):
    a, b = inputs.hermitian_systems(count, channels, dtype)
    return Case(partial(fastcf.solve_hermitian, a, b), {"numpy.linalg": partial(baselines.solve_hermitian, a, b)})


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


def toeplitz_product(shape):
    g, b = inputs.toeplitz_problem(shape)
    operator = fastcf.ToeplitzOperator(g, shape, REG)
    return Case(partial(operator.matvec, b.ravel()), {"NumPy": partial(baselines.toeplitz_operator(g, REG), b)})


def factor_hermitian(count, channels):
    a, b = inputs.hermitian_systems(count, channels, np.complex64)
    inverses = np.linalg.inv(a)
    return Case(partial(fastcf.factor_hermitian(a).solve, b), {"matmul by inverses": lambda: inverses @ b[..., None]})


def _by_window(build):
    return {f"{m}x{n}x31": partial(build, (m, n)) for m, n in ((16, 8), (33, 12))}


# call -> work -> how to build the case. The smallest comes first.
CASES = {
    "fhog": {f"{w}x{h}": partial(fhog, w, h) for w, h in ((128, 128), (640, 480), (1920, 1080))},
    "dense_hog": {f"{w}x{h}": partial(dense_hog, w, h) for w, h in ((128, 128), (640, 480))},
    "solve_hermitian": {
        f"8320x{k}x{k} {dtype}": partial(solve_hermitian, 8320, k, dtype)
        for k in (9, 31)
        for dtype in ("complex64", "complex128")
    },
    "HermitianFactors.solve": {f"1200x{k}x{k}": partial(factor_hermitian, 1200, k) for k in (9, 31)},
    "StationaryStats": {
        "20 images, 16x8": partial(stationary_stats, 20, (16, 8)),
        "300 images, 33x12": partial(stationary_stats, 300, (33, 12)),
    },
    "toeplitz_to_circulant": _by_window(toeplitz_to_circulant),
    "solve_circulant": _by_window(solve_circulant),
    "solve_toeplitz": _by_window(solve_toeplitz),
    "ToeplitzOperator.matvec": _by_window(toeplitz_product),
}
