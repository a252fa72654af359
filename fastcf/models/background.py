"""Stationary statistics of photos, to reuse for any number of detectors."""

from collections.abc import Iterable

import numpy as np

from fastcf._extractors import Extractor, Features, as_extractor
from fastcf.models._inputs import Image, Images, over
from fastcf.solvers.stationary import StationaryStats


def background_stats(
    images: Iterable[Image],
    max_shape: tuple[int, int] = (24, 24),
    features: Features = "fhog",
    cell_size: int = 8,
) -> StationaryStats:
    """Gather the statistics of the channels of each photo, at its own size and unmirrored.

    Parameters
    ----------
    images : sequence of arrays or paths
        Paths are read one at a time. Photos under three cells a side are passed over.
    max_shape : (M, N)
        The largest template to serve. The default covers every template that a `Detector` chooses.
    features : "fhog" or callable
    cell_size : int
        The statistics record these two, and a `Detector` trained on them uses the same cell size.
    """
    photos, extractor = Images(images), as_extractor(features, cell_size)
    stats = gather(photos, extractor, max_shape)
    if not stats.count:
        raise ValueError(f"images must be at least three cells ({3 * cell_size} pixels) a side, but none is")
    return stats


def gather(photos: Images, extractor: Extractor, max_shape: tuple[int, int]) -> StationaryStats:
    def channels_of(index: int) -> np.ndarray | None:
        pixels = photos.pixels(index)
        return extractor.of_image(pixels) if min(pixels.shape[:2]) >= 3 * extractor.cell_size else None

    stats = StationaryStats(max_shape, extractor.settings)
    for channels in over(channels_of, range(len(photos)), "statistics"):
        if channels is not None:
            stats.update(channels)
    return stats
