"""A filter of limited support that learns from one sample at a time."""

from typing import Any

import numpy as np

from fastcf._runtime import Shape, Spectra, Transform, borrow_transform, new_spectra
from fastcf.correlation import conjugate_products
from fastcf.solvers._kernels.rank_one import fit_sample

_FLOAT = np.dtype(np.float32)


class OnlineFilter:
    """A (K, m, n) filter `h`, correlated circularly with (K, H, W) samples. Arrays are float32, and unchecked.

    Each sample moves it towards the minimiser of
    ``|y - correlate(x, h)|^2 + inertia |h - h_before|^2 + |penalty * h|^2``, by steps of ADMM that start from
    ``h_before``. The first term is solved at each frequency, and the others at each tap.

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
        self._work = _Workspace(self.h, shape)

    def transform(self, x: np.ndarray) -> Spectra:
        """The spectra of a sample, which `respond` and `learn` share."""
        spectra = new_spectra(self.shape, len(x), _FLOAT)
        self._work.of_sample.forward(x, spectra)
        return spectra

    def respond(self, x: Spectra, h: np.ndarray | None = None) -> np.ndarray:
        """The (H, W) circular response to a transformed sample, of this filter or of another `h` of its shape."""
        work = self._work
        if h is not None:
            work.of_filter.forward(h, work.v)
        response = np.empty((1, *self.shape), _FLOAT)
        conjugate_products(x, work.h if h is None else work.v, work.y, len(self.h))
        work.of_response.inverse(work.y, response)
        return response[0]

    def learn(self, x: Spectra, y: np.ndarray, inertia: float, steps: int) -> None:
        """Fit the response to a transformed sample to the (H, W) plane `y`."""
        work = self._work
        work.of_response.forward(y[None], work.y)
        shrinkage = 1 / (self.rho + inertia + self._squared_penalty)
        held = inertia * shrinkage * self.h
        gain = self.rho * shrinkage
        h = np.empty_like(self.h)
        for step in range(steps):
            # v is the unconstrained filter plus the scaled multiplier, which starts at zero.
            fit_sample(x, work.y, work.h, work.v if step else work.h, self.rho, work.v)
            work.of_filter.inverse(work.v, h)
            h *= gain
            h += held
            work.of_filter.forward(h, work.h)
        self.h = h

    def restart_from(self, h: np.ndarray) -> None:
        """Replace the filter by a copy of `h`."""
        self.h = h.copy()
        self._work.of_filter.forward(self.h, self._work.h)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_work"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._work = _Workspace(self.h, self.shape)


class _Workspace:
    """The filter's spectra, scratch spectra, and transforms.

    The transforms are never handed back, so no other work can evict their plans.
    """

    def __init__(self, h: np.ndarray, shape: Shape) -> None:
        channels, _, columns = h.shape
        self.of_sample: Transform = borrow_transform(channels, shape, _FLOAT, shape[1])
        self.of_filter: Transform = borrow_transform(channels, shape, _FLOAT, columns)
        self.of_response: Transform = borrow_transform(1, shape, _FLOAT, shape[1])
        self.h = new_spectra(shape, channels, _FLOAT)
        self.v = new_spectra(shape, channels, _FLOAT)
        self.y = new_spectra(shape, 1, _FLOAT)
        self._prepare(channels, shape, h)
        self.of_filter.forward(h, self.h)

    def _prepare(self, channels: int, shape: Shape, h: np.ndarray) -> None:
        """Plan and compile now, so that no sample waits for it, even after unpickling."""
        blank = np.zeros((channels, *shape), _FLOAT)
        self.of_sample.forward(blank, self.h)
        self.of_response.forward(blank[:1], self.y)
        self.of_response.inverse(self.y, blank[:1])
        fit_sample(self.h, self.y, self.h, self.h, 1.0, self.v)
        self.of_filter.inverse(self.v, np.empty_like(h))
