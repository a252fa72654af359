"""Which colours belong to the target, and which to its surroundings."""

import numpy as np

from fastcf.features import ColourCells
from fastcf.models.tracker._settings import SETTINGS

_RARE = 1e-4  # the frequency below which a colour counts as unseen, and so as background


class ColourModel:
    """Running histograms. Positions and sizes are (x, y) in cells, of which each holds 2x2 `bins`."""

    def __init__(self, bins: np.ndarray, centre: np.ndarray, size: np.ndarray) -> None:
        self._size = size
        self._nested_sizes = (SETTINGS.core * size, size, size + 2 * SETTINGS.surround)
        self._target, self._surround = self._histograms(bins, centre)
        self._likelihoods = self._first_likelihoods = self._ratio()

    def likelihood(self, cells: ColourCells) -> np.ndarray:
        """For each cell, from 0 for the colours of the surroundings to 1 for the target's own."""
        return cells.look_up(self._likelihoods)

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
        core, box, wider = (_within(bins, centre, size) for size in self._nested_sizes)
        surround = _counts(wider) - _counts(box)
        return _frequencies(_counts(core), core.size), _frequencies(surround, wider.size - box.size)


def _counts(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins.ravel(), minlength=SETTINGS.colour_levels**3).astype(np.float32)


def _frequencies(counts: np.ndarray, total: int) -> np.ndarray:
    # The floor keeps the running mean of a colour that has gone from decaying into slow denormals.
    return counts / max(total, 1) + 1e-20


def _within(bins: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    x, y = centre.tolist()
    width, height = size.tolist()
    left, right, top, bottom = (
        max(round(edge), 0) for edge in (2 * x - width, 2 * x + width, 2 * y - height, 2 * y + height)
    )
    return bins[top:bottom, left:right]
