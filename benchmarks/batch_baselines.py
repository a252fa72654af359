"""Online filters and batches of small problems, as an expert would write them with NumPy and SciPy."""

import numpy as np
from scipy import fft, linalg


def in_chunks(function, *arrays):
    """The call, on a few problems at a time so that they stay in cache."""
    step = max((1 << 17) // arrays[0][0].size, 1)
    first = function(*(each[:1] for each in arrays))

    def call():
        out = np.empty((len(arrays[0]), *first.shape[1:]), first.dtype)
        for start in range(0, len(out), step):
            out[start : start + step] = function(*(each[start : start + step] for each in arrays))
        return out

    return call


def _power(spectra, axis):
    """Summed over an axis, without a temporary array."""
    parts = np.moveaxis(spectra.view(spectra.real.dtype), axis, 0)
    squares = np.einsum("k...,k...->...", parts, parts)
    return squares[..., ::2] + squares[..., 1::2]


class Dcf:
    """The target never changes, so it is transformed once."""

    def __init__(self, x, y, reg, rate):
        self.target, self.reg, self.rate = fft.rfft2(y), reg, rate
        spectra = fft.rfft2(x)
        self.cross, self.power = self.target * spectra.conj(), _power(spectra, 0)

    def frame(self, x):
        spectra = fft.rfft2(x)
        response = fft.irfft2((spectra * self.cross).sum(axis=0) / (self.power + self.reg), x.shape[1:])
        self.power += self.rate * (_power(spectra, 0) - self.power)
        np.conjugate(spectra, out=spectra)
        spectra *= self.rate * self.target
        self.cross *= 1 - self.rate
        self.cross += spectra
        return response


class Admm:
    """fastcf's ADMM, for a support at the top left. Transforms skip the rows outside it."""

    def __init__(self, channels, y, side, diagonal, inertia, rho):
        self.shape, self.side, self.rho = y.shape, side, rho
        self.target = fft.rfft2(y).conj()
        self.gain, self.hold = (np.float32(weight / (rho + inertia + diagonal)) for weight in (rho, inertia))
        self.taps = np.zeros((channels, side, side), y.dtype)
        self.spectra = np.zeros((channels, *self.target.shape), self.target.dtype)

    def frame(self, x, steps=2):
        (height, width), side = self.shape, self.side
        sample = fft.rfft2(x)
        conjugates = sample.conj()
        inverse = 1 / (self.rho + _power(sample, 0))
        held, v = self.hold * self.taps, None
        response = explained = (conjugates * self.spectra).sum(axis=0)
        for _ in range(steps):
            if v is not None:
                explained = (conjugates * (self.spectra + self.spectra - v)).sum(axis=0)
            v = sample * ((self.target - explained) * inverse)
            v += self.spectra
            self.taps = self.gain * fft.irfft(fft.ifft(v, axis=1)[:, :side], width)[..., :side] + held
            self.spectra = fft.fft(fft.rfft(self.taps, width), height, axis=1, overwrite_x=True)
        return fft.irfft2(response.conj(), self.shape)


def displacements(first, second):
    """The (x, y) of each circular correlation's peak, by a parabola."""
    count, height, width = first.shape
    spectra = fft.rfft2(first)
    np.conjugate(spectra, out=spectra)
    spectra *= fft.rfft2(second)
    responses = fft.irfft2(spectra, (height, width), overwrite_x=True)
    y, x = np.divmod(responses.reshape(count, -1).argmax(axis=1), width)

    def at(down, across):
        return responses[np.arange(count), (y + down) % height, (x + across) % width]

    def vertex(before, after):
        return 0.5 * (after - before) / (2 * at(0, 0) - before - after)

    return np.column_stack([x + vertex(at(0, -1), at(0, 1)), y + vertex(at(-1, 0), at(1, 0))])


def one_sample_filters(x, y, reg):
    spectra = fft.rfft2(x[:, 0])
    spectra *= (fft.rfft2(y).conj() / (_power(spectra, 1) + reg))[:, None]
    return fft.irfft2(spectra, x.shape[3:], overwrite_x=True)


def filters(x, y, reg):
    """One K x K system for each problem and frequency."""
    spectra = fft.rfft2(x).transpose(0, 3, 4, 2, 1).copy()
    a = spectra @ spectra.conj().swapaxes(-1, -2) + reg * np.eye(x.shape[2], dtype=x.dtype)
    b = (spectra.sum(axis=-1) * fft.rfft2(y).conj()[..., None])[..., None]
    return fft.irfft2(np.linalg.solve(a, b)[..., 0].transpose(0, 3, 1, 2), x.shape[3:])


def exemplars(g, b, reg):
    size = b[0].size
    windows = np.lib.stride_tricks.sliding_window_view(g, b.shape[2:], axis=(2, 3))[:, :, ::-1, ::-1]
    matrix = windows.transpose(0, 2, 3, 1, 4, 5).copy().reshape(size, size)
    matrix.flat[:: size + 1] += reg

    factors = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factors, b.reshape(-1, size).T, check_finite=False).T.reshape(b.shape)
