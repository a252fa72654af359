"""Planning a scan: which templates each level of a pyramid needs, cut into bands of rows for threads to take."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcf._runtime import ceil_div, threads_for
from fastcf.features import Pyramid
from fastcf.geometry import Grid
from fastcf.models.detector._bank import Bank
from fastcf.models.detector._template import SCORING, Template


@dataclass(frozen=True)
class BandSettings:
    band_cells: int = 50_000  # larger levels are cut up, so memory does not grow with the image
    custom_band_cells: int = 100_000  # saved detectors rely on it, since a user's function may see the cuts
    most_cells: int = 2**29  # a larger scan takes minutes, and nearly always comes from a mistaken size
    weight_nanoseconds: float = 0.01  # for one weight at one position, against about 1 for one pixel's features


BANDS = BandSettings()


class Band(NamedTuple):
    """Rows `start:stop` of a bank's responses to one padded level."""

    level: int
    grid: Grid  # the whole level's cells
    bank: Bank
    start: int
    stop: int

    @property
    def cells(self) -> int:
        return (self.stop - self.start) * (self.grid.columns + 2 * self.bank.column_padding)


class Planner:
    """Plans the scans of any number of images, and keeps the banks that it makes for them."""

    def __init__(self, templates: Sequence[Template], mean: np.ndarray) -> None:
        self._templates = templates
        self._mean = mean
        self._banks: dict[tuple[int, ...], Bank] = {}

    def bands(self, pyramid: Pyramid, top: float, bottom: float) -> tuple[list[Band], float]:
        """The bands that hold the boxes centred from `top` to `bottom`, and roughly their nanoseconds."""
        levels = list(self._levels(pyramid, top, bottom))
        cells = sum(level.cells for level in levels)
        if cells > BANDS.most_cells:
            smallest = min(template.min_size for template in self._templates)
            raise ValueError(
                f"finding objects {smallest:.3g} pixels tall in this image would need {cells:,} cells "
                f"({4 * cells * len(self._mean) / 2**30:,.0f} GiB of channels); the limit is {BANDS.most_cells:,}. "
                "Raise min_size"
            )
        pixels = pyramid.extractor.cell_size**2
        nanoseconds = sum(level.cells * (pixels + BANDS.weight_nanoseconds * level.bank.size) for level in levels)
        if pyramid.extractor.is_fhog:
            band_cells = min(BANDS.band_cells, max(cells // threads_for(nanoseconds), 1))
        else:
            band_cells = BANDS.custom_band_cells
        bands = []
        for level in levels:
            rows = level.stop - level.start
            most_bands = rows // (2 * level.bank.rows)  # neighbours overlap by the window's height
            n_bands = max(1, min(ceil_div(level.cells, band_cells), most_bands))
            cuts = [level.start + rows * part // n_bands for part in range(n_bands + 1)]
            bands += [level._replace(start=start, stop=stop) for start, stop in pairwise(cuts)]
        return bands, nanoseconds

    def _levels(self, pyramid: Pyramid, top: float, bottom: float) -> Iterator[Band]:
        """One band a level, finest first."""
        members = defaultdict(list)
        for index, template in enumerate(self._templates):
            for level in _level_range(template, pyramid):
                members[level].append(index)
        for level in sorted(members):
            bank = self._bank(tuple(members[level]))
            grid = pyramid.grid(level)
            rows = grid.rows + 2 * bank.row_padding - bank.rows + 1
            first_centre = grid.y + (bank.rows / 2 - bank.row_padding) * grid.y_step
            # A peak lies within a cell of its box's centre.
            start = math.floor(min(max((top - first_centre) / grid.y_step - 1, 0), rows))
            stop = math.ceil(min(max((bottom - first_centre) / grid.y_step + 1, 0), rows))
            if start < stop and grid.columns + 2 * bank.column_padding >= bank.columns:
                yield Band(level, grid, bank, start, stop)

    def _bank(self, members: tuple[int, ...]) -> Bank:
        if members not in self._banks:
            self._banks[members] = Bank(self._templates, members, self._mean)
        return self._banks[members]


def _level_range(template: Template, pyramid: Pyramid) -> range:
    height, width = template.window.upright_box
    coarsest_cell = min(pyramid.octaves.height / height, pyramid.octaves.width / width) / (1 - SCORING.overhang)
    box_height, _ = template.box_shape
    return pyramid.indices(template.min_size / box_height, min(template.max_size / box_height, coarsest_cell))
