"""Which colours belong to the target, and which to its surroundings."""

import numpy as np

from fastcf.models.tracker._settings import SETTINGS

_RARE = 1e-4  # the frequency below which a colour counts as unseen, and so as background


class ColourModel:
    """Running histograms. Positions and sizes are (x, y) in cells, of which each holds 2x2 `bins`."""

    def __init__(self, bins: np.ndarray, centre: np.ndarray, size: np.ndarray) -> None:
        self._size = size
        self._target, self._surround = self._histograms(bins, centre)
        self._likelihoods = self._first_likelihoods = self._ratio()

    def likelihood(self, bins: np.ndarray) -> np.ndarray:
        """For each cell, from 0 for the colours of the surroundings to 1 for the target's own."""
        quarters = self._likelihoods.take(bins)
        halves = quarters[::2] + quarters[1::2]
        return 0.25 * (halves[:, ::2] + halves[:, 1::2])

    def first_likelihood(self, bins: np.ndarray, centre: np.ndarray) -> float:
        """The mean likelihood in a box, by the first frame's colours."""
        inside = _within(bins, centre, self._size)
        return float(self._first_likelihoods.take(inside).sum()) / max(inside.size, 1)

    def learn(self, bins: np.ndarray, centre: np.ndarray) -> None:
        target, surround = self._histograms(bins, centre)
        self._target += SETTINGS.colour_rate * (target - self._target)
        self._surround += SETTINGS.colour_rate * (surround - self._surround)
        self._likelihoods = self._ratio()

    def _ratio(self) -> np.ndarray:
        return self._target / (self._target + self._surround + _RARE)

    def _histograms(self, bins: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        core, box, wider = (
            np.bincount(_within(bins, centre, size).ravel(), minlength=SETTINGS.colour_levels**3)
            for size in (SETTINGS.core * self._size, self._size, self._size + 2 * SETTINGS.surround)
        )
        return _frequencies(core), _frequencies(wider - box)


def _frequencies(counts: np.ndarray) -> np.ndarray:
    # The floor keeps the running mean of a colour that has gone from decaying into slow denormals.
    return counts.astype(np.float32) / max(int(counts.sum()), 1) + 1e-20


def _within(bins: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    x, y = centre.tolist()
    width, height = size.tolist()
    left, right, top, bottom = (
        max(round(edge), 0) for edge in (2 * x - width, 2 * x + width, 2 * y - height, 2 * y + height)
    )
    return bins[top:bottom, left:right]
