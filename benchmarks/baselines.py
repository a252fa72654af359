"""What an expert would write with NumPy, SciPy and OpenCV. Each gives the answer that fastcf gives."""

from collections import defaultdict

import cv2
import numpy as np
from scipy import fft, linalg

import fastcf

BATCH = 64
_LUMINANCE = np.float32([[0.2125, 0.7154, 0.0721]])


def opencv_hog(image, cell_size=8):
    """OpenCV's HOG with the whole image as its window. Its channels differ from FHOG's; the work is alike."""
    window = tuple(size // cell_size * cell_size for size in image.shape[1::-1])
    cell = (cell_size, cell_size)
    descriptor = cv2.HOGDescriptor(window, (2 * cell_size, 2 * cell_size), cell, cell, 9)
    return descriptor.compute(image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=255))


def box_mean(plane, size, out=None):
    return cv2.boxFilter(plane, -1, (size, size), out, borderType=cv2.BORDER_REFLECT)


def dense_hog(image, orientations=9, cell_size=6, block_size=3, signed=False):
    grey = image.astype(np.float32, copy=False)
    if grey.ndim == 3:
        grey = cv2.transform(grey, _LUMINANCE)
    dx = cv2.Sobel(grey, -1, 1, 0, ksize=1, borderType=cv2.BORDER_REFLECT)
    dy = cv2.Sobel(grey, -1, 0, 1, ksize=1, borderType=cv2.BORDER_REFLECT)
    magnitude = cv2.magnitude(dx, dy)
    steps = np.arctan2(dy, dx) * np.float32(orientations / np.pi / (1 + signed))
    wrap = (np.arange(256) % orientations).astype(np.uint8)
    nearest = cv2.LUT((steps + np.float32(orientations + 0.49999)).astype(np.uint8), wrap)
    channels = np.empty((orientations, *grey.shape), np.float32)
    for o in range(orientations):
        box_mean(magnitude * (nearest == o), cell_size, channels[o])
    energy = box_mean(np.einsum("kij,kij->ij", channels, channels), block_size * cell_size)
    channels *= 1 / (np.sqrt(np.maximum(energy, 0)) + np.float32(0.1) * magnitude.mean())
    return channels


def solve_hermitian(a, b):
    return np.linalg.solve(a, b[..., None])[..., 0]


def by_frequency(spectra):
    """(N, K, H, W) to contiguous (D, K, N)."""
    return np.ascontiguousarray(spectra.reshape(*spectra.shape[:2], -1).T)


