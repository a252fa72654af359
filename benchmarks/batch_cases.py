"""Online filters and batches of independent problems, set against the baselines."""

from functools import partial

import cv2
import numpy as np

import fastcf

from . import batch_baselines, filter_baselines, inputs
from .timing import Case

REG = 0.01
_SETTLING_FRAMES = 150  # after which it no longer matters how often each side is called


def _patch_and_target(channels, side):
    x = np.resize(fastcf.fhog(inputs.real_image(4 * side + 8, 4 * side + 8), 4), (channels, side, side))
    x = (x - x.mean(axis=(1, 2), keepdims=True)) * fastcf.cosine_window((side, side))
    return x, fastcf.gaussian_response((side, side), (0, 0))


def _frames(online, x, y, peer):
    target = fastcf.Spectra(y)
    online.update(x, target)

    def ours():
        spectra = fastcf.Spectra(x)
        response = online.correlate(spectra)
        online.update(spectra, target)
        return response

    for _ in range(_SETTLING_FRAMES):
        ours()
        peer(x)
    return Case(ours, {"scipy.fft": partial(peer, x)})


def dcf_frame(channels, side):
    x, y = _patch_and_target(channels, side)
    return _frames(fastcf.RunningFilter(REG, 0.025), x, y, batch_baselines.Dcf(x, y, REG, 0.025).frame)


def mosse_frame(side, decay=0.875):
    (sample, search), (y, _) = inputs.samples(2, 1, side, side)
    online, target = fastcf.RunningFilter(REG * (1 - decay), 1 - decay), fastcf.Spectra(y)
    by_hand = partial(filter_baselines.Mosse(y, REG, decay).frame, sample[0], search[0])
    for _ in range(_SETTLING_FRAMES):
        by_hand()
    return Case(lambda: online.update(sample, target).correlate(search), {"scipy.fft": by_hand})


def admm_frame(channels, side, taps, inertia):
    x, y = _patch_and_target(channels, side)
    support = np.pad(np.ones((taps, taps), bool), (0, side - taps))
    penalty = np.hypot(*np.indices((side, side)) - (taps - 1) / 2) * (inertia > 0)
    reg, rho = 10.0, 100.0
    online = fastcf.ConstrainedFilter(support, reg, penalty, inertia, rho=rho)
    by_hand = batch_baselines.Admm(channels, y, taps, reg + penalty[:taps, :taps] ** 2, inertia, rho)
    return _frames(online, x, y, by_hand.frame)


def _window_pairs(count, side):
    first = inputs.noise(count, side, side)
    return first, np.roll(first, (2, -3), (1, 2)) + inputs.noise(count, side, side, seed=1)


def displacements(count, side):
    first, second = _window_pairs(count, side)

    def ours():
        responses = fastcf.correlate(second, first, "circular", paired=True)
        return fastcf.find_peaks(responses, max_peaks=1, circular=True).points

    return Case(ours, {"scipy.fft": batch_baselines.in_chunks(batch_baselines.displacements, first, second)})


def matched_pairs(count, side, template_side):
    first, second = _window_pairs(count, side)
    templates = first[:, :template_side, :template_side].copy()

    def peer():
        return [cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED) for pair in zip(second, templates, strict=True)]

    return Case(partial(fastcf.match_template, second, templates, paired=True), {"OpenCV": peer})


def filters(*shape):
    x, y = inputs.noise(*shape), fastcf.gaussian_response(shape[3:], (0, 0))
    peer = batch_baselines.one_sample_filters if shape[1] == 1 else batch_baselines.filters
    return Case(
        partial(fastcf.solve_mccf, x, y, 1.0), {"NumPy": batch_baselines.in_chunks(partial(peer, y=y, reg=1.0), x)}
    )


def _exemplars(count, m, n):
    g, _ = inputs.toeplitz_problem((m, n))
    maps = inputs.feature_maps(40)
    b = np.array([maps[i % 40][:, i // 1000 :, i // 40 % 25 :][:, :m, :n] for i in range(count)])
    return g, b - b.mean(axis=(0, 2, 3), keepdims=True)


def exemplars(*sizes):
    g, b = _exemplars(*sizes)
    return Case(lambda: fastcf.solve_toeplitz(g, b, REG).x, {"Cholesky": partial(batch_baselines.exemplars, g, b, REG)})


def right_hand_sides(*sizes):
    g, b = _exemplars(*sizes)
    peers = {"one at a time": lambda: [fastcf.solve_toeplitz(g, each, REG).x for each in b]}
    return Case(lambda: fastcf.solve_toeplitz(g, b, REG).x, peers)


# call -> work -> how to build the case. The smallest comes first.
CASES = {
    "RunningFilter": {f"MOSSE frame, {side}x{side}": partial(mosse_frame, side) for side in (64, 128)}
    | {"DCF frame, 31x48x48": partial(dcf_frame, 31, 48)},
    "ConstrainedFilter": {
        "BACF frame, 31x48x48": partial(admm_frame, 31, 48, 12, 0.0),
        "STRCF frame, 31x48x48": partial(admm_frame, 31, 48, 24, 100.0),
    },
    "correlate in pairs": {f"{count}x32x32, with peaks": partial(displacements, count, 32) for count in (100, 4000)},
    "match_template in pairs": {"1000x32x32, templates 16x16": partial(matched_pairs, 1000, 32, 16)},
    "solve_mccf of a batch": {
        "x".join(map(str, shape)): partial(filters, *shape)
        for shape in ((1000, 1, 1, 32, 32), (1000, 1, 31, 16, 16), (200, 10, 4, 16, 16))
    },
    "solve_toeplitz of a block": {
        "1000 of 8x8x31": partial(exemplars, 1000, 8, 8),
        "50 of 33x12x31": partial(right_hand_sides, 50, 33, 12),
    },
}
