"""Applying filters, set against SciPy, matrix products and OpenCV."""

from functools import partial

import cv2
import numpy as np
from scipy import fft, signal

import fastcf

from . import baselines, inputs
from .timing import Case


def _problem(shape, filters, size, dtype=np.float32):
    x = inputs.noise(*shape, dtype=dtype)
    bank = inputs.noise(filters, shape[0], *size, dtype=dtype, seed=1)
    peers = {"scipy.fft": partial(baselines.correlate_by_fft, x, bank)}
    if 1 in shape[1:] and filters == 1:
        signals, taps = x.reshape(len(x), -1), bank.reshape(len(x), -1)
        peers["oaconvolve"] = lambda: signal.oaconvolve(signals, taps[:, ::-1], "valid", axes=1).sum(axis=0)
        peers["np.correlate"] = lambda: sum(map(np.correlate, signals, taps))
    if bank.size * x[0].size < 3e9:  # past this, matmul is far behind and needs gigabytes
        peers["matmul"] = partial(baselines.correlate_by_matmul, x, bank)
    return x, bank, peers


def correlate(*sizes):
    x, bank, peers = _problem(*sizes)
    return Case(partial(fastcf.correlate, x, bank), peers)


def filter_bank(*sizes):
    """The peer keeps its filters' transforms too."""
    x, bank, peers = _problem(*sizes)
    size = tuple(fft.next_fast_len(side, True) for side in x.shape[1:])
    kept = baselines.by_frequency(fft.rfft2(bank, size).conj()).swapaxes(1, 2).copy()
    rows, columns = np.subtract(x.shape[1:], bank.shape[2:]) + 1

    def by_kept_transforms():
        products = kept @ baselines.by_frequency(fft.rfft2(x[None], size))
        return fft.irfft2(products.T.reshape(len(bank), size[0], -1), size)[:, :rows, :columns]

    return Case(partial(fastcf.FilterBank(bank).correlate, x), peers | {"scipy.fft, kept": by_kept_transforms})


def _grey_image_and_template(width, height, side):
    image = inputs.real_image(width, height)[..., 1].copy()
    return image, image[100 : 100 + side, 200 : 200 + side].copy()


def correlate_one_channel(*sizes):
    image, template = (each.astype(np.float32) for each in _grey_image_and_template(*sizes))
    peer = partial(cv2.matchTemplate, image, template, cv2.TM_CCORR)
    return Case(partial(fastcf.correlate, image, template), {"OpenCV": peer})


def match_template(*sizes):
    image, template = _grey_image_and_template(*sizes)
    peer = partial(cv2.matchTemplate, image, template, cv2.TM_CCOEFF_NORMED)
    return Case(partial(fastcf.match_template, image, template), {"OpenCV": peer}, tolerance=1e-2)


def _by_template(build):
    return {
        f"{width}x{height}, template {side}x{side}": partial(build, width, height, side)
        for width, height in ((512, 512), (1920, 1080))
        for side in (16, 32, 48, 100)
    }


def _by_bank(build):
    return {f"31x60x80, {count} of 16x8": partial(build, (31, 60, 80), count, (16, 8)) for count in (1, 20)}


# call -> work -> how to build the case. The smallest comes first.
CASES = {
    "correlate": _by_bank(correlate) | _by_template(correlate_one_channel),
    "FilterBank.correlate": _by_bank(filter_bank),
    "match_template": _by_template(match_template),
}
