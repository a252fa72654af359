"""Finding the target in a search region, and learning how it looks.

A region is resampled so that the target always covers the same cells. Points and sizes are (x, y) arrays.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from fastcf._runtime import serial
from fastcf.correlation import cosine_window, find_peaks, gaussian_response
from fastcf.features import COLOUR_CELL_SIZE as CELL_SIZE, FHOG_CHANNELS, ColourCells, colour_cells, fhog
from fastcf.models.tracker._colours import ColourModel
from fastcf.models.tracker._frames import Exposure, box_around, sample_region
from fastcf.models.tracker._settings import SETTINGS
from fastcf.spectral import Spectra

_COLOUR_CHANNELS = 4  # three means and the likelihood
_BANDS = 4  # products this small stay on the calling thread in BLAS


class View(NamedTuple):
    """One search region of one frame."""

    centre: np.ndarray  # in the frame
    cell: np.ndarray  # the pixels of the frame that a cell spans
    patch: np.ndarray  # the resampled pixels, with a margin of one cell
    colours: ColourCells


class Sighting(NamedTuple):
    """The best place for the target in a view."""

    view: View
    spectra: Spectra
    shift: np.ndarray  # from the view's centre, in cells
    peak: float  # the filter's response there
    likeness: float  # to the slow filter and the first colours

    @property
    def centre(self) -> np.ndarray:
        return self.view.centre + self.shift * self.view.cell


class PositionModel:
    """The filter, a slow copy of it, and the colours of the target."""

    def __init__(self, frame: np.ndarray, centre: np.ndarray, size: np.ndarray) -> None:
        from fastcf.solvers import ConstrainedFilter  # it imports Numba

        cells = SETTINGS.cells
        shape = (cells, cells)
        self.target_cells = _target_cells(size)
        self._taps = np.rint(self.target_cells).astype(int)
        self._origin = (cells - self._taps) / 2  # where a centred target's peak lies
        self._window = cosine_window(shape, taper=SETTINGS.taper)
        self._averaging = np.full((cells * cells, 1), 1 / cells**2, np.float32)
        self._across, self._down = map(_box_filter, self.target_cells, self._taps)

        self._exposure = Exposure()  # for a first look at the frame's own values
        self._exposure = Exposure.suiting(self.view(frame, centre, size).patch)
        view = self.view(frame, centre, size)
        self._colours = ColourModel(view.colours.bins, np.full(2, cells / 2), self.target_cells)
        self._basis = _principal_axes(_root_hog(view.patch))
        channels, _ = self._channels(view)
        rim = _rim_penalty(self._taps)
        padding = [(0, cells - side) for side in rim.shape]
        support = np.pad(np.ones(rim.shape, bool), padding)
        self._filter = ConstrainedFilter(support, 0.0, np.pad(rim, padding), rho=SETTINGS.rho)
        with serial():
            self._filter.update(Spectra(channels * self._window), self._label(np.zeros(2)), SETTINGS.first_steps)
        self._slow_filter = self._filter.taps.copy()
        self._samples = 1

    def view(self, frame: np.ndarray, centre: np.ndarray, size: np.ndarray) -> View:
        """The region round a target of this centre and size."""
        cell = size / self.target_cells
        cells = SETTINGS.cells + 2
        patch = self._exposure.apply(sample_region(frame, box_around(centre, cells * cell), cells * CELL_SIZE))
        return View(centre, cell, patch, colour_cells(patch, SETTINGS.colour_levels))

    def appearance(self, view: View) -> np.ndarray:
        """The mean colours of the cells of a target at the view's centre."""
        return self._under_filter(view.colours.means, self._origin)

    def locate(self, view: View, *, from_memory: bool = False) -> Sighting:
        """Find the target, preferring the view's middle; or `from_memory`, with the slow filter and no preference."""
        channels, likelihood = self._channels(view)
        with serial():  # jobs so short and far apart do not pay for waking a thread
            spectra = Spectra(channels * self._window)
            chosen = copy(self._filter).restart_from(self._slow_filter) if from_memory else self._filter
            response = chosen.correlate(spectra)
        votes = self._down @ likelihood @ self._across.T
        response = response[: votes.shape[0], : votes.shape[1]]  # further on, the filter wraps round
        points, values = find_peaks(response + SETTINGS.colour_vote * votes)
        if not from_memory:
            reach = SETTINGS.reach * SETTINGS.cells / SETTINGS.region
            values = values * np.exp(np.square(points - self._origin).sum(axis=1) / (-2 * reach**2))
        point = points[values.argmax()]
        shift = point - self._origin
        remembered = float(np.vdot(self._slow_filter, self._under_filter(channels, point)))
        colour = self._colours.first_likelihood(view.colours.bins, SETTINGS.cells / 2 + shift)
        peak = float(response[round(point[1]), round(point[0])])
        return Sighting(view, spectra, shift, peak, remembered * math.sqrt(colour))

    def learn(self, sighting: Sighting) -> None:
        # Moving the label to the target spares sampling the frame again.
        self._samples += 1
        inertia = SETTINGS.rho * min(self._samples, SETTINGS.inertia)  # the first few frames count alike
        with serial():
            self._filter.update(sighting.spectra, self._label(sighting.shift), SETTINGS.steps, inertia=inertia)
        self._colours.learn(sighting.view.colours.bins, SETTINGS.cells / 2 + sighting.shift)

    def remember(self) -> None:
        """Move the slow filter towards the present one."""
        self._slow_filter += SETTINGS.memory_rate * (self._filter.taps - self._slow_filter)

    @serial()
    def revert(self) -> None:
        """Drop what the present filter has learned beyond the slow one."""
        self._filter.restart_from(self._slow_filter)

    def _channels(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """The filter's channels, of zero mean, and each cell's likelihood of being target."""
        likelihood = self._colours.likelihood(view.colours)
        channels = np.empty((len(self._basis) + _COLOUR_CHANNELS, *likelihood.shape), np.float32)
        np.matmul(self._basis, _in_bands(_root_hog(view.patch)), out=_in_bands(channels[:-_COLOUR_CHANNELS]))
        channels[-_COLOUR_CHANNELS:-1] = view.colours.means
        channels[-1] = SETTINGS.colour_channel * likelihood
        flat = channels.reshape(len(channels), -1)
        flat -= flat @ self._averaging  # several times quicker than `mean`
        return channels, likelihood

    def _label(self, shift: np.ndarray) -> np.ndarray:
        sigma = SETTINGS.label_width * math.sqrt(self.target_cells.prod())
        return gaussian_response((SETTINGS.cells, SETTINGS.cells), self._origin + shift, sigma)

    def _under_filter(self, planes: np.ndarray, point: np.ndarray) -> np.ndarray:
        x, y = map(round, point.tolist())
        return planes[:, y : y + self._taps[1], x : x + self._taps[0]]


def _target_cells(size: np.ndarray) -> np.ndarray:
    """How many cells of a region the target spans, across and down."""
    proportions = (size / math.sqrt(size.prod())) ** (1 - SETTINGS.elongation)
    return np.clip(SETTINGS.cells / SETTINGS.region * proportions, *SETTINGS.target_cells)


def _root_hog(patch: np.ndarray) -> np.ndarray:
    """The root keeps a few strong edges from outweighing the rest."""
    hog = fhog(patch, CELL_SIZE)
    return np.sqrt(hog, out=hog)


def _in_bands(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(len(planes), _BANDS, -1).swapaxes(0, 1)


def _principal_axes(hog: np.ndarray) -> np.ndarray:
    """The directions in which FHOG varies most near the target, scaled to balance the colours."""
    weighted = (hog - hog.mean(axis=(1, 2), keepdims=True)) * cosine_window(hog.shape[1:], np.float64)
    weighted = weighted.reshape(FHOG_CHANNELS, -1)
    _, axes = np.linalg.eigh(weighted @ weighted.T)
    return np.ascontiguousarray(SETTINGS.hog_gain * axes.T[-SETTINGS.hog_channels :], np.float32)


def _rim_penalty(taps: np.ndarray) -> np.ndarray:
    """Grows in proportion to the distance from the filter's centre."""
    x, y = ((2 * np.arange(count) + 1) / count - 1 for count in taps)
    return math.sqrt(SETTINGS.rim_penalty * SETTINGS.rho) * np.hypot(x, y[:, None])


def _box_filter(length: float, taps: int) -> np.ndarray:
    """The matrix that averages one axis over the target's `length`, at each place where the filter fits."""
    centres = np.arange(SETTINGS.cells - taps + 1) + (taps - 1) / 2
    distances = np.abs(np.arange(SETTINGS.cells) - centres[:, None])
    return (np.clip((length + 1) / 2 - distances, 0, 1) / length).astype(np.float32)
