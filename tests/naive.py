"""Slow, obvious, spatial-domain oracles in float64. They share no code with the library."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def cells(*shape):
    return itertools.product(*map(range, shape))


def colour_planes(image, white):
    """(C, H, W) without alpha, scaled so that white has the given value."""
    top = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
    return np.atleast_3d(image)[..., :3].transpose(2, 0, 1).astype(np.float64) * (white / top)


def fhog(image, cell_size=8):
    histogram = fhog_histogram(colour_planes(image, 255), cell_size)
    unsigned = histogram[:9] + histogram[9:]
    energy = (unsigned**2).sum(axis=0)
    rows, columns = energy.shape
    out = np.zeros((31, rows - 2, columns - 2))
    for y, x in itertools.product(range(1, rows - 1), range(1, columns - 1)):
        for block, (top, left) in enumerate([(y, x), (y - 1, x), (y, x - 1), (y - 1, x - 1)]):
            factor = 1 / np.sqrt(energy[top : top + 2, left : left + 2].sum() + 1e-4)
            clipped = np.minimum(histogram[:, y, x] * factor, 0.2)
            out[:18, y - 1, x - 1] += clipped / 2
            out[18:27, y - 1, x - 1] += np.minimum(unsigned[:, y, x] * factor, 0.2) / 2
            out[27 + block, y - 1, x - 1] = 0.2357 * clipped.sum()
    return out


def fhog_histogram(planes, cell_size):
    height, width = planes.shape[1:]
    rows, columns = int(height / cell_size + 0.5), int(width / cell_size + 0.5)
    y, x = np.mgrid[1 : rows * cell_size - 1, 1 : columns * cell_size - 1]
    v, u = np.minimum(y, height - 2), np.minimum(x, width - 2)
    dx, dy = planes[:, v, u + 1] - planes[:, v, u - 1], planes[:, v + 1, u] - planes[:, v - 1, u]
    strongest = np.argmax(dx**2 + dy**2, axis=0)
    dx, dy = np.choose(strongest, dx), np.choose(strongest, dy)
    # Straight down and straight up lie half-way between two bins, and go to the smaller angle.
    bins = np.ceil(np.degrees(np.arctan2(dy, dx)) / 20 - 0.5 - 1e-9) % 18
    votes = np.array([np.hypot(dx, dy) * (bins == each) for each in range(18)])
    return bilinear_weights(y[:, 0], rows, cell_size) @ votes @ bilinear_weights(x[0], columns, cell_size).T


def bilinear_weights(pixels, count, cell_size):
    """(cells, pixels): how much of each pixel's vote each cell gets."""
    position = (pixels + 0.5) / cell_size - 0.5
    return np.maximum(1 - np.abs(position - np.arange(count)[:, None]), 0)


def dense_hog(image, orientations=9, cell_size=6, block_size=3, signed=False):
    planes = colour_planes(image, 1)
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), mode="symmetric")
    to_grey = [0.2125, 0.7154, 0.0721] if len(planes) == 3 else [1]
    dx = np.tensordot(to_grey, padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], 1)
    dy = np.tensordot(to_grey, padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], 1)
    magnitude = np.hypot(dx, dy)
    if not magnitude.any():
        return np.zeros((orientations, *magnitude.shape))
    step = (360 if signed else 180) / orientations
    bins = np.floor(np.degrees(np.arctan2(dy, dx)) / step + 0.5 - 1e-9) % orientations
    channels = np.array([window_mean(magnitude * (bins == each), cell_size) for each in range(orientations)])
    energy = window_mean((channels**2).sum(axis=0), block_size * cell_size)
    return channels / (np.sqrt(energy) + 0.1 * magnitude.mean())


