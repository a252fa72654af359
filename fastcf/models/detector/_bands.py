"""Planning a scan: which levels of a pyramid it covers, cut into bands of rows for threads to take."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from fastcf._runtime import ceil_div, threads_for
from fastcf.features import Pyramid
from fastcf.geometry import Grid
from fastcf.models.detector._template import SCORING, Template


@dataclass(frozen=True)
class BandSettings:
    band_cells: int = 100_000  # larger levels are cut up, so memory does not grow with the image
    most_cells: int = 2**29  # a larger scan takes minutes, and nearly always comes from a mistaken size
    weight_nanoseconds: float = 0.01  # for one weight at one position, against about 1 for one pixel's features


BANDS = BandSettings()


class Band(NamedTuple):
    """Rows `start:stop` of the response to one padded level."""

    level: int
    grid: Grid  # the whole level's cells
    start: int
    stop: int


class _LevelSize(NamedTuple):
    level: int
    grid: Grid
    rows: int  # of the response
    columns: int  # of the padded channels


def plan_bands(template: Template, pyramid: Pyramid, smallest: float, largest: float) -> tuple[list[Band], float]:
    """The bands that hold boxes from `smallest` to `largest` pixels tall, and roughly their nanoseconds."""
    levels = _levels(template, pyramid, smallest, largest)
    cells = sum(level.rows * level.columns for level in levels)
    if cells > BANDS.most_cells:
        raise ValueError(
            f"finding objects {smallest:.3g} pixels tall in this image would need {cells:,} cells "
            f"({4 * cells * len(template.weights) / 2**30:,.0f} GiB of channels); the limit is {BANDS.most_cells:,}. "
            "Raise min_size"
        )
    nanoseconds = cells * (pyramid.extractor.cell_size**2 + BANDS.weight_nanoseconds * template.weights.size)
    # A user's function may depend on all that it sees, so its bands must not vary with the threads.
    threads = threads_for(nanoseconds) if pyramid.extractor.is_fhog else 1
    band_cells = min(BANDS.band_cells, max(cells // threads, 1))
    bands = []
    for level, grid, rows, columns in levels:
        most_bands = rows // (2 * template.window.rows)  # neighbours overlap by the window's height
        n_bands = max(1, min(ceil_div(rows * columns, band_cells), most_bands))
        cuts = [rows * part // n_bands for part in range(n_bands + 1)]
        bands += [Band(level, grid, start, stop) for start, stop in pairwise(cuts)]
    return bands, nanoseconds


def _levels(template: Template, pyramid: Pyramid, smallest: float, largest: float) -> list[_LevelSize]:
    window = template.window
    image = pyramid.octaves
    coarsest_cell = min(image.height / window.box_height, image.width / window.box_width) / (1 - SCORING.overhang)
    levels = []
    for index in pyramid.indices(smallest / window.box_height, min(largest / window.box_height, coarsest_cell)):
        grid = pyramid.grid(index)
        rows = grid.rows + 2 * template.row_padding - window.rows + 1
        columns = grid.columns + 2 * template.column_padding
        if rows > 0 and columns >= window.columns:
            levels.append(_LevelSize(index, grid, rows, columns))
    return levels
