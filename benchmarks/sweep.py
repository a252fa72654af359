"""Look for cliffs: many sizes, types and layouts, each against its baseline."""

import sys
from functools import partial

import numpy as np

from . import batch_cases, correlation_cases, filter_cases, kernel_cases as cases
from .timing import race

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 32, 33, 47, 48, 63, 64)
IMAGES = {
    "grey": lambda image: image[..., 1].copy(),
    "colour": np.asarray,
    "float32": lambda image: image.astype(np.float32) / 255,
    "float64": lambda image: image / 255,
    "reversed colours": lambda image: image[..., ::-1],
    "RGB of RGBA": lambda image: np.dstack([image, image[..., 0]])[..., :3],
    "every other pixel": lambda image: image.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "Fortran order": np.asfortranarray,
}


def _feature_sweep(build):
    sizes = {f"{w}x{h}": partial(build, w, h) for w, h in ((31, 23), (127, 61), (641, 479), (1009, 757))}
    cells = {f"cell {cell}": partial(build, 641, 479, cell) for cell in range(4, 9)}
    return sizes | cells | {name: partial(build, 641, 479, convert=convert) for name, convert in IMAGES.items()}


def _with_channels(count):
    return lambda channels: np.resize(channels, (count, *channels.shape[1:])).copy()


