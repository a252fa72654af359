"""The term ``reg |h|^2``, which may differ by channel, and what is singular without it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import number, numeric
from fastcf._runtime.jobs import Data
from fastcf.spectral import Blocks, Shape, by_frequency

_TRANSFORM_ROUNDING = 4  # machine epsilons of a plane's typical frequency
_ZERO_MEAN = 1e-5  # of a plane's root mean square; subtracting a float32 mean from a faint plane leaves less
_MOST_SPREAD = 1e30


class Reg(NamedTuple):
    """Channel k has ``largest / weights[k]``."""

    largest: Data
    weights: Data = None  # unless they are all 1

    def channel_weights(self, channels: int) -> Data:
        return np.ones(channels) if self.weights is None else self.weights

    def by_channel(self, channels: int) -> np.ndarray:
        return self.largest / self.channel_weights(channels)

    def check_channels(self, channels: int) -> None:
        if self.weights is not None and len(self.weights) != channels:
            raise ValueError(f"reg must have one entry for each of the {channels} channels, got {len(self.weights)}")

    @property
    def least(self) -> float:
        return self.largest if self.weights is None else self.largest / float(self.weights.max())


def as_reg(value: ArrayLike, channels: int | None = None) -> Reg:
    if type(value) is float or np.ndim(value) == 0:
        return Reg(number("reg", value))
    values = np.ravel(numeric("reg", value, dict.fromkeys(range(1, 6), "(K,)")).astype(np.float64))
    if values.size != np.shape(value)[0]:
        raise ValueError(f"reg must be a number or (K,), got shape {np.shape(value)}; pass spatial weights as penalty")
    largest, least = number("reg", float(values.max())), number("reg", float(values.min()))
    if values[values > 0].min(initial=largest) < largest / _MOST_SPREAD:
        raise ValueError(f"reg may differ between channels {_MOST_SPREAD:g} times at most; rescale the channels")
    with np.errstate(divide="ignore"):
        reg = Reg(largest, largest / values if largest else np.ones(len(values)))
    reg.check_channels(channels or len(values))
    return reg if least < largest or channels is None else Reg(largest)


def powers_of(spectra: Blocks, shape: Shape) -> np.ndarray:
    """(planes, frequencies)"""
    return by_frequency(np.einsum("bpcl,bpcl->bpl", spectra, spectra, dtype=np.float64), shape)


def check_above_rounding(pivots: np.ndarray, powers: np.ndarray, shape: Shape, dtype: Any) -> None:
    """Raise unless each pivot exceeds what rounding leaves of the power at all frequencies, the last axis.

    The errors of a subtracted mean are alike in every cell, so at frequency 0 they add up in full.
    """
    typical = powers.mean(axis=-1, keepdims=True)
    has_mean = (powers[..., :1] > _ZERO_MEAN**2 * shape[0] * shape[1] * typical).all()
    if not (has_mean and (pivots > (_TRANSFORM_ROUNDING * float(np.finfo(dtype).eps)) ** 2 * typical).all()):
        cause = "are dependent, or 0, at some frequency" if has_mean else "have a mean of 0"
        raise np.linalg.LinAlgError(f"the system is not positive definite, since the samples {cause}; raise reg")
