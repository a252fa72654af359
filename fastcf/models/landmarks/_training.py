"""The steps of training a landmark localiser."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from fastcf._runtime import batches, check_memory, map_with_progress
from fastcf.models.landmarks._cascade import learn_refinement
from fastcf.models.landmarks._crops import in_crop, offsets_in_boxes
from fastcf.models.landmarks._filters import Options
from fastcf.models.landmarks._learned import Learned
from fastcf.models.landmarks._objects import Objects, is_labelled
from fastcf.models.landmarks._shape import as_shapes
from fastcf.models.landmarks._sums import AveragedSums, SharedSums
from fastcf.models.landmarks._views import Example, Reservoir, view_of


@dataclass(frozen=True)
class TrainingSettings:
    batch: int = 16  # samples; enough to spread the cost of a pass over the sums
    # The regressions are learned afresh each time the examples grow by this factor, so that a stream of small
    # batches costs little more than one `fit`.
    growth: float = 1.1


TRAINING = TrainingSettings()


def train(objects: Objects, points: np.ndarray, options: Options, earlier: Learned | None) -> Learned:
    """Learn from (N, L, 2) points, adding to what was learned `earlier`."""
    _check_memory(is_labelled(points), options)
    n_points = points.shape[1]
    sums = options.method.sums(earlier.sums_ if earlier else [], n_points, options.reg)
    reservoir = None
    if options.view_side is not None:
        reservoir = Reservoir(earlier.examples_ if earlier else None, options.view_side, options.seed)

    counts = _accumulate(objects, points, options, sums, reservoir)
    if earlier is not None:
        counts += earlier.counts_
    filters = np.zeros((n_points, options.method.n_channels, options.size, options.size), np.float32)
    for point, h in sums.filters().items():
        filters[point] = h

    if reservoir is None:
        return Learned(filters, options.span, counts, sums.state(), None, None, None, None)
    refinement, report = _refinement(reservoir, options, earlier)
    return Learned(filters, options.span, counts, sums.state(), reservoir.side, reservoir.state(), refinement, report)


def _accumulate(
    objects: Objects, points: np.ndarray, options: Options, sums: SharedSums | AveragedSums, reservoir: Reservoir | None
) -> np.ndarray:
    """Read each image once, for the sums and the reservoir. Return how many samples showed each point."""
    offsets = offsets_in_boxes(points, objects.boxes)
    shown = in_crop(offsets, options.span)
    shapes = as_shapes(points)[:, :, 0]
    places = [reservoir.reserve() if reservoir and _has_extent(shape) else None for shape in shapes]
    # Exact filters need sums of their own for each pattern of missing points. Rough ones share theirs: a missing
    # point's target is zero, which in the mean only scales its filter.
    counted = shown if reservoir is None else np.broadcast_to(shown.any(axis=1, keepdims=True), shown.shape)

    def prepare(batch: range) -> tuple[range, np.ndarray, np.ndarray, list[tuple[int, Example]]]:
        channels = []
        kept = []
        for image_index, indices in groupby(batch, objects.image_indices.__getitem__):
            pixels = objects.images.pixels(image_index)
            for index in indices:
                box = objects.boxes[index]
                channels.append(options.channels(pixels, box))
                if reservoir and (place := places[index]) is not None:
                    view = view_of(pixels, box, options.span, reservoir.side)
                    kept.append((place, Example(view.pixels, view.box_from_image(box), view.from_image(shapes[index]))))
        return batch, np.array(channels), options.targets(offsets[batch]), kept

    for batch, x, y, kept in map_with_progress(prepare, batches(len(points), TRAINING.batch), "training"):
        sums.update(x, y, counted[batch])
        if reservoir:
            for place, example in kept:
                reservoir.put(place, example)
    return shown.sum(axis=0, dtype=np.int64)


def _has_extent(shape: np.ndarray) -> bool:
    """Whether two labelled points differ, without which it has no size or direction."""
    labelled = shape[~np.isnan(shape)]
    return bool((labelled != labelled[:1]).any())


def _refinement(
    reservoir: Reservoir, options: Options, earlier: Learned | None
) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
    """The values of `refinement_` and `report_`."""
    if earlier and earlier.report_ and reservoir.offered < TRAINING.growth * earlier.report_["objects"]:
        return earlier.refinement_, earlier.report_
    refinement, errors = learn_refinement(reservoir.examples, options)
    if not errors:
        return None, None
    return refinement._asdict() if refinement else None, {"objects": reservoir.offered, "errors": tuple(errors)}


def _check_memory(labelled: np.ndarray, options: Options) -> None:
    n_points = labelled.shape[1]
    n_channels = options.method.n_channels
    n_groups = 1 if options.view_side else np.unique(labelled, axis=1).shape[1]
    sum_planes = n_channels * (n_points + n_groups * n_channels / 2)
    target_planes = TRAINING.batch * n_points / 2
    size = 8 * (sum_planes + target_planes) * options.size**2
    check_memory(f"training {n_points} points at size {options.size}", size)
