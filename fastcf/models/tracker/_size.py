"""Measuring changes of scale and aspect, each by a correlation filter along a row of resized samples."""

import numpy as np

from fastcf._runtime import serial
from fastcf.correlation import cosine_window, describe_peaks
from fastcf.features import COLOUR_CELL_SIZE as CELL_SIZE, crop, fhog
from fastcf.models.tracker._frames import box_around
from fastcf.models.tracker._position import Sighting
from fastcf.models.tracker._settings import SETTINGS
from fastcf.spectral import Spectra

_REG = 1e-2  # matters only for blank samples


class SizeModel:
    """How the target looks when its box is a little too large, small, wide or tall."""

    def __init__(self, sighting: Sighting, target_cells: np.ndarray) -> None:
        # Logarithms of the factors by which one step changes (width, height).
        self._scale_step = np.log(SETTINGS.scale_step) * np.array([1, 1])
        self._aspect_step = np.log(SETTINGS.aspect_step) * np.array([0.5, -0.5])
        scales = np.outer(_steps(SETTINGS.scales), self._scale_step)
        aspects = np.outer(_steps(SETTINGS.aspects), self._aspect_step)
        self._sizes = CELL_SIZE * SETTINGS.size_context * target_cells * np.exp(np.concatenate([scales, aspects]))
        elongation = (target_cells[0] / target_cells[1]) ** SETTINGS.size_elongation
        self._shape = (
            CELL_SIZE * round(SETTINGS.size_cells / elongation),
            CELL_SIZE * round(SETTINGS.size_cells * elongation),
        )
        by_scale, by_aspect = self._samples(sighting)
        self._scale = _Axis(by_scale, gain=SETTINGS.scale_gain)
        self._aspect = _Axis(by_aspect, gain=SETTINGS.aspect_gain)

    def follow(self, sighting: Sighting) -> np.ndarray:
        """Learn from a sighting, and return the factors by which the target's width and height have changed."""
        by_scale, by_aspect = self._samples(sighting)
        scale = self._scale.follow(by_scale)
        aspect = self._aspect.follow(by_aspect)
        return np.exp(scale * self._scale_step + aspect * self._aspect_step)

    def _samples(self, sighting: Sighting) -> tuple[np.ndarray, np.ndarray]:
        """A row of FHOG for each scale, and for each aspect. They come from the patch, not from the frame."""
        patch = sighting.view.patch
        boxes = box_around(len(patch) / 2 + CELL_SIZE * sighting.shift, self._sizes)
        rows = fhog(crop(patch, boxes, self._shape), CELL_SIZE).reshape(len(boxes), -1)
        return rows[: SETTINGS.scales], rows[SETTINGS.scales :]


class _Axis:
    """One way in which the size can change."""

    @serial()
    def __init__(self, samples: np.ndarray, gain: float) -> None:
        from fastcf.solvers import RunningFilter  # it imports Numba

        count = len(samples)
        self._gain = gain
        steps = _steps(count)
        self._frequencies = 2 * np.pi * steps / count
        waves = np.exp(1j * np.outer(self._frequencies, steps))
        gaussian = np.exp(-0.5 * (steps / SETTINGS.size_label_width) ** 2)
        self._label_waves = waves * (waves.real @ gaussian)[:, None] / count
        # What all rows share is removed first: under the window, it would pull every peak to the middle.
        self._tapering = (cosine_window((count, 1)) * (np.eye(count) - 1 / count)).astype(np.float32)
        spectra = self._spectra(samples)
        self._filter = RunningFilter(_REG, SETTINGS.size_rate).update(spectra, self._label(0.0))
        self._filter.correlate(spectra)  # so that no frame waits for its plan

    @serial()
    def follow(self, samples: np.ndarray) -> float:
        """Return the number of steps to take towards the best sample, and learn that shift."""
        spectra = self._spectra(samples)
        response = self._filter.correlate(spectra)
        peak = describe_peaks(response[None], 0)[0, 0] - len(samples) // 2
        shift = self._gain * float(peak) if response.max() > 0 else 0.0
        self._filter.update(spectra, self._label(shift))
        return shift

    def _spectra(self, samples: np.ndarray) -> Spectra:
        return Spectra((self._tapering @ samples).T[:, None])

    def _label(self, shift: float) -> np.ndarray:
        """A Gaussian, moved by turning the phase of each of its waves."""
        return (np.exp(-1j * shift * self._frequencies) @ self._label_waves).real.astype(np.float32)[None]


def _steps(count: int) -> np.ndarray:
    return np.arange(count) - count // 2
