"""Correlation filters as an expert would learn them with NumPy and SciPy."""

import numpy as np
from scipy import fft

from .baselines import BATCH, by_frequency


def _adjoint(matrices):
    return matrices.conj().swapaxes(1, 2)


def _to_planes(spectra, shape):
    """(D, K, 1) to (K, H, W)."""
    return fft.irfft2(spectra.T.reshape(spectra.shape[1], shape[0], -1), shape)


def _sums(x, y, batch=BATCH):
    a = b = 0
    for first in range(0, len(x), batch):
        spectra = by_frequency(fft.rfft2(x[first : first + batch]))
        a += spectra @ _adjoint(spectra)
        b += spectra @ _adjoint(by_frequency(fft.rfft2(y[first : first + batch, None])))
    return a, b


def solve_primal(x, y, reg, batch=BATCH):
    """One K x K system a frequency. The real transform runs along the longer side of thin planes."""
    if x.shape[3] < 4 and x.shape[2] > x.shape[3]:
        return solve_primal(x.swapaxes(2, 3), y.swapaxes(1, 2), reg, batch).swapaxes(1, 2)
    a, b = _sums(x, y, batch)
    a += reg * np.eye(x.shape[1], dtype=x.dtype)
    return _to_planes(b / a if x.shape[1] == 1 else np.linalg.solve(a, b), x.shape[2:])


def solve_dual(x, y, reg):
    """One N x N system a frequency, which for one sample is a division."""
    if x.shape[3] < 4 and x.shape[2] > x.shape[3]:
        return solve_dual(x.swapaxes(2, 3), y.swapaxes(1, 2), reg).swapaxes(1, 2)
    if len(x) == 1:
        spectra = fft.rfft2(x[0])
        spectra *= fft.rfft2(y[0]).conj() / ((spectra.real**2 + spectra.imag**2).sum(axis=0) + reg)
        return fft.irfft2(spectra, x.shape[2:], overwrite_x=True)
    spectra = by_frequency(fft.rfft2(x))
    gram = _adjoint(spectra) @ spectra + reg * np.eye(len(x), dtype=x.dtype)
    return _to_planes(spectra @ np.linalg.solve(gram, _adjoint(by_frequency(fft.rfft2(y[:, None])))), x.shape[2:])


def solve_asef(x, y, reg):
    total = 0
    for first in range(0, len(x), BATCH):
        spectra = fft.rfft2(x[first : first + BATCH])
        energy = (spectra.real**2 + spectra.imag**2).sum(axis=1) + reg
        spectra *= (fft.rfft2(y[first : first + BATCH]).conj() / energy)[:, None]
        total += spectra.sum(axis=0)
    return fft.irfft2(total / len(x), x.shape[2:])


def solve_with_support(x, y, reg, side, rtol):
    """fastcf's PCG and its preconditioner, for a support of `side` cells at the top left."""
    shape = x.shape[2:]

    def at_each_frequency(operate, h):
        spectra = operate(fft.fft(fft.rfft(h, shape[1]), shape[0], axis=1, overwrite_x=True))
        return fft.irfft(fft.ifft(spectra, axis=1, overwrite_x=True)[:, :side], shape[1])[..., :side]

    b, data_term, inverse = _rank_one_system(x[0], y[0], reg) if len(x) == 1 else _full_system(x, y, reg)
    h = np.zeros((x.shape[1], side, side), x.dtype)
    r = b[:, :side, :side].copy()
    p = np.zeros_like(h)
    rho = 1
    goal = rtol * np.linalg.norm(r)
    while np.linalg.norm(r) > goal:
        z = at_each_frequency(inverse, r)
        previous_rho = rho
        rho = np.vdot(r, z)
        p = z + rho / previous_rho * p
        q = at_each_frequency(data_term, p) + reg * p
        alpha = rho / np.vdot(p, q)
        h += alpha * p
        r -= alpha * q
    return np.pad(h, ((0, 0), (0, shape[0] - side), (0, shape[1] - side)))


def _rank_one_system(x, y, reg):
    spectra = fft.rfft2(x)
    conjugates = spectra.conj()
    powers = np.sort(np.abs(spectra.reshape(len(x), -1)[:, ::19]) ** 2)
    weights = 1 / (reg + 0.1 * powers[:, powers.shape[1] // 2, None, None])
    weighted = spectra * weights
    gains = 1 / (1 + (weighted * conjugates).real.sum(axis=0))

    def inverse(r):
        r *= weights
        r -= weighted * ((conjugates * r).sum(axis=0) * gains)
        return r

    b = fft.irfft2(spectra * fft.rfft2(y).conj(), y.shape)
    return b, lambda h: spectra * (conjugates * h).sum(axis=0), inverse


def _full_system(x, y, reg):
    a, b = _sums(x, y)
    inverses = np.linalg.inv(a + reg * np.eye(x.shape[1], dtype=x.dtype))

    def product_with(matrices):
        return lambda h: (matrices @ by_frequency(h[None])).T.reshape(h.shape)

    return _to_planes(b, x.shape[2:]), product_with(a), product_with(inverses)


class Mosse:
    """The online filter by hand. The target never changes, so it is transformed once."""

    def __init__(self, y, reg, decay):
        self.target = fft.rfft2(y)
        self.energy = np.zeros(self.target.shape, y.dtype)
        self.cross = np.zeros_like(self.target)
        self.reg = reg
        self.decay = decay

    def frame(self, sample, search):
        spectrum = fft.rfft2(sample)
        self.energy *= self.decay
        self.energy += spectrum.real**2 + spectrum.imag**2
        self.cross *= self.decay
        self.cross += self.target * spectrum.conj()
        return fft.irfft2(fft.rfft2(search) * self.cross / (self.energy + self.reg), search.shape, overwrite_x=True)
