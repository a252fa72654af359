"""The channels that the landmark methods compute from a grey crop."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastcf.correlation import FilterBank
from fastcf.features import dense_hog


@dataclass(frozen=True)
class ChannelSettings:
    """Saved localisers rely on these, so a change needs a new format version."""

    # The paper gives no values for its correction of lighting, so these were chosen on training faces.
    gamma: float = 0.2
    blur_sigmas: tuple[float, float] = (0.7, 1.4)
    blur_radius: int = 5  # over three times the wider sigma
    directions: int = 12  # signed, since a point's dark side is as telling as its edges
    cell_size: int = 3  # small cells keep the peaks sharp
    block_size: int = 8  # wide blocks keep the contrast between nearby cells
    grey_weight: float = 0.3  # keeps the grey channel from outweighing the gradients


CHANNELS = ChannelSettings()


def signed_gradients(grey: np.ndarray) -> np.ndarray:
    """The roots of signed gradient histograms, and the grey image, each with a mean of 0."""
    channels = np.empty((CHANNELS.directions + 1, *grey.shape), np.float32)
    gradients, brightness = channels[:-1], channels[-1]
    histograms = dense_hog(grey, CHANNELS.directions, CHANNELS.cell_size, CHANNELS.block_size, signed=True)
    np.sqrt(histograms, out=gradients)
    gradients -= np.einsum("kij->k", gradients)[:, None, None] / np.float32(grey.size)
    np.multiply(_standardised(grey), np.float32(CHANNELS.grey_weight), out=brightness)
    return channels


def paper_gradients(grey: np.ndarray) -> np.ndarray:
    """Kiani's channels. They use up a margin of `CHANNELS.blur_radius`."""
    return dense_hog(_evenly_lit(grey))


def intensity(grey: np.ndarray) -> np.ndarray:
    """The single channel of MOSSE and ASEF. It uses up a margin of `CHANNELS.blur_radius`."""
    return _standardised(_evenly_lit(grey))[None]


def _standardised(plane: np.ndarray) -> np.ndarray:
    plane = plane - np.add.reduce(plane, axis=None) / np.float32(plane.size)
    variance = np.einsum("ij,ij->", plane, plane) / plane.size
    return plane * np.float32((variance + 1e-10) ** -0.5)


def _evenly_lit(grey: np.ndarray) -> np.ndarray:
    """Gamma and a difference of Gaussians."""
    down, across = _blur_filters()
    compressed = np.copysign(np.abs(grey) ** np.float32(CHANNELS.gamma), grey)
    compressed -= compressed[0, 0]  # so that a constant image gives exact zeros
    return across.correlate(down.correlate(compressed[None]))[0]


@lru_cache(1)
def _blur_filters() -> tuple[FilterBank, FilterBank]:
    """Two vertical Gaussians as a bank, and the horizontal filter that blurs them and takes their difference."""
    offsets = np.arange(-CHANNELS.blur_radius, CHANNELS.blur_radius + 1)
    taps = np.exp(-0.5 * (offsets / np.array(CHANNELS.blur_sigmas)[:, None]) ** 2)
    taps /= taps.sum(axis=1, keepdims=True)
    down = taps[:, None, :, None]
    across = (taps * [[1], [-1]])[None, :, None, :]
    return FilterBank(down.astype(np.float32), "direct"), FilterBank(across.astype(np.float32), "direct")
