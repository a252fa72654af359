"""The training photos of a detector, and the windows and statistics drawn from them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress, progress
from fastcf.features import FHOG_MIRROR, Extractor, Octaves, centred_grid, copy_channels, mirror_fhog
from fastcf.geometry import check_inside, covered, iou
from fastcf.models._inputs import Images
from fastcf.models.detector._window import Window
from fastcf.solvers import StationaryStats

_POSITIVES, _WANTED_POSITIVES, _MOST_COPIES = 1500, 800, 12
_SHIFT, _LOG_SCALE = 0.5, 0.09  # as far as a scan's nearest window can be from an object
_STATISTICS_CELLS, _MAP_SIDE = 120_000, 96


class Photo(NamedTuple):
    images: Images
    position: int
    shape: tuple[int, int]
    boxes: np.ndarray
    ignore: np.ndarray

    def pixels(self) -> np.ndarray:
        return self.images.pixels(self.position)

    def is_false(self, boxes: np.ndarray, overlap: float) -> np.ndarray:
        """Which boxes are neither on an object nor mostly inside an ignore region."""
        clear = (iou(boxes, self.boxes) < overlap).all(axis=1)
        if len(self.ignore):
            clear &= (covered(boxes, self.ignore) < 0.5).all(axis=1) & (iou(boxes, self.ignore) < overlap).all(axis=1)
        return np.asarray(clear)


def labelled_photos(images: Images, boxes: Iterable | None, ignore: Iterable | None) -> list[Photo]:
    """Check every image's header and boxes, before any long work starts."""
    labels = zip(images.boxes(boxes, "boxes"), images.boxes(ignore, "ignore"), strict=True)
    photos = [
        Photo(images, index, images.shape(index), *pair)
        for index, pair in enumerate(progress(labels, len(images), "checking"))
    ]
    for photo in photos:
        check_inside(photo.boxes, photo.shape, images.name(photo.position))
    return photos


class Positives(NamedTuple):
    """Jittered windows, and for each the photo and box that it came from and its box's height."""

    windows: np.ndarray
    photos: np.ndarray
    boxes: np.ndarray
    heights: np.ndarray


class Sampler:
    """Turns photos into centred windows. With `mirror`, every window also stands for its mirror image."""

    def __init__(self, extractor: Extractor, window: Window, mirror: bool, rng: np.random.Generator) -> None:
        self._extractor, self._window, self._rng = extractor, window, rng
        # A symmetric template scores a window and its mirror image as it scores their mean, which halves the work.
        self.folds_mirrors = mirror and extractor.is_fhog
        self._views = (False, True) if mirror and not self.folds_mirrors else (False,)

    def statistics(self, photos: list[Photo], cell: float) -> StationaryStats:
        """Statistics of enough photos, at the scales that objects with cells of about this size are seen at."""
        chosen, cells = [], 0.0
        for index in self._rng.permutation(len(photos)):
            chosen.append((photos[index], self._rng.random(2)))
            cells += 500 + 1.5 * np.prod(np.minimum(np.divide(photos[index].shape, cell), _MAP_SIDE))
            if cells > _STATISTICS_CELLS:
                break
        stats = StationaryStats(self._window.shape, self._extractor.settings)
        for maps in map_with_progress(lambda job: list(self._maps(*job, cell)), chosen, "statistics"):
            for channels in maps:
                stats.update(channels)
        return stats

    def _maps(self, photo: Photo, corner: np.ndarray, cell: float) -> Iterator[np.ndarray]:
        image = Octaves(photo.pixels())
        for step in range(3):
            grid = centred_grid(image, cell * 1.5**step)
            if step == 0 or (grid.rows >= self._window.rows and grid.columns >= self._window.columns):
                rows, columns = min(grid.rows, _MAP_SIDE), min(grid.columns, _MAP_SIDE)
                top, left = (int(corner[0] * (grid.rows - rows + 1)), int(corner[1] * (grid.columns - columns + 1)))
                yield self._extractor.on_grid(image, grid.part(top, left, rows, columns))

    def moments(self, stats: StationaryStats) -> tuple[np.ndarray, np.ndarray]:
        """The float32 mean and covariance, including the mirrored photos' if mirrors are folded."""
        mean, g = stats.mean.astype(np.float32), stats.covariance().astype(np.float32, copy=False)
        if not self.folds_mirrors:
            return mean, g
        return (mean + mean[FHOG_MIRROR]) / 2, (g + mirror_fhog(g[FHOG_MIRROR])) / 2

    def centred(self, windows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Centre in place, and fold in the mirror images."""
        windows -= mean[:, None, None]
        if self.folds_mirrors:
            windows += mirror_fhog(windows)
            windows *= 0.5
        return windows

    def positives(self, photos: list[Photo], mean: np.ndarray) -> Positives:
        owners = np.repeat(np.arange(len(photos)), [len(photo.boxes) for photo in photos])
        boxes = np.concatenate([photo.boxes for photo in photos])
        wanted = min(round(_WANTED_POSITIVES / len(boxes)), _POSITIVES // (len(boxes) * len(self._views)))
        copies = min(max(wanted, 1), _MOST_COPIES)
        chosen = np.sort(self._rng.permutation(len(boxes))[: _POSITIVES // len(self._views)]).repeat(copies)
        jitter = self._rng.uniform(-1, 1, (len(chosen), 3)) * (_SHIFT, _SHIFT, _LOG_SCALE)
        if copies > 1:
            jitter[::copies] = 0
        fitting = self._window.cell_for(boxes[chosen])
        cells = fitting * np.exp(jitter[:, 2])
        centres = (boxes[chosen, :2] + boxes[chosen, 2:]) / 2 + jitter[:, :2] * cells[:, None]
        windows = np.empty((len(chosen), len(self._views), len(mean), *self._window.shape), np.float32)

        def cut(rows: np.ndarray) -> None:
            image = Octaves(photos[owners[chosen[rows[0]]]].pixels())
            for row in rows.tolist():
                self._cut(image, float(centres[row, 0]), float(centres[row, 1]), float(cells[row]), mean, windows[row])
            self.centred(windows[rows[0] : rows[-1] + 1], mean)

        for _ in map_with_progress(
            cut, np.split(np.arange(len(chosen)), np.flatnonzero(np.diff(owners[chosen])) + 1), "positives"
        ):
            pass
        facts = (owners[chosen], chosen, fitting * self._window.box_height)
        return Positives(windows.reshape(-1, *windows.shape[2:]), *(fact.repeat(len(self._views)) for fact in facts))

    def _cut(self, image: Octaves, x: float, y: float, cell: float, mean: np.ndarray, out: np.ndarray) -> None:
        grid = self._window.grid_at(x, y, cell)
        for mirrored, window in zip(self._views, out, strict=True):
            copy_channels(self._extractor.on_grid(image, grid.grown(1), mirrored=mirrored)[:, 1:-1, 1:-1], window)
            if min(grid.x, grid.y) < 0 or 2 * x - grid.x > image.width or 2 * y - grid.y > image.height:
                # Cells outside the image are unknown, so they get the mean and teach nothing.
                xs, ys = (grid.x + (np.arange(grid.columns) + 0.5) * cell, grid.y + (np.arange(grid.rows) + 0.5) * cell)
                outside = ((ys < 0) | (ys > image.height))[:, None] | (xs < 0) | (xs > image.width)
                window[:, outside[:, ::-1] if mirrored else outside] = mean[:, None]
