"""A filter of limited support that learns from one sample at a time."""

from typing import Any

import numpy as np

from fastcf._runtime import serial
from fastcf._runtime.jobs import Job, Operand, Varying, compiled
from fastcf.solvers._kernels.cg_steps import combine, weigh
from fastcf.solvers._kernels.rank_one import fit_sample
from fastcf.spectral import Shape, Spectra, conjugate_products, fft, inverse_fft, scratch_spectra, spectra_of, whole

_FLOAT = np.dtype(np.float32)


class OnlineFilter:
    """A (K, m, n) filter `h`, correlated circularly with (K, H, W) samples. Arrays are float32, of unchecked shapes.

    Each sample moves it towards the minimiser of
    ``|y - correlate(x, h)|^2 + inertia |h - h_before|^2 + |penalty * h|^2``, by steps of ADMM that start from
    ``h_before``. The first term is solved at each frequency, and the others at each tap.
    Its jobs are too short and far apart to pay for waking a thread, so they stay on the caller's.

    Parameters
    ----------
    channels : int
    shape : (H, W)
    penalty : array, (m, n)
        Its shape is the filter's support, which lies at the top left of a sample.
    rho : float
        ADMM's weight on the agreement of the two solves. It sets the length of a step, not the minimiser.
    """

    def __init__(self, channels: int, shape: Shape, penalty: np.ndarray, rho: float) -> None:
        self.shape = shape
        self.rho = rho
        self.h = np.zeros((channels, *penalty.shape), _FLOAT)
        self._squared_penalty = np.square(penalty, dtype=_FLOAT)
        self._prepare()

    @serial()
    def transform(self, x: np.ndarray) -> Spectra:
        """The spectra of a sample, which `respond` and `learn` share."""
        return spectra_of("x", x, self.shape, _FLOAT)

    @serial()
    def respond(self, x: Spectra, h: np.ndarray | None = None) -> np.ndarray:
        """The (H, W) circular response to a transformed sample, of this filter or of another `h` of its shape."""
        response = np.empty(self.shape, _FLOAT)
        if not _respond(x, self._spectra if h is None else self.transform(h), response):
            raise ValueError("the response overflows float32")
        return response

    @serial()
    def learn(self, x: Spectra, y: np.ndarray, inertia: float, steps: int) -> None:
        """Fit the response to a transformed sample to the (H, W) plane `y`."""
        shrinkage = 1 / (self.rho + inertia + self._squared_penalty)
        gain = np.repeat(self.rho * shrinkage[None], len(self.h), axis=0)
        held = inertia * shrinkage * self.h
        self.h = np.empty_like(held)
        if not _learn(x, y, (float(self.rho), gain, held), Varying(steps - 1), self.h, self._spectra):
            raise ValueError("the filter overflows float32")

    def restart_from(self, h: np.ndarray) -> None:
        """Replace the filter by a copy of `h`."""
        self.h = h.copy()
        self._spectra = self.transform(h)

    def _prepare(self) -> None:
        """Plan and compile now, so that no sample waits for it, even after unpickling."""
        h = self.h
        self.restart_from(h)
        blank = np.zeros((len(h), *self.shape), _FLOAT)
        self.respond(self.transform(blank))
        self.learn(self.transform(blank), blank[0], 0.0, 1)
        self.restart_from(h)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spectra"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()


@compiled
def _respond(job: Job, x: Operand, h: Operand, response: Operand) -> None:
    shape = (response.shape[0], response.shape[1])
    product = scratch_spectra(job, shape, 1, _FLOAT)
    conjugate_products(job, x, h, product, x.shape[1])
    inverse_fft(job, product, shape, whole(response))


@compiled
def _learn(job: Job, x: Operand, y: Operand, terms: tuple, more_steps: Operand, h: Operand, spectra: Operand) -> None:
    rho, gain, held = terms
    shape = (y.shape[0], y.shape[1])
    target = scratch_spectra(job, shape, 1, _FLOAT)
    fft(job, whole(y), shape, target)
    v = job.scratch(x.shape, _FLOAT)  # the unconstrained filter plus the scaled multiplier, which starts at zero

    def step(previous: Operand) -> None:
        job.call(fit_sample, x, target, spectra, previous, rho, v)
        inverse_fft(job, v, shape, whole(h))
        weigh(job, h, gain, h)
        combine(job, h, h, 1.0, held)
        fft(job, whole(h), shape, spectra)

    step(spectra)
    with job.each(more_steps):
        step(v)
