"""Sliding a template over a pyramid, and thinning its peaks into detections."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcf._runtime import check_memory, run_each, threads_for
from fastcf.correlation import local_maxima, slide_directly
from fastcf.features import Pyramid
from fastcf.geometry import suppress
from fastcf.models.detector._window import Sizes, Window

# Scores here are in standard deviations of the template's response to background.
VOTING_REACH = 1.5
_OVERLAP, _INSIDE, _LEAD = 0.4, 0.75, 0.5
_SIZE_PRIOR = 0.6  # an octave: there are four times as many windows of half the size, but not more objects
_OVERHANG = 0.2  # the share of an object that may lie outside the image
_FILLING_GAIN = 0.6  # an object that fills its image has no outline or context to add to its score
_BAND_CELLS = 100_000  # larger levels are scanned in bands, so memory does not grow with the image
MAX_SCAN_CELLS = 2**29


class Peaks(NamedTuple):
    """Local maxima of one scan, best first."""

    boxes: np.ndarray
    scores: np.ndarray
    evidence: np.ndarray  # the scores before the prior on size
    places: np.ndarray  # (band, row, column) of each window's corner
    bands: list[np.ndarray]  # their channels, if asked for

    def suppressed(self, least: float, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The boxes and scores that remain when each has absorbed the weaker ones around it."""
        out, removed = np.empty((min(most, len(self.scores)), 5)), np.zeros(len(self.scores), np.uint8)
        rules = _OVERLAP, _INSIDE, _LEAD, VOTING_REACH
        count = suppress(self.boxes, self.scores, self.evidence, least, *rules, removed, out)
        return out[:count, :4], out[:count, 4]


class _Band(NamedTuple):
    level: int
    start: int  # rows of the level's response
    stop: int
    filling: float  # from 0 to 1, as the IoU of a centred box with the image goes from 0.6 to 0.75


def size_prior(heights: np.ndarray, sizes: Sizes) -> np.ndarray:
    return _SIZE_PRIOR * np.log2(np.minimum(heights, sizes.preferred) / sizes.typical)