SWEEPS = {
    "fhog": _feature_sweep(cases.fhog),
    "dense_hog": _feature_sweep(cases.dense_hog),
    "solve_hermitian": {
        f"{count}x{k} {dtype}": partial(cases.solve_hermitian, count, k, dtype)
        for count, dtype in ((1009, "complex64"), (1009, "complex128"), (101, "complex64"))
        for k in CHANNELS
    },
    "solve_mccf": {f"K={k}": partial(filter_cases.solve_mccf, 200, k, 32, 20) for k in CHANNELS}
    | {
        f"{h}x{w}": partial(filter_cases.solve_mccf, 200, 9, h, w)
        for h, w in ((7, 5), (37, 17), (61, 31), (127, 131), (96, 72))
    }
    | {f"N={n}": partial(filter_cases.solve_mccf, n, 9, 64, 48) for n in (1, 3, 17)}
    | {
        f"float64 {h}x{w}": partial(filter_cases.solve_mccf, 200, 9, h, w, dtype=np.float64)
        for h, w in ((36, 18), (128, 128))
    },
    "solve_mccf, few samples": {
        f"{n}x{k}x{h}x{w}": partial(filter_cases.solve_mccf, n, k, h, w)
        for n, k in ((1, 1), (1, 3), (1, 31), (1, 512), (2, 9), (3, 512), (16, 17), (40, 512))
        for h, w in ((7, 7), (28, 28), (50, 38))
    },
    "solve_mccf, thin planes": {
        f"{n}x{k}x{h}x{w}": partial(filter_cases.solve_mccf, n, k, h, w)
        for n, k in ((1, 8), (50, 1), (50, 8))
        for long, short in ((4096, 1), (1000, 1), (500, 3), (300, 6))
        for h, w in ((long, short), (short, long))
    },
    "SpectralStats, singly": {
        f"{k}x{h}x{w}": partial(filter_cases.spectral_stats, 300, k, h, w)
        for k, h, w in ((1, 16, 8), (5, 36, 18), (31, 16, 8), (1, 64, 64), (9, 128, 128))
    },
    "solve_mccf, support": {
        f"{n}x{k}x{h}x{w}, {side}": partial(filter_cases.solve_with_support, n, k, h, w, side=side)
        for n, k, h, w, side in ((1, 13, 40, 56, 10), (1, 42, 50, 50, 20), (1, 3, 96, 72, 30), (30, 9, 36, 44, 15))
    },
    "solve_mccf of a batch": {
        "x".join(map(str, shape)): partial(batch_cases.filters, *shape)
        for shape in ((777, 1, 1, 24, 40), (3001, 1, 3, 15, 15), (61, 1, 9, 60, 44), (333, 5, 2, 20, 12))
    },
    "SpectralStats, MOSSE": {f"{n}x{n}": partial(filter_cases.mosse_frame, n) for n in (32, 50, 80, 100, 200)},
    "RunningFilter": {f"1x{n}x{n}": partial(batch_cases.mosse_frame, n) for n in (32, 50, 80, 100, 200)}
    | {f"{k}x{n}x{n}": partial(batch_cases.dcf_frame, k, n) for k, n in ((9, 37), (18, 64), (42, 50), (256, 14))},
    "ConstrainedFilter": {
        f"{k}x{n}x{n}, {taps}": partial(batch_cases.admm_frame, k, n, taps, 100.0)
        for k, n, taps in ((1, 64, 20), (9, 37, 11), (18, 64, 16), (42, 50, 10), (256, 14, 6))
    },
    "correlate in pairs": {
        f"{count}x{n}x{n}": partial(batch_cases.displacements, count, n)
        for count, n in ((5000, 16), (2000, 24), (1500, 33), (700, 48), (500, 64), (60, 128))
    },
    "match_template": {
        f"{w}x{h}, {side}": partial(correlation_cases.match_template, w, h, side)
        for w, h in ((400, 300), (801, 601), (1280, 720))
        for side in (11, 25, 40, 75)
    },
    "StationaryStats": {
        f"K={k}": partial(cases.stationary_stats, 40, (16, 8), _with_channels(k)) for k in CHANNELS[::2]
    }
    | {f"lags {shape}": partial(cases.stationary_stats, 40, shape) for shape in ((1, 1), (7, 5), (29, 31))}
    | {"one image": partial(cases.stationary_stats, 1, (16, 8))}
    | {"float64": partial(cases.stationary_stats, 40, (16, 8), np.float64)}
    | {"large maps": partial(cases.stationary_stats, 6, (16, 8), lambda x: np.tile(x, (1, 4, 5)))},
    "solve_toeplitz": {f"K={k}": partial(cases.solve_toeplitz, (16, 8), channels=k) for k in CHANNELS[:13]}
    | {f"{shape}": partial(cases.solve_toeplitz, shape) for shape in ((3, 2), (7, 5), (17, 13), (23, 29), (31, 31))}
    | {"float64": partial(cases.solve_toeplitz, (33, 12), np.float64)},
    "correlate": {f"K={k}": partial(correlation_cases.correlate, (k, 61, 79), 1, (13, 7)) for k in CHANNELS}
    | {
        f"{shape}, {count} of {size}": partial(correlation_cases.correlate, shape, count, size)
        for shape, size in (
            ((31, 17, 11), (16, 8)),
            ((31, 61, 79), (1, 1)),
            ((31, 61, 79), (3, 3)),
            ((31, 135, 241), (33, 12)),
            ((9, 127, 131), (61, 59)),
            ((1, 479, 641), (31, 31)),
            ((3, 257, 257), (200, 200)),
        )
        for count in (1, 20)
    }
    | {f"float64, {n}": partial(correlation_cases.correlate, (31, 60, 80), n, (16, 8), np.float64) for n in (1, 20)},
    "correlate, thin planes": {
        f"{shape}, {size}": partial(correlation_cases.correlate, shape, 1, size)
        for k, length, taps in ((1, 100_000, 15), (1, 100_000, 2000), (8, 4096, 64), (512, 300, 9))
        for shape, size in (((k, 1, length), (1, taps)), ((k, length, 1), (taps, 1)))
    },
}

if __name__ == "__main__":
    for call in sys.argv[1:] or SWEEPS:
        ratios = {}
        for work, build in SWEEPS[call].items():
            ours, _, peer = race(build(), budget=0.15)
            ratios[work] = peer / ours
        lowest = ", ".join(f"{work}: {ratios[work]:.1f}x" for work in sorted(ratios, key=ratios.get)[:6])
        print(
            f"{call}: {len(ratios)} cases, median {np.median(list(ratios.values())):.1f}x; lowest {lowest}", flush=True
        )
