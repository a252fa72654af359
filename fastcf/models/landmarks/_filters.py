"""One correlation filter a point: what it learns from, and where it finds its point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf.correlation import FilterBank, describe_peaks, gaussian_response
from fastcf.features import check_channels
from fastcf.geometry import Grid
from fastcf.models.landmarks._crops import crop_of, in_crop
from fastcf.models.landmarks._methods import Method


@dataclass(frozen=True)
class PeakSettings:
    least_sigma: float = 0.1  # a narrower peak would fall between the pixels
    coarse_sigma: float = 1.0  # the least default where regressions follow, which need the right peak, not a sharp one
    # A peak is left out of its own sidelobe over a radius that grows with the crop, as the default sigma does.
    radii_per_crop: int = 24
    least_radius: int = 2


PEAK = PeakSettings()


class Options(NamedTuple):
    """A localiser's checked settings, with its defaults filled in."""

    method: Method
    size: int
    span: float
    sigma: float
    reg: float
    view_side: int | None  # None if the filters stand alone
    seed: int

    def channels(self, pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
        return self.method.windowed(pixels, crop_of(box, self.size, self.span))

    def targets(self, offsets: np.ndarray) -> np.ndarray:
        """(N, L, size, size) desired responses for (N, L, 2) offsets in boxes; zero where a point is not shown."""
        shown = in_crop(offsets, self.span)
        peaks = np.where(shown[:, :, None], (offsets / self.span + 0.5) * self.size - 0.5, 0)
        targets = gaussian_response((self.size, self.size), peaks, self.sigma)
        targets[~shown] = 0
        return targets


class Responses(NamedTuple):
    """The filters' (L, size, size) responses to one crop. Points are complex, and in the image."""

    planes: np.ndarray
    crop: Grid

    @classmethod
    def of(cls, bank: FilterBank, method: Method, pixels: np.ndarray, box: np.ndarray, span: float) -> "Responses":
        _, n_channels, _, size = bank.filters.shape
        crop = crop_of(box, size, span)
        channels = method.windowed(pixels, crop)
        check_channels(len(channels), n_channels)  # `method` may have been assigned since training
        return cls(bank.correlate(channels, "circular"), crop)

    def peaks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each plane's maximum, and its peak-to-sidelobe ratio."""
        x, y, scores = describe_peaks(self.planes, self._peak_radius).T
        return x * self.crop.x_step + 1j * y * self.crop.y_step + complex(*self.crop.first_centre), scores

    def scores_at(self, points: np.ndarray) -> np.ndarray:
        """Each plane's peak-to-sidelobe ratio at the pixel nearest to its point."""
        offsets = points - complex(*self.crop.first_centre)
        pixels = np.rint([offsets.imag / self.crop.y_step, offsets.real / self.crop.x_step]).astype(np.intp)
        positions = np.ravel_multi_index(tuple(pixels), self.planes.shape[1:], mode="clip")
        _, _, scores = describe_peaks(self.planes, self._peak_radius, np.asarray(positions)).T
        return scores

    @property
    def _peak_radius(self) -> int:
        return max(PEAK.least_radius, self.crop.rows // PEAK.radii_per_crop)
