"""The first stage of detection: sliding templates over a pyramid, to find the peaks of their scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcf._runtime import ceil_div, check_memory, run_each
from fastcf.correlation import local_maxima
from fastcf.features import Pyramid
from fastcf.geometry import best_first
from fastcf.models.detector._bands import Band, Planner
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._poses import boxes_around
from fastcf.models.detector._template import Template, filling, gain_and_prior

_MAXIMUM_FLOATS = 5  # in a row that `local_maxima` writes: the refined (x, y), the response, and the whole place


class _Source(NamedTuple):
    """What turns the peaks of one template in one band into scored boxes."""

    template: float
    x: float  # the centre, in pixels, of a box whose peak is at (0, 0)
    y: float
    cell: float
    mean_response: float
    gain: float
    prior: float


class Scanner:
    """Templates that share a pyramid. With `credit_filling`, an object that fills its image scores more."""

    def __init__(self, templates: Sequence[Template], mean: np.ndarray, credit_filling: bool = True) -> None:
        self._templates = templates
        self._mean = mean
        self._credit_filling = credit_filling
        self._planner = Planner(templates, mean)
        self._box_sides = np.array([template.box_shape[::-1] for template in templates])
        self._angles = np.array([template.angle for template in templates], float)
        self._classes = np.array([template.class_index for template in templates])

    def scan(self, pyramid: Pyramid, least: float, top: float = -math.inf, bottom: float = math.inf) -> Candidates:
        """The peaks that score at least `least`, best first. All those centred from `top` to `bottom` are there."""
        bands, nanoseconds = self._planner.bands(pyramid, top, bottom)
        by_band = run_each(lambda band: self._scan_band(pyramid, band, least), bands, nanoseconds)
        return self._decoded([pair for pairs in by_band for pair in pairs])

    def _scan_band(self, pyramid: Pyramid, band: Band, least: float) -> list[tuple[_Source, np.ndarray]]:
        bank, grid = band.bank, band.grid
        cell = grid.x_step
        image = pyramid.octaves
        fillings = {box: filling(box[0] * cell, box[1] * cell, image.height, image.width) for box in bank.upright_boxes}
        channels, top = self._padded_channels(pyramid, band, max(fillings.values()))
        most = ceil_div(channels.shape[1], 2) * ceil_div(channels.shape[2], 2)  # no two peaks are neighbours
        maxima = np.empty((most, _MAXIMUM_FLOATS))
        found = []
        for member, response in bank.responses(channels):
            template = self._templates[member.template]
            gain, prior = gain_and_prior(template, cell * template.box_shape[0], fillings[member.upright_box])
            gain = gain if self._credit_filling else 1
            x = grid.x + member.x * cell
            y = grid.y + (member.y + top) * cell
            least_response = (least - prior) / gain + member.mean_response
            first = band.start - top + member.top
            count = local_maxima(response, least_response, first, first + band.stop - band.start, maxima)
            source = _Source(member.template, x, y, cell, member.mean_response, gain, prior)
            found.append((source, maxima[:count, :3].copy()))
        return found

    def _padded_channels(self, pyramid: Pyramid, band: Band, filled: float) -> tuple[np.ndarray, int]:
        """The channels that a band's responses need, and the row of the padded level at which they start."""
        grid = band.grid
        row_padding, column_padding = band.bank.row_padding, band.bank.column_padding
        # Peaks need the rows beside them, and those need one more to be normalised as in the whole level.
        top = max(band.start - 2, 0)
        bottom = min(band.stop + band.bank.rows + 1, grid.rows + 2 * row_padding)
        shape = (len(self._mean), bottom - top, grid.columns + 2 * column_padding)
        check_memory("one band of this scan", 4 * math.prod(shape))
        channels = np.empty(shape, np.float32)
        # Past the border lies something between blank and average, which counts mildly against a window.
        channels.reshape(len(channels), -1)[...] = self._mean[:, None] * ((1 + filled) / 2)
        first = max(top, row_padding)
        last = min(bottom, row_padding + grid.rows)
        if first < last:
            inside = channels[:, first - top : last - top, column_padding : column_padding + grid.columns]
            pyramid.fill_rows(band.level, first - row_padding, inside)
        return channels, top

    def _decoded(self, found: list[tuple[_Source, np.ndarray]]) -> Candidates:
        """From peaks in the cells of each band to boxes in the image's pixels."""
        sources = np.array([source for source, _ in found]).reshape(-1, len(_Source._fields))
        source = _Source(*np.repeat(sources.T, [len(maxima) for _, maxima in found], axis=1))
        x, y, responses = np.concatenate([np.empty((0, 3)), *(maxima for _, maxima in found)]).T
        evidence = (responses - source.mean_response) * source.gain
        scores = evidence + source.prior
        order = best_first(scores)
        templates = np.take(source.template, order).astype(np.intp)
        centres = np.column_stack([source.x + x * source.cell, source.y + y * source.cell])[order]
        boxes = boxes_around(centres, self._box_sides[templates] * np.take(source.cell, order)[:, None])
        angles = self._angles[templates]
        return Candidates(boxes, angles, self._classes[templates], templates, scores[order], evidence[order])
