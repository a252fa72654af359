"""Drawing background statistics and positive windows from the training images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress
from fastcf.features import FHOG_MIRROR, Extractor, Octaves, centred_grid, copy_channels, mirror_fhog
from fastcf.geometry import Grid
from fastcf.models.detector._examples import LabelledImage, all_boxes
from fastcf.models.detector._window import Window, box_centres
from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class StatisticsSettings:
    total_cells: int = 120_000  # bounds the time, however many images there are
    map_side: int = 96  # cells; larger images give only a part, so that many images contribute
    image_overhead: int = 500  # what reading an image costs, in cells
    scales: int = 3  # from a little under the typical object's to a little over
    scale_step: float = 1.5
    all_scales_cost: float = 1.5  # as a multiple of the finest one's cells


@dataclass(frozen=True)
class PositiveSettings:
    most_windows: int = 1500  # bounds memory and the time of each solve
    wanted_windows: int = 800  # fewer boxes are jittered several times to reach this
    most_copies: int = 12  # of one box; further jitters repeat each other
    # As far as a scan's nearest window can be from an object.
    shift: float = 0.5  # cells
    log_scale: float = 0.09


STATISTICS = StatisticsSettings()
POSITIVES = PositiveSettings()


class Positives(NamedTuple):
    """Jittered windows, and for each the image and box that it came from and that box's height."""

    windows: np.ndarray
    image_indices: np.ndarray
    box_indices: np.ndarray
    heights: np.ndarray


