"""The stationary statistics that all of a detector's templates share."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from fastcf._runtime import check_memory, map_with_progress
from fastcf.features import FHOG_MIRROR, Extractor, Octaves, centred_grid, mirror_fhog
from fastcf.models.detector._examples import LabelledImage, TrainingSet
from fastcf.models.detector._layout import View, are_crops
from fastcf.models.detector._methods import Background
from fastcf.models.detector._options import Options
from fastcf.models.detector._window import MAX_SIDE
from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class StatisticsSettings:
    total_cells: int = 120_000  # bounds the time, however many images there are
    enough_cells: int = 5_000  # fewer cannot fix a covariance, so the training images are added
    map_side: int = 96  # cells; larger images give only a part, so that many images contribute
    image_overhead: int = 500  # what reading an image costs, in cells
    scales: tuple[float, ...] = (0.7, 1.05, 1.6)  # of the typical object's cells
    fhog_reg: float = 0.01  # Valmadre's value
    least_side: int = 4  # cells; statistics for less cannot serve a useful template
    held_windows: int = 6000  # for the memory limit: the positives and negatives, and their centred copies


STATISTICS = StatisticsSettings()


def largest_template(given: StationaryStats | None, options: Options) -> tuple[int, int]:
    """The most rows and columns that the statistics can serve."""
    if given is None:
        return MAX_SIDE, MAX_SIDE
    margins = 2 * options.method.margin
    rows, columns = (side - margins for side in given.max_shape)
    least_rows, least_columns = options.shape or (STATISTICS.least_side, STATISTICS.least_side)
    if rows < least_rows or columns < least_columns:
        raise ValueError(
            f"background has max_shape {given.max_shape}, but this detector needs at least "
            f"{(least_rows + margins, least_columns + margins)}"
        )
    return min(rows, MAX_SIDE), min(columns, MAX_SIDE)


def learn_background(
    data: TrainingSet, given: StationaryStats | None, views: list[View], options: Options, rng: np.random.Generator
) -> Background:
    """Use the statistics that were `given`, if they are enough; otherwise gather some from the images."""
    shapes = [window.grown(options.method.margin).shape for view in views for window in view.windows]
    rows, columns = np.max(shapes, axis=0).tolist()
    cell = float(np.median(np.concatenate([v.windows[0].cell_for(data.objects.boxes[v.members]) for v in views])))
    stats = StationaryStats((rows, columns), options.extractor.settings)
    if given is not None:
        stats = given if given.count >= STATISTICS.enough_cells else deepcopy(given)
    # Crops are nearly all object, so they are the last resort.
    crops = are_crops(data)
    scenes = [image for image in data.images if not (crops and len(image.boxes))]
    for images in (scenes, [image for image in data.images if crops and len(image.boxes)]):
        if stats.count < STATISTICS.enough_cells:
            _gather(stats, images, cell, options.extractor, rng)

    mean = stats.mean.astype(np.float32)
    g = stats.covariance().astype(np.float32, copy=False)
    held_bytes = 4 * STATISTICS.held_windows * len(mean) * rows * columns
    check_memory(f"training a template of {len(mean)} channels and {(rows, columns)} cells", held_bytes)
    if options.extractor.is_fhog and options.mirror is not False:
        mean = (mean + mean[FHOG_MIRROR]) / 2
        g = (g + mirror_fhog(g[FHOG_MIRROR])) / 2
    return Background(g, _default_reg(options.extractor, g) if options.reg is None else options.reg, mean)


def _gather(
    stats: StationaryStats, images: list[LabelledImage], cell: float, extractor: Extractor, rng: np.random.Generator
) -> None:
    chosen = []
    cells = 0.0
    for index in rng.permutation(len(images)):
        chosen.append((images[index], rng.random(2)))
        sides = np.divide.outer(images[index].shape, np.multiply(cell, STATISTICS.scales))
        cells += STATISTICS.image_overhead + np.minimum(sides, STATISTICS.map_side).prod(axis=0).sum()
        if cells > STATISTICS.total_cells:
            break
    for maps in map_with_progress(lambda job: list(_maps(*job, cell, extractor)), chosen, "statistics"):
        for channels in maps:
            stats.update(channels)


def _maps(image: LabelledImage, placement: np.ndarray, cell: float, extractor: Extractor) -> Iterator[np.ndarray]:
    """Channels at each scale, of the part that lies the fractions `placement` down and across."""
    octaves = Octaves(image.pixels())
    down, across = placement
    for scale in STATISTICS.scales:
        grid = centred_grid(octaves, cell * scale)
        rows, columns = min(grid.rows, STATISTICS.map_side), min(grid.columns, STATISTICS.map_side)
        top, left = int(down * (grid.rows - rows + 1)), int(across * (grid.columns - columns + 1))
        yield extractor.on_grid(octaves, grid.part(top, left, rows, columns))


def _default_reg(extractor: Extractor, g: np.ndarray) -> float:
    """The value for FHOG is close to its channels' mean variance, so other channels get theirs."""
    if extractor.is_fhog:
        return STATISTICS.fhog_reg
    at_zero_lag = g[:, :, g.shape[2] // 2, g.shape[3] // 2]
    return max(float(np.trace(at_zero_lag)) / len(g), 1e-12)
