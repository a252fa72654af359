"""Learning correlation filters, set against the baselines."""

from functools import partial

import numpy as np

import fastcf

from . import filter_baselines, inputs, torch_baselines
from .timing import Case

REG = 0.01


def solve_mccf(*shape, dtype=np.float32):
    x, y = inputs.samples(*shape, dtype)
    reg = 10.0  # with few samples and a small reg, the float32 baseline loses the answer
    if len(x) < shape[1]:
        peers = {"NumPy, N x N": partial(filter_baselines.solve_dual, x, y, reg)}
    else:
        peers = {"NumPy": partial(filter_baselines.solve_primal, x, y, reg)}
    return Case(
        partial(fastcf.solve_mccf, x, y, reg), peers | torch_baselines.peer(torch_baselines.solve_mccf, x, y, reg)
    )


def solve_with_support(*shape, side):
    x, y = inputs.samples(*shape)
    support = np.zeros(shape[2:], bool)
    support[:side, :side] = True
    reg = 10.0  # with a small reg, equal residuals would not mean equal filters
    ours = partial(fastcf.solve_mccf, x, y, reg, support=support, rtol=1e-4)
    problem = (x, y, reg, side, 1e-4)
    peers = {"NumPy PCG": partial(filter_baselines.solve_with_support, *problem)}
    return Case(ours, peers | torch_baselines.peer(torch_baselines.solve_with_support, *problem), 1e-2)


def solve_asef(*shape):
    x, y = inputs.samples(*shape)
    return Case(partial(fastcf.solve_asef, x, y, REG), {"NumPy": partial(filter_baselines.solve_asef, x, y, REG)})


def spectral_stats(*shape):
    """One sample an update, for the baseline too."""
    x, y = inputs.samples(*shape)

    def ours():
        stats = fastcf.SpectralStats()
        for sample, target in zip(x, y, strict=True):
            stats.update(sample, target)
        return stats.solve(REG)

    return Case(ours, {"NumPy": partial(filter_baselines.solve_primal, x, y, REG, batch=1)})


def mosse_frame(side, decay=0.875):
    (sample, search), (y, _) = inputs.samples(2, 1, side, side)
    stats = fastcf.SpectralStats()
    by_hand = filter_baselines.Mosse(y, REG, decay)

    def ours():
        return stats.decay(decay).update(sample, y).correlate(search, REG)

    for _ in range(100):  # so that both have settled, however often each is then called
        ours()
        by_hand.frame(sample[0], search[0])
    return Case(ours, {"scipy.fft": partial(by_hand.frame, sample[0], search[0])})


def _by_shape(build, *shapes):
    return {"x".join(map(str, shape)): partial(build, *shape) for shape in shapes}


# call -> work -> how to build the case. The smallest comes first.
CASES = {
    "solve_mccf": _by_shape(
        solve_mccf,
        *[(1, 31, 48, 48), (1, 256, 16, 16), (10, 512, 14, 14), (30, 64, 32, 32)],
        *[(2000, 31, 16, 8), (8000, 5, 36, 18), (1000, 9, 128, 128)],
    )
    | {
        f"{count}x31x48x48, support {side}x{side}": partial(solve_with_support, count, 31, 48, 48, side=side)
        for count in (1, 100)
        for side in (12, 24)
    },
    "solve_asef": _by_shape(solve_asef, (500, 31, 16, 8), (200, 9, 128, 128)),
    "SpectralStats": {
        "500x31x16x8, singly": partial(spectral_stats, 500, 31, 16, 8),
        "100x9x128x128, singly": partial(spectral_stats, 100, 9, 128, 128),
        "MOSSE frame, 64x64": partial(mosse_frame, 64),
        "MOSSE frame, 128x128": partial(mosse_frame, 128),
    },
}