class Sampler:
    """Turns images into centred windows. With `mirror`, every window also stands for its mirror image."""

    def __init__(self, extractor: Extractor, window: Window, mirror: bool, rng: np.random.Generator) -> None:
        self._extractor = extractor
        self._window = window
        self._rng = rng
        # A symmetric template scores a window and its mirror image as it scores their mean, which halves the work.
        self._averages_mirrors = mirror and extractor.is_fhog
        self._mirrorings = (False, True) if mirror and not self._averages_mirrors else (False,)

    def statistics(self, images: list[LabelledImage], cell: float) -> StationaryStats:
        """Statistics of enough images, with cells of `cell` pixels and a few larger sizes."""
        chosen = []
        cells = 0.0
        for index in self._rng.permutation(len(images)):
            chosen.append((images[index], self._rng.random(2)))
            map_shape = np.minimum(np.divide(images[index].shape, cell), STATISTICS.map_side)
            cells += STATISTICS.image_overhead + STATISTICS.all_scales_cost * np.prod(map_shape)
            if cells > STATISTICS.total_cells:
                break
        stats = StationaryStats(self._window.shape, self._extractor.settings)
        for maps in map_with_progress(lambda job: list(self._maps(*job, cell)), chosen, "statistics"):
            for channels in maps:
                stats.update(channels)
        return stats

    def _maps(self, image: LabelledImage, placement: np.ndarray, cell: float) -> Iterator[np.ndarray]:
        """Channels at each scale, of the part that lies the fractions `placement` down and across."""
        octaves = Octaves(image.pixels())
        down, across = placement
        for scale in range(STATISTICS.scales):
            grid = centred_grid(octaves, cell * STATISTICS.scale_step**scale)
            if scale > 0 and (grid.rows < self._window.rows or grid.columns < self._window.columns):
                continue
            rows, columns = min(grid.rows, STATISTICS.map_side), min(grid.columns, STATISTICS.map_side)
            top, left = int(down * (grid.rows - rows + 1)), int(across * (grid.columns - columns + 1))
            yield self._extractor.on_grid(octaves, grid.part(top, left, rows, columns))

    def moments(self, stats: StationaryStats) -> tuple[np.ndarray, np.ndarray]:
        """The float32 mean and covariance, including the mirrored images' if mirrors are averaged."""
        mean = stats.mean.astype(np.float32)
        g = stats.covariance().astype(np.float32, copy=False)
        if not self._averages_mirrors:
            return mean, g
        return (mean + mean[FHOG_MIRROR]) / 2, (g + mirror_fhog(g[FHOG_MIRROR])) / 2

    def centre(self, windows: np.ndarray, mean: np.ndarray) -> None:
        """Subtract the mean in place, and average in the mirror images."""
        windows -= mean[:, None, None]
        if self._averages_mirrors:
            windows += mirror_fhog(windows)
            windows *= 0.5

    def positives(self, images: list[LabelledImage], mean: np.ndarray) -> Positives:
        """Centred windows on a bounded sample of the boxes."""
        boxes, owners = all_boxes(images)
        box_indices, shifts, log_scales = self._jitters(len(boxes))
        image_indices = owners[box_indices]
        fitting_cells = self._window.cell_for(boxes[box_indices])
        cells = fitting_cells * np.exp(log_scales)
        centres = box_centres(boxes[box_indices]) + shifts * cells[:, None]
        views = len(self._mirrorings)
        windows = np.empty((len(box_indices), views, len(mean), *self._window.shape), np.float32)

        def cut_from_one_image(rows: np.ndarray) -> None:
            octaves = Octaves(images[image_indices[rows[0]]].pixels())
            for row in rows.tolist():
                x, y = centres[row].tolist()
                self._cut(octaves, x, y, float(cells[row]), mean, windows[row])
            self.centre(windows[rows[0] : rows[-1] + 1], mean)

        rows_by_image = np.split(np.arange(len(box_indices)), np.flatnonzero(np.diff(image_indices)) + 1)
        for _ in map_with_progress(cut_from_one_image, rows_by_image, "positives"):
            pass
        return Positives(
            windows=windows.reshape(-1, len(mean), *self._window.shape),
            image_indices=image_indices.repeat(views),
            box_indices=box_indices.repeat(views),
            heights=(fitting_cells * self._window.box_height).repeat(views),
        )

    def _jitters(self, n_boxes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each window: its box's index, in rising order; its (x, y) shift in cells; the log of its scale."""
        most = POSITIVES.most_windows // len(self._mirrorings)
        copies = min(round(POSITIVES.wanted_windows / n_boxes), most // n_boxes, POSITIVES.most_copies)
        copies = max(copies, 1)
        box_indices = np.sort(self._rng.permutation(n_boxes)[:most]).repeat(copies)
        draws = self._rng.uniform(-1, 1, (len(box_indices), 3))
        if copies > 1:
            draws[::copies] = 0  # each box's first copy is exact
        x, y, scale = draws.T
        return box_indices, POSITIVES.shift * np.column_stack([x, y]), POSITIVES.log_scale * scale

    def _cut(self, image: Octaves, x: float, y: float, cell: float, mean: np.ndarray, out: np.ndarray) -> None:
        """Write each view of the window centred on (x, y) into `out`."""
        grid = self._window.grid_at(x, y, cell)
        crosses_border = min(grid.x, grid.y) < 0 or 2 * x - grid.x > image.width or 2 * y - grid.y > image.height
        for mirrored, window in zip(self._mirrorings, out, strict=True):
            channels = self._extractor.on_grid(image, grid.grown(1), mirrored=mirrored)
            copy_channels(channels[:, 1:-1, 1:-1], window)
            if crosses_border:
                # Cells outside the image are unknown, so they get the mean and teach nothing.
                outside = _cells_outside(grid, image)
                window[:, outside[:, ::-1] if mirrored else outside] = mean[:, None]


def _cells_outside(grid: Grid, image: Octaves) -> np.ndarray:
    xs = grid.x + (np.arange(grid.columns) + 0.5) * grid.x_step
    ys = grid.y + (np.arange(grid.rows) + 0.5) * grid.y_step
    return ((ys < 0) | (ys > image.height))[:, None] | (xs < 0) | (xs > image.width)
