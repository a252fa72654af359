"""A short one-dimensional filter with thousands of channels, learned one sample at a time."""

import numpy as np

from fastcf.correlation import cosine_window
from fastcf.solvers._kernels.running_filter import blend_sample, filter_sample


class RowFilter:
    """Finds the shift of a (length, channels) float32 sample along its first axis, whose length is odd.

    At each frequency the filter is the ratio of two running means: of the label times the conjugate sample, and
    of the sample's power over all channels. Positions count from the middle row. Arrays are unchecked.

    Parameters
    ----------
    length, channels : int
    sigma : float
        The width of the Gaussian label, in rows.
    reg : float
        Added to the power.
    """

    def __init__(self, length: int, channels: int, sigma: float, reg: float) -> None:
        positions = np.arange(length) - length // 2
        self._frequencies = 2 * np.pi * np.arange(length // 2 + 1) / length
        # So short a transform is quickest as a matrix, whose rows give real and imaginary parts in turn.
        angles = np.outer(self._frequencies, positions)
        dft = np.stack([np.cos(angles), -np.sin(angles)], axis=1).reshape(-1, length)
        # What all rows share is removed first: under the window, it would pull every peak to the middle.
        centring = np.eye(length) - 1 / length
        self._forward = (dft * cosine_window((1, length)) @ centring).astype(np.float32)
        self._inverse = dft.T * np.where(self._frequencies > 0, 2, 1).repeat(2) / length
        self._label = np.cos(angles) @ np.exp(-0.5 * (positions / sigma) ** 2)
        self._reg = float(reg)
        self._numerator = np.zeros((len(dft), channels), np.float32)
        self._power = np.zeros(len(angles))
        self._compile()

    def transform(self, x: np.ndarray) -> np.ndarray:
        """The spectra of a centred, windowed sample, which `respond` and `learn` share."""
        return self._forward @ x

    def respond(self, x: np.ndarray) -> np.ndarray:
        """The (length,) response to a transformed sample."""
        spectrum = np.empty(len(x))
        filter_sample(x, self._numerator, self._power, self._reg, spectrum)
        return self._inverse @ spectrum

    def learn(self, x: np.ndarray, shift: float, rate: float) -> None:
        """Give a transformed sample, whose response should peak at `shift`, the weight `rate` in both means."""
        label = self._label * np.exp(-1j * shift * self._frequencies)
        blend_sample(x, label, float(rate), self._numerator, self._power)

    def _compile(self) -> None:
        """Call both kernels to no effect, so that no sample waits for them."""
        blank = np.zeros_like(self._numerator)
        self.learn(blank, 0.0, 0.0)
        self.respond(blank)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._compile()
