"""The steps of training a landmark localiser."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fastcf._runtime import batches, check_memory, map_with_progress
from fastcf.correlation import gaussian_response
from fastcf.geometry import check_in_pixels, check_inside, whole_image
from fastcf.models._inputs import Images
from fastcf.models.landmarks._crops import crop_of, offsets_in_boxes
from fastcf.models.landmarks._methods import Method
from fastcf.models.landmarks._sums import SumsState

_BATCH = 16  # samples; enough to spread the cost of a pass over the sums


class Objects(NamedTuple):
    """The N objects in the training images."""

    images: Images
    image_indices: list[int]
    boxes: np.ndarray


class Options(NamedTuple):
    """A localiser's checked settings, with its defaults filled in."""

    method: Method
    size: int
    span: float
    sigma: float
    reg: float


@dataclass(frozen=True)
class Learned:
    """The attributes that `LandmarkLocalizer` documents, and the sums from which `partial_fit` carries on."""

    filters_: np.ndarray
    span_: float
    counts_: np.ndarray
    sums_: SumsState


def find_objects(images: Images, boxes: Iterable | None) -> Objects:
    """Check the boxes against their images. Without boxes, each whole image is one object."""
    shapes = [images.shape(index) for index in range(len(images))]
    by_image = [whole_image(shape) for shape in shapes] if boxes is None else images.boxes(boxes, "boxes")
    for index, shape in enumerate(shapes):
        check_inside(by_image[index], shape, images.name(index))
    every_box = np.concatenate(by_image)
    if boxes is not None:
        check_in_pixels(every_box)
    return Objects(images, [index for index, found in enumerate(by_image) for _ in found], every_box)


def is_labelled(points: np.ndarray) -> np.ndarray:
    """Which of (N, L, 2) points are not missing."""
    return np.asarray(~np.isnan(points).any(axis=2))


def train(objects: Objects, points: np.ndarray, options: Options, earlier: Learned | None) -> Learned:
    """Learn a filter for each of the (N, L, 2) points, adding to any `earlier` sums."""
    method, size, span, sigma, reg = options
    n_objects, n_points, _ = points.shape
    _check_memory(is_labelled(points), options)
    offsets = offsets_in_boxes(points, objects.boxes)
    present = (np.abs(offsets) < span / 2).all(axis=2)  # not NaN, nor beyond the crop, where a peak would wrap around
    peaks = np.where(present[:, :, None], (offsets / span + 0.5) * size - 0.5, 0)

    def prepare(batch: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _channels(objects, batch, options), gaussian_response((size, size), peaks[batch], sigma), present[batch]

    sums = method.sums([] if earlier is None else earlier.sums_, n_points, reg)
    for batch in map_with_progress(prepare, batches(n_objects, _BATCH), "training"):
        sums.update(*batch)
    filters = np.zeros((n_points, method.n_channels, size, size), np.float32)
    for point, h in sums.filters().items():
        filters[point] = h
    counts = present.sum(axis=0, dtype=np.int64)
    if earlier is not None:
        counts += earlier.counts_
    return Learned(filters, span, counts, sums.state())


def _channels(objects: Objects, batch: range, options: Options) -> np.ndarray:
    channels = []
    for image_index, indices in groupby(batch, objects.image_indices.__getitem__):
        pixels = objects.images.pixels(image_index)
        for index in indices:
            channels.append(options.method.windowed(pixels, crop_of(objects.boxes[index], options.size, options.span)))
    return np.array(channels)


def _check_memory(labelled: np.ndarray, options: Options) -> None:
    n_points = labelled.shape[1]
    n_channels = options.method.n_channels
    n_groups = np.unique(labelled, axis=1).shape[1]  # points missing from different samples share no sums
    sum_planes = n_channels * (n_points + n_groups * n_channels / 2)
    target_planes = _BATCH * n_points / 2
    size = 8 * (sum_planes + target_planes) * options.size**2
    check_memory(f"training {n_points} points at size {options.size}", size)