class Scanner:
    """A float32 template, with the channel `mean` that it scores as 0."""

    def __init__(self, template: np.ndarray, mean: np.ndarray, window: Window, sizes: Sizes) -> None:
        self._bank = np.ascontiguousarray(template[None], np.float32)
        self._window, self._sizes = window, sizes
        self._mean = mean.astype(np.float32)[:, None]
        self._baseline = float(template.sum(axis=(1, 2), dtype=np.float64) @ mean)
        self._row_pad, self._column_pad = (
            max(0, math.ceil((side - box) / 2 + _OVERHANG * box))
            for side, box in ((window.rows, window.box_height), (window.columns, window.box_width))
        )

    def scan(self, pyramid: Pyramid, smallest: float, largest: float, least: float, *, keep: bool = False) -> Peaks:
        """Find the peaks of at least `least`, for boxes from `smallest` to `largest` pixels tall."""
        bands, nanoseconds = self._bands(pyramid, smallest, largest)
        grids = np.array([pyramid.grid(band.level)[2:5] for band in bands]).reshape(-1, 3)
        priors = size_prior(grids[:, 2] * self._window.box_height, self._sizes)
        filling = np.array([band.filling for band in bands])
        gains, priors = 1 + _FILLING_GAIN * filling, np.minimum(priors, priors * (1 - filling))
        jobs = list(zip(bands, ((least - priors) / gains + self._baseline).tolist(), strict=True))
        results = run_each(lambda job: self._scan_band(pyramid, *job, keep), jobs, nanoseconds)
        found = np.concatenate([np.empty((0, 5)), *(peaks for peaks, _ in results)])
        band = np.repeat(np.arange(len(bands)), [len(peaks) for peaks, _ in results])
        evidence = (found[:, 2] - self._baseline) * gains[band]
        scores = evidence + priors[band]
        order = np.argsort(-scores, kind="stable")
        found, band = found[order], band[order]
        to_centre = (self._window.columns / 2 - self._column_pad, self._window.rows / 2 - self._row_pad)
        centres = grids[band, :2] + (found[:, :2] + to_centre) * grids[band, 2:]
        places = np.column_stack([band, found[:, 3:].astype(np.intp)]) if keep else np.empty((0, 3), np.intp)
        boxes = self._window.boxes_at(centres, grids[band, 2])
        return Peaks(boxes, scores[order], evidence[order], places, [kept for _, kept in results])

    def windows(self, peaks: Peaks, chosen: np.ndarray) -> np.ndarray:
        """The channels under the chosen peaks of a scan that kept them."""
        (m, n), windows = self._window.shape, np.empty((len(chosen), *self._bank.shape[1:]), np.float32)
        for window, (band, row, column) in zip(windows, peaks.places[chosen].tolist(), strict=True):
            window[...] = peaks.bands[band][:, row : row + m, column : column + n]
        return windows

    def _bands(self, pyramid: Pyramid, smallest: float, largest: float) -> tuple[list[_Band], float]:
        """The pieces of the scan, and roughly how many nanoseconds they take."""
        window, image = self._window, pyramid.octaves
        coarsest = min(image.height / window.box_height, image.width / window.box_width) / (1 - _OVERHANG)
        levels = []
        for index in pyramid.indices(smallest / window.box_height, min(largest / window.box_height, coarsest)):
            grid = pyramid.grid(index)
            rows = grid.rows + 2 * self._row_pad - window.rows + 1
            columns = grid.columns + 2 * self._column_pad
            if rows > 0 and columns >= window.columns:
                levels.append((index, rows, columns))
        cells = sum(rows * columns for _, rows, columns in levels)
        if cells > MAX_SCAN_CELLS:
            raise ValueError(
                f"finding objects {smallest:.3g} pixels tall in this image would need {cells:,} cells "
                f"({cells * self._bank.shape[1] / 2**28:,.0f} GiB of channels); the limit is {MAX_SCAN_CELLS:,}. "
                "Raise min_size"
            )
        nanoseconds = cells * (pyramid.extractor.cell_size**2 + 0.01 * self._bank.size)
        # A user's function may depend on all that it sees, so its bands must not vary with the threads.
        threads = threads_for(nanoseconds) if pyramid.extractor.is_fhog else 1
        most, bands = min(_BAND_CELLS, max(cells // threads, 1)), []
        for index, rows, columns in levels:
            count = max(1, min(-(-rows * columns // most), rows // (2 * window.rows)))
            cuts = [rows * part // count for part in range(count + 1)]
            bands += [_Band(index, *span, self._filling(pyramid, index)) for span in pairwise(cuts)]
        return bands, nanoseconds

    def _filling(self, pyramid: Pyramid, level: int) -> float:
        cell, image = pyramid.grid(level).x_step, pyramid.octaves
        height, width = cell * self._window.box_height / image.height, cell * self._window.box_width / image.width
        shared = min(height, 1) * min(width, 1)
        overlap = shared / (1 + height * width - shared)
        return min(max((overlap - 0.6) / 0.15, 0), 1)

    def _scan_band(self, pyramid: Pyramid, band: _Band, least: float, keep: bool) -> tuple[np.ndarray, np.ndarray]:
        grid, (m, _), pad = pyramid.grid(band.level), self._window.shape, self._row_pad
        # Peaks need the rows beside them, and those need one more to be normalised as in the whole level.
        top, bottom = max(band.start - 2, 0), min(band.stop + m + 1, grid.rows + 2 * pad)
        shape = (self._bank.shape[1], bottom - top, grid.columns + 2 * self._column_pad)
        check_memory("one band of this scan", 4 * math.prod(shape))
        # Past the border lies something between blank and average, which counts mildly against a window.
        channels = np.empty(shape, np.float32)
        channels.reshape(len(channels), -1)[...] = self._mean * ((1 + band.filling) / 2)
        first, last = max(top, pad), min(bottom, pad + grid.rows)
        inside = channels[:, first - top : last - top, self._column_pad : self._column_pad + grid.columns]
        pyramid.fill_rows(band.level, first - pad, inside)
        response = slide_directly(channels, self._bank)[0]
        found = np.empty(((len(response) + 1) // 2 * ((response.shape[1] + 1) // 2), 5))
        found = found[: local_maxima(response, least, band.start - top, band.stop - top, found)].copy()
        if top:
            found[:, 1] += top
        return found, channels if keep else _NOTHING


_NOTHING = np.empty(0)
