"""Correlation filters as an expert would learn them with PyTorch on a CPU. It is an optional peer."""

from functools import partial

from .baselines import BATCH

try:
    import torch
    from torch import fft
except ImportError:
    torch = None


def peer(function, *arguments):
    """The entry for a `Case`, or none without PyTorch."""
    return {"PyTorch": partial(torch.inference_mode()(function), *arguments)} if torch else {}


def _by_frequency(spectra):
    """(N, K, H, W) to (D, K, N)."""
    return spectra.flatten(2).permute(2, 1, 0).contiguous()


def _to_planes(spectra, shape):
    """(D, K, 1) to (K, H, W)."""
    return fft.irfft2(spectra[..., 0].T.unflatten(1, (shape[0], -1)), shape)


def _solve(a, reg, b):
    a.diagonal(dim1=1, dim2=2).add_(reg)
    return b / a if a.shape[1] == 1 else torch.linalg.solve(a, b)


def _sums(x, y):
    a = b = 0
    for some_x, some_y in zip(x.split(BATCH), y.split(BATCH), strict=True):
        spectra = _by_frequency(fft.rfft2(some_x))
        a += spectra @ spectra.mH
        b += spectra @ _by_frequency(fft.rfft2(some_y[:, None])).mH
    return a, b


def solve_mccf(x, y, reg):
    """By the smaller of the K x K and the N x N systems."""
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    if len(x) >= x.shape[1]:
        a, b = _sums(x, y)
        return _to_planes(_solve(a, reg, b), x.shape[2:]).numpy()
    if len(x) == 1:
        spectra = fft.rfft2(x[0])
        spectra *= fft.rfft2(y[0]).conj() / (torch.view_as_real(spectra).square().sum(0).sum(-1) + reg)
        return fft.irfft2(spectra, x.shape[2:]).numpy()
    spectra = _by_frequency(fft.rfft2(x))
    coefficients = _solve(spectra.mH @ spectra, reg, _by_frequency(fft.rfft2(y[:, None])).mH)
    return _to_planes(spectra @ coefficients, x.shape[2:]).numpy()


def solve_with_support(x, y, reg, side, rtol):
    """The PCG of `filter_baselines.solve_with_support`."""
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    shape = x.shape[2:]

    def at_each_frequency(operate, h):
        return fft.irfft2(operate(fft.rfft2(h, shape)), shape)[:, :side, :side]

    b, data_term, inverse = _rank_one_system(x[0], y[0], reg) if len(x) == 1 else _full_system(x, y, reg)
    r = b[:, :side, :side].clone()
    h, p, rho = torch.zeros_like(r), torch.zeros_like(r), 1
    goal = rtol * r.norm()
    while r.norm() > goal:
        z = at_each_frequency(inverse, r)
        previous_rho, rho = rho, float((r * z).sum())
        p = z.add(p, alpha=rho / previous_rho)
        q = at_each_frequency(data_term, p).add(p, alpha=reg)
        alpha = rho / float((p * q).sum())
        h.add_(p, alpha=alpha)
        r.sub_(q, alpha=alpha)
    return torch.nn.functional.pad(h, (0, shape[1] - side, 0, shape[0] - side)).numpy()


def _rank_one_system(x, y, reg):
    spectra = fft.rfft2(x)
    conjugates = spectra.conj().resolve_conj()
    weights = 1 / (reg + 0.1 * spectra.flatten(1)[:, ::19].abs().square().median(1).values[:, None, None])
    weighted = spectra * weights
    gains = 1 / (1 + (weighted * conjugates).real.sum(0))

    def inverse(r):
        r *= weights
        return r.addcmul_(weighted, (conjugates * r).sum(0) * gains, value=-1)

    return fft.irfft2(spectra * fft.rfft2(y).conj(), y.shape), lambda h: spectra * (conjugates * h).sum(0), inverse


def _full_system(x, y, reg):
    a, b = _sums(x, y)
    inverses = torch.linalg.inv(a + reg * torch.eye(x.shape[1])).contiguous()

    def product_with(matrices):
        return lambda h: (matrices @ _by_frequency(h[None]))[..., 0].T.reshape(h.shape)

    return _to_planes(b, x.shape[2:]), product_with(a), product_with(inverses)
