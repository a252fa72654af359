"""Step 1 of detection: sliding a template over a pyramid, to find the peaks of its score."""

import math
from typing import NamedTuple

import numpy as np

from fastcf._runtime import ceil_div, check_memory, run_each
from fastcf.correlation import local_maxima
from fastcf.features import Pyramid
from fastcf.models.detector._bands import Band, plan_bands
from fastcf.models.detector._template import SCORING, Template

# A row that `local_maxima` writes: the refined (x, y), the response, and the whole (row, column).
_MAXIMUM = np.dtype([("point", np.float64, 2), ("response", np.float64), ("corner", np.float64, 2)])
_MAXIMUM_FLOATS = _MAXIMUM.itemsize // 8


class Peaks(NamedTuple):
    """The n local maxima of one scan, best first, and the bands in which they lie."""

    points: np.ndarray  # (n, 2): the window's corner (x, y) in its padded level, to a fraction of a cell
    scores: np.ndarray
    evidence: np.ndarray  # the scores before the prior on size
    band_indices: np.ndarray
    corners: np.ndarray  # (n, 2): the window's whole (row, column) in its band's channels
    bands: list[Band]
    channels: list[np.ndarray]  # of each band, if they were kept


def scan(
    template: Template,
    pyramid: Pyramid,
    smallest: float,
    largest: float,
    least_score: float,
    *,
    keep_channels: bool = False,
) -> Peaks:
    """Find the peaks of at least `least_score`, for boxes from `smallest` to `largest` pixels tall."""
    bands, nanoseconds = plan_bands(template, pyramid, smallest, largest)
    cells = np.array([band.grid.x_step for band in bands])
    filling = template.filling(cells, pyramid.octaves.height, pyramid.octaves.width)
    gains = 1 + SCORING.filling_gain * filling
    priors = template.size_prior(cells * template.window.box_height)
    priors = np.minimum(priors, priors * (1 - filling))  # filling the image earns a gain, but not a bonus too
    least_responses = (least_score - priors) / gains + template.mean_response

    def scan_band(index: int) -> tuple[np.ndarray, np.ndarray | None]:
        channels, top = _padded_channels(template, pyramid, bands[index], float(filling[index]))
        response = template.bank.correlate(channels)
        maxima = _band_maxima(response, bands[index], top, least_responses[index])
        return maxima, channels if keep_channels else None

    results = run_each(scan_band, list(range(len(bands))), nanoseconds)
    rows = np.concatenate([np.empty((0, _MAXIMUM_FLOATS)), *(maxima for maxima, _ in results)])
    band_indices = np.repeat(np.arange(len(bands)), [len(maxima) for maxima, _ in results])
    evidence = (_named(rows)["response"] - template.mean_response) * gains[band_indices]
    scores = evidence + priors[band_indices]
    order = np.argsort(-scores, kind="stable")
    ranked = _named(rows[order])
    kept = [channels for _, channels in results if channels is not None]
    return Peaks(ranked["point"], scores[order], evidence[order], band_indices[order], ranked["corner"], bands, kept)


def windows_at(template: Template, peaks: Peaks, chosen: np.ndarray) -> np.ndarray:
    """The channels under the chosen peaks, of a scan that kept them."""
    rows, columns = template.window.shape
    windows = np.empty((len(chosen), *template.weights.shape), np.float32)
    corners = peaks.corners[chosen].astype(np.intp).tolist()
    for window, band, (top, left) in zip(windows, peaks.band_indices[chosen].tolist(), corners, strict=True):
        window[...] = peaks.channels[band][:, top : top + rows, left : left + columns]
    return windows


def _padded_channels(template: Template, pyramid: Pyramid, band: Band, filling: float) -> tuple[np.ndarray, int]:
    """The channels that a band's responses need, and the row of the padded level at which they start."""
    grid = band.grid
    row_padding, column_padding = template.row_padding, template.column_padding
    # Peaks need the rows beside them, and those need one more to be normalised as in the whole level.
    top = max(band.start - 2, 0)
    bottom = min(band.stop + template.window.rows + 1, grid.rows + 2 * row_padding)
    shape = (len(template.weights), bottom - top, grid.columns + 2 * column_padding)
    check_memory("one band of this scan", 4 * math.prod(shape))
    channels = np.empty(shape, np.float32)
    # Past the border lies something between blank and average, which counts mildly against a window.
    channels.reshape(len(channels), -1)[...] = template.mean[:, None] * ((1 + filling) / 2)
    first = max(top, row_padding)
    last = min(bottom, row_padding + grid.rows)
    inside = channels[:, first - top : last - top, column_padding : column_padding + grid.columns]
    pyramid.fill_rows(band.level, first - row_padding, inside)
    return channels, top


def _band_maxima(response: np.ndarray, band: Band, top: int, least_response: float) -> np.ndarray:
    """Rows of `_MAXIMUM`, from a response that starts at row `top` of the level's."""
    most = ceil_div(response.shape[0], 2) * ceil_div(response.shape[1], 2)  # no two peaks are neighbours
    rows = np.empty((most, _MAXIMUM_FLOATS))
    count = local_maxima(response, least_response, band.start - top, band.stop - top, rows)
    rows = rows[:count].copy()
    if top:
        _named(rows)["point"] += (0, top)
    return rows


def _named(rows: np.ndarray) -> np.ndarray:
    """A view with the fields of `_MAXIMUM`. Plain rows are quicker to join and sort."""
    return rows.reshape(-1).view(_MAXIMUM)
