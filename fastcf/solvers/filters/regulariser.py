"""The term ``reg |h|^2``, which may differ by channel, and what is singular without it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import number, numeric
from fastcf._runtime.jobs import Data
from fastcf.spectral import Blocks, Shape, by_frequency

_TRANSFORM_ROUNDING = 4  # machine epsilons of a plane's typical frequency
_MEAN_ROUNDING = 16  # times that, in a mean that was subtracted from a faint plane


class Reg(NamedTuple):
    """Channel k has ``largest / weights[k]``."""

    largest: Data
    weights: Data = None  # unless they are all 1

    def channel_weights(self, channels: int, dtype: Any = np.float64) -> Data:
        return np.ones(channels, dtype) if self.weights is None else self.weights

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
    with np.errstate(divide="ignore", over="ignore"):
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
    noise = (_TRANSFORM_ROUNDING * float(np.finfo(dtype).eps)) ** 2 * powers.mean(axis=-1, keepdims=True)
    is_clear = pivots > noise
    is_clear[..., 0] = pivots[..., 0] > _MEAN_ROUNDING**2 * shape[0] * shape[1] * noise[..., 0]
    if not is_clear.all():
        cause = "a frequency" if is_clear[..., 0].all() else "their mean"
        raise np.linalg.LinAlgError(
            f"the system is not positive definite: the samples are dependent, or 0, in {cause}; raise reg"
        )