def stationary_covariance(maps, max_shape, step=32):
    """Maps are padded to multiples of `step`, and only one triangle of the sums is transformed back."""
    channels, dtype = len(maps[0]), maps[0].dtype
    cells = sum(x[0].size for x in maps)
    mean = (sum(x.sum(axis=(1, 2), dtype=np.float64) for x in maps) / cells).astype(dtype)
    groups = defaultdict(list)
    for x in maps:
        groups[
            tuple(-(-(size + lag - 1) // step) * step for size, lag in zip(x.shape[1:], max_shape, strict=True))
        ].append(x)
    dy, dx = (np.arange(1 - size, size) for size in max_shape)
    i, j = np.tril_indices(channels)
    lags = 0
    for shape, group in groups.items():
        sums = 0
        for first in range(0, len(group), BATCH):
            batch = group[first : first + BATCH]
            padded = np.zeros((len(batch), channels, max(x.shape[1] for x in batch), shape[1]), dtype)
            for slot, x in zip(padded, batch, strict=True):
                np.subtract(x, mean[:, None, None], out=slot[:, : x.shape[1], : x.shape[2]])
            spectra = by_frequency(fft.fft(fft.rfft(padded), shape[0], axis=2, overwrite_x=True))
            sums += spectra @ spectra.conj().swapaxes(1, 2)
        lags += fft.irfft2(sums[:, i, j].T.reshape(len(i), shape[0], -1), shape)[:, dy[:, None], dx]
    g = np.empty((channels, channels, len(dy), len(dx)), dtype)
    g[j, i] = lags / cells
    g[i, j] = g[j, i, ::-1, ::-1]
    return g


def _matrices(planes):
    """The K x K matrix at each frequency, from planes indexed as a circulant covariance is."""
    return np.ascontiguousarray(fft.rfft2(planes).reshape(*planes.shape[:2], -1).T)


def _apply(matrices, v, shape):
    spectra = fft.rfft2(v, shape)
    product = matrices @ np.ascontiguousarray(spectra.reshape(len(v), -1).T)[..., None]
    return fft.irfft2(product.T.reshape(spectra.shape), shape)[:, : v.shape[1], : v.shape[2]]


def toeplitz_to_circulant(g):
    m, n = g.shape[2] // 2 + 1, g.shape[3] // 2 + 1
    c = g * np.outer(np.bartlett(2 * m + 1)[1:-1], np.bartlett(2 * n + 1)[1:-1]).astype(g.dtype)
    c[:, :, m:] += c[:, :, : m - 1]
    c[:, :, m - 1 :, n:] += c[:, :, m - 1 :, : n - 1]
    return c[:, :, m - 1 :, n - 1 :]


def solve_circulant(c, b, reg):
    spectra = fft.rfft2(b)
    x = solve_hermitian(_matrices(c) + reg * np.eye(len(b), dtype=b.dtype), spectra.reshape(len(b), -1).T)
    return fft.irfft2(x.T.reshape(spectra.shape), b.shape[1:])


def toeplitz_operator(g, reg):
    channels, m, n = len(g), g.shape[2] // 2 + 1, g.shape[3] // 2 + 1
    size = (fft.next_fast_len(2 * m - 1, True), fft.next_fast_len(2 * n - 1, True))
    embedded = np.zeros((channels, channels, *size), g.dtype)
    for rows, lag_rows in ((slice(m), slice(m - 1, None)), (slice(size[0] - m + 1, None), slice(m - 1))):
        embedded[:, :, rows, :n] = g[:, :, lag_rows, n - 1 :]
        embedded[:, :, rows, size[1] - n + 1 :] = g[:, :, lag_rows, : n - 1]
    matrices = _matrices(embedded)
    return lambda v: _apply(matrices, v, size) + reg * v


def solve_toeplitz(g, b, reg, rtol):
    (channels, m, n), multiply = b.shape, toeplitz_operator(g, reg)
    inverses = np.linalg.inv(_matrices(toeplitz_to_circulant(g)) + reg * np.eye(channels, dtype=g.dtype))
    x = np.zeros_like(b)
    r = b.copy()
    p = 0
    rho = 1
    goal = rtol * np.linalg.norm(b)
    while np.linalg.norm(r) > goal:
        z = _apply(inverses, r, (m, n))
        previous_rho = rho
        rho = np.vdot(r, z)
        p = z + rho / previous_rho * p
        q = multiply(p)
        alpha = rho / np.vdot(p, q)
        x += alpha * p
        r -= alpha * q
    return x


def dense_cholesky(g, b, reg):
    windows = np.lib.stride_tricks.sliding_window_view(g, b.shape[1:], axis=(2, 3))[:, :, ::-1, ::-1]
    matrix = windows.transpose(0, 2, 3, 1, 4, 5).copy().reshape(b.size, b.size)
    matrix.flat[:: b.size + 1] += reg
    factors = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factors, b.ravel(), check_finite=False).reshape(b.shape)


def correlate_by_fft(x, bank):
    (height, width), (m, n) = x.shape[1:], bank.shape[2:]
    size = (fft.next_fast_len(height, True), fft.next_fast_len(width, True))
    spectrum, total = fft.rfft2(x, size).conj(), []
    for h in bank:
        product = fft.fft(fft.rfft(h, size[1]), size[0], axis=1)
        product *= spectrum
        total.append(product.sum(axis=0))
    return fft.irfft2(np.conj(total), size)[:, : height - m + 1, : width - n + 1]


def correlate_by_matmul(x, bank):
    (channels, height, width), (m, n) = x.shape, bank.shape[2:]
    out = np.empty((len(bank), height - m + 1, width - n + 1), x.dtype)
    # One product covers the channels and the filter's rows; only its columns are left to add.
    stacked = np.lib.stride_tricks.sliding_window_view(x, height - m + 1, axis=1).transpose(0, 1, 3, 2)
    if len(bank) * n > channels:
        weights = bank.transpose(0, 3, 1, 2).reshape(len(bank) * n, -1)
        parts = (weights @ stacked.reshape(channels * m, -1)).reshape(len(bank), n, -1, width)
        np.copyto(out, parts[:, 0, :, : out.shape[2]])
        for dx in range(1, n):
            out += parts[:, dx, :, dx : dx + out.shape[2]]
        return out
    for response, h in zip(out, bank, strict=True):  # for few filters, stacking the rows costs too much
        parts = (h.reshape(channels, -1).T @ x.reshape(channels, -1)).reshape(m, n, height, width)
        a, b, c, d = parts.strides
        shifted = np.lib.stride_tricks.as_strided(parts, (m, n, len(response), width), (a + c, b, c, d))
        columns = shifted.sum(axis=0)
        a, b, c = columns.strides
        np.lib.stride_tricks.as_strided(columns, (n, *response.shape), (a + c, b, c)).sum(axis=0, out=response)
    return out


def psr(responses, exclude=5):
    ratios = []
    for response in responses:
        y, x = divmod(response.argmax(), response.shape[1])
        mask = np.ones(response.shape, np.uint8)
        mask[max(y - exclude, 0) : y + exclude + 1, max(x - exclude, 0) : x + exclude + 1] = 0
        mean, spread = cv2.meanStdDev(response, mask=mask)
        ratios.append((response[y, x] - mean.item()) / spread.item())
    return np.array(ratios)


def landmark_predictor(model):
    """`predict` of a localiser with `refine=False`, with its filters' spectra prepared once."""
    size, spectra = model.filters_.shape[-1], fft.rfft2(model.filters_).conj()
    window, each = fastcf.cosine_window((size, size), taper=0.5), np.arange(len(spectra))

    def predict(image, box):
        steps = model.span_ * (box[2:] - box[:2]) / size
        origin = (box[:2] + box[2:] - size * steps + steps - 1) / 2
        left, top = np.maximum(origin.astype(int) - 1, 0)
        right, bottom = (origin + size * steps).astype(int) + 2
        grey = cv2.transform(image[top:bottom, left:right].astype(np.float32), _LUMINANCE)
        matrix, flags = np.c_[np.diag(steps), origin - (left, top)], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(grey, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        gradients = np.sqrt(np.maximum(dense_hog(crop, 12, 3, 8, signed=True), 0))
        gradients -= gradients.mean(axis=(1, 2), keepdims=True)
        channels = np.concatenate([gradients, [(crop - crop.mean()) * (0.3 / crop.std())]]) * window
        responses = fft.irfft2((spectra * fft.rfft2(channels)).sum(axis=1), (size, size))
        y, x = np.divmod(responses.reshape(len(responses), -1).argmax(axis=1), size)
        at = responses[each, y, x]
        before = np.array([responses[each, y, x - 1], responses[each, y - 1, x]])
        after = np.array([responses[each, y, (x + 1) % size], responses[each, (y + 1) % size, x]])
        peaks = [x, y] + 0.5 * (after - before) / (2 * at - before - after)
        return peaks.T * steps + origin, psr(responses, size // 24)

    return predict
