"""The landmark methods. To add one, write its channels and give it a row in `METHODS_BY_NAME`."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastcf.correlation import cosine_window
from fastcf.features import grey_crop
from fastcf.geometry import Grid
from fastcf.models.landmarks._channels import CHANNELS, intensity, paper_gradients, signed_gradients
from fastcf.models.landmarks._crops import CROP
from fastcf.models.landmarks._sums import AveragedSums, SharedSums


class Method(NamedTuple):
    """One method's channels, way of learning, and defaults."""

    channels: Callable[[np.ndarray], np.ndarray]
    n_channels: int
    margin: int  # pixels that `channels` uses up on each side
    taper: float  # of the window
    sums: type[SharedSums] | type[AveragedSums]
    size: int
    span: float
    sigma: float  # at that size
    refines: bool = False  # whether regressions may follow the filters; the published methods have none
    pools: bool = False  # whether the channels are computed at twice the crop's resolution, and averaged

    def windowed(self, pixels: np.ndarray, crop: Grid) -> np.ndarray:
        """The (K, size, size) channels of a crop, under the window."""
        if self.pools:
            channels = _halved(self.channels(grey_crop(pixels, crop.divided(2).grown(self.margin))))
        else:
            channels = self.channels(grey_crop(pixels, crop.grown(self.margin)))
        channels *= _window(crop.rows, self.taper)
        return channels

    def before_regressions(self, size: int) -> "Method":
        """This method as it runs when regressions follow. A coarse crop would blur the gradients away."""
        return self._replace(pools=size <= CROP.largest_coarse_size)


def _halved(channels: np.ndarray) -> np.ndarray:
    rows = channels[:, ::2] + channels[:, 1::2]
    return np.asarray((rows[:, :, ::2] + rows[:, :, 1::2]) * np.float32(0.25))


@lru_cache(8)
def _window(size: int, taper: float) -> np.ndarray:
    return cosine_window((size, size), taper=taper)


_PAPER = Method(
    paper_gradients, 9, margin=CHANNELS.blur_radius, taper=1.0, sums=SharedSums, size=128, span=2.0, sigma=2**0.5
)
METHODS_BY_NAME = {
    # A flat-topped window, because a sloping one drags peaks towards the centre.
    "mccf": Method(
        signed_gradients,
        CHANNELS.directions + 1,
        margin=0,
        taper=0.5,
        sums=SharedSums,
        size=80,
        span=1.2,
        sigma=1.0,
        refines=True,
    ),
    "paper": _PAPER,
    "mosse": _PAPER._replace(channels=intensity, n_channels=1),
    "asef": _PAPER._replace(channels=intensity, n_channels=1, sums=AveragedSums),
}
METHODS = tuple(METHODS_BY_NAME)
