"""Stationary statistics of images, to reuse for any number of detectors."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

import fastcf  # its names load on first use, so a hint may name a solver without importing Numba
from fastcf._runtime import map_with_progress
from fastcf.features import CELL_SIZE, Extractor, Features, as_extractor
from fastcf.models._inputs import Image, Images

OnError = Callable[[Exception], object]

_FUNCTION_CELL_SIZE = 8  # that of a function which calls `fhog` with its defaults
_FEWEST_CELLS = 3  # a side; FHOG drops one at each border


def background_stats(
    images: Iterable[Image],
    max_shape: tuple[int, int] = (26, 26),
    features: Features = "fhog",
    cell_size: int | None = None,
    *,
    on_error: OnError | None = None,
) -> fastcf.StationaryStats:
    """Gather the statistics of the channels of each image, at its own size and unmirrored.

    Parameters
    ----------
    images : sequence of arrays or paths
        Paths are read one at a time. Images under three cells a side are passed over.
    max_shape : (M, N)
        The largest template to serve. The default covers every template that a `Detector` chooses.
    features : "fhog" or callable
    cell_size : int, optional
        The default is 5 for FHOG, as in `Detector`, and 8 for a function. The statistics record these two,
        with a fingerprint of a function's output, and a `Detector` trained on them uses the same cell size.
    on_error : callable, optional
        Pass over unreadable images, and call this with the error of each. By default it is raised.

    Returns
    -------
    StationaryStats
    """
    extractor = statistics_extractor(features, cell_size)
    return not_empty(gather(Images(images), extractor, max_shape, on_error), extractor.cell_size)


def statistics_extractor(features: Features, cell_size: int | None) -> Extractor:
    """Check the `features` and `cell_size` given for statistics, and fill in the default size."""
    extractor = as_extractor(features, _FUNCTION_CELL_SIZE if cell_size is None else cell_size)
    return as_extractor(features, CELL_SIZE) if cell_size is None and extractor.is_fhog else extractor


def not_empty(stats: fastcf.StationaryStats, cell_size: int) -> fastcf.StationaryStats:
    """Return `stats`, unless every image was passed over."""
    if not stats.count:
        least = _FEWEST_CELLS * cell_size
        raise ValueError(f"no image is both readable and at least three cells ({least} pixels) a side")
    return stats


def gather(
    images: Images, extractor: Extractor, max_shape: tuple[int, int], on_error: OnError | None
) -> fastcf.StationaryStats:
    """Sum the statistics of `images` in this process. The result may be empty."""
    from fastcf.solvers import StationaryStats  # imports Numba

    def channels_of(index: int) -> np.ndarray | Exception | None:
        try:
            pixels = images.pixels(index)
        except (OSError, ValueError) as error:
            if on_error is None:
                raise
            return error.with_traceback(None)
        if min(pixels.shape[:2]) < _FEWEST_CELLS * extractor.cell_size:
            return None
        return extractor.of_image(pixels)

    stats = StationaryStats(max_shape, extractor.settings)
    for result in map_with_progress(channels_of, range(len(images)), "statistics"):
        if isinstance(result, np.ndarray):
            stats.update(result)
        elif result is not None and on_error:
            on_error(result)
    return stats