def window_mean(plane, size):
    padded = np.pad(plane, (size // 2, (size - 1) // 2), mode="symmetric")
    return sliding_window_view(padded, (size, size)).mean(axis=(2, 3))


def correlate(x, h, mode="valid"):
    """response[u] = sum over k, v of h[k, v] * x[k, u + v]"""
    m, n = h.shape[-2:]
    if mode == "full":
        return correlate(np.pad(x, ((0, 0), (m - 1, m - 1), (n - 1, n - 1))), h)
    height, width = x.shape[1:]
    if mode == "same":
        top, left = (m - 1) // 2, (n - 1) // 2
        return correlate(x, h, "full")[..., top : top + height, left : left + width]
    response = np.zeros((*h.shape[:-3], height, width))
    for dy, dx in cells(m, n):
        response += np.tensordot(h[..., dy, dx].astype(np.float64), np.roll(x, (-dy, -dx), axis=(1, 2)), 1)
    return response if mode == "circular" else response[..., : height - m + 1, : width - n + 1]


def match_template(image, template):
    image, template = (np.atleast_3d(each).astype(np.float64) for each in (image, template))
    m, n, _ = template.shape
    response = np.zeros((len(image) - m + 1, image.shape[1] - n + 1))
    for y, x in cells(*response.shape):
        window, pattern = (each - each[:1, :1] for each in (image[y : y + m, x : x + n], template))
        if window.any() and pattern.any():
            window, pattern = (each - each.mean(axis=(0, 1)) for each in (window, pattern))
            response[y, x] = np.vdot(window, pattern) / np.linalg.norm(window) / np.linalg.norm(pattern)
    return response


def solve(matrix, b, reg):
    """(matrix + reg I)^-1 b, for b of shape (K, m, n) or (R, K, m, n)."""
    columns = b.reshape(-1, len(matrix)).T
    return np.linalg.solve(matrix + reg * np.eye(len(matrix)), columns).T.reshape(b.shape)


def mccf(x, y, reg, weights=None, support=None, penalty=None):
    """Ridge regression from every circular shift of every sample to the target at that shift."""
    count, channels, height, width = x.shape
    y = np.broadcast_to(y, (count, height, width)) if y.ndim == 2 else y
    gram = moment = 0
    for sample, target, weight in zip(x, y, np.ones(count) if weights is None else weights, strict=True):
        shifts = [np.roll(sample, (-dy, -dx), axis=(1, 2)).ravel() for dy, dx in cells(height, width)]
        design = np.array(shifts, dtype=np.float64)
        gram += weight * design.T @ design
        moment += weight * target.reshape(-1, height * width) @ design
    diagonal = np.reshape(reg, (-1, 1, 1)) + (0 if penalty is None else np.square(penalty))
    gram += np.diag(np.broadcast_to(diagonal, x.shape[1:]).ravel())
    free = np.tile(np.ones(height * width, bool) if support is None else support.ravel(), channels)
    h = np.zeros(moment.shape)
    h[:, free] = solve(gram[np.ix_(free, free)], moment[:, free], 0)
    return h.reshape(*y.shape[1:-2], channels, height, width)


def mccf_by_frequency(x, y, reg):
    """For sizes that `mccf` cannot reach: each frequency's ridge regression, in the smaller of its two forms."""
    count, channels, height, width = x.shape
    spectra = np.fft.fft2(x.astype(np.float64))
    targets = np.fft.fft2(np.broadcast_to(y, (count, height, width)).astype(np.float64)).conj()
    h = np.zeros((channels, height, width), complex)
    for v, u in cells(height, width):
        samples = spectra[:, :, v, u].T
        adjoint = samples.conj().T
        if count < channels:
            h[:, v, u] = samples @ np.linalg.solve(adjoint @ samples + reg * np.eye(count), targets[:, v, u])
        else:
            h[:, v, u] = np.linalg.solve(samples @ adjoint + reg * np.eye(channels), samples @ targets[:, v, u])
    return np.fft.ifft2(h).real


def asef(x, y, reg):
    return np.mean([mccf(x[[i]], y if y.ndim == 2 else y[[i]], reg) for i in range(len(x))], axis=0)


def stationary_mean(maps):
    return np.hstack([each.reshape(len(each), -1) for each in maps]).mean(axis=1, dtype=np.float64)


def stationary_covariance(maps, max_shape, normalize="cells"):
    """g[p, q, M-1+dy, N-1+dx] = cov(x[p, u], x[q, u + (dy, dx)])"""
    mean, (m, n) = stationary_mean(maps), max_shape
    sums = np.zeros((len(mean), len(mean), 2 * m - 1, 2 * n - 1))
    pairs = np.zeros(sums.shape[2:])
    for each in maps:
        centred = each - mean[:, None, None]
        height, width = each.shape[1:]
        for dy, dx in itertools.product(range(1 - m, m), range(1 - n, n)):
            ys = np.arange(max(0, -dy), min(height, height - dy))[:, None]
            xs = np.arange(max(0, -dx), min(width, width - dx))
            first, second = centred[:, ys, xs], centred[:, ys + dy, xs + dx]
            sums[:, :, m - 1 + dy, n - 1 + dx] += np.einsum("pyx,qyx->pq", first, second)
            pairs[m - 1 + dy, n - 1 + dx] += first[0].size
    return sums / (pairs[m - 1, n - 1] if normalize == "cells" else np.maximum(pairs, 1))


def block_matrix(block_at_lag, channels, shape):
    """S[(p, u), (q, v)] = block_at_lag(v - u)[p, q]"""
    matrix = np.zeros((channels, *shape, channels, *shape))
    for uy, ux, vy, vx in cells(*shape, *shape):
        matrix[:, uy, ux, :, vy, vx] = block_at_lag(vy - uy, vx - ux)
    return matrix.reshape(channels * shape[0] * shape[1], -1)


def at_lag(g, dy, dx):
    return g[:, :, g.shape[2] // 2 + dy, g.shape[3] // 2 + dx]


def toeplitz_matrix(g, shape):
    return block_matrix(lambda dy, dx: at_lag(g, dy, dx), len(g), shape)


def circulant_matrix(c):
    m, n = c.shape[2:]
    return block_matrix(lambda dy, dx: c[:, :, dy % m, dx % n], len(c), (m, n))


def toeplitz_to_circulant(g, shape):
    m, n = shape
    c = np.zeros((len(g), len(g), m, n))
    for dy, dx in itertools.product(range(1 - m, m), range(1 - n, n)):
        c[:, :, dy % m, dx % n] += (1 - abs(dy) / m) * (1 - abs(dx) / n) * at_lag(g, dy, dx)
    return c
