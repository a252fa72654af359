"""Dividing the training images into folds, and choosing a bounded sample of their strips to scan."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from fastcf._runtime import map_with_progress
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._examples import LabelledImage, TrainingSet
from fastcf.models.detector._layout import View
from fastcf.models.detector._poses import box_centres

Result = TypeVar("Result")


@dataclass(frozen=True)
class RegionSettings:
    """Work is counted in cells of a scan's finest level."""

    folds: int = 3  # each costs a solve of every template and head
    total_cells: int = 5_000_000  # bounds the time and memory, however many images there are
    strip_cells: int = 100_000  # larger images are sampled in strips, so that many images contribute
    strip_overhead: int = 8_000  # what reading an image and refining its proposals cost
    even_share: float = 0.3  # of the sample, which is spread evenly; the rest follows each class's objects
    on_object: float = 0.3  # a window with this IoU goes with its object, whichever strip holds its own centre


REGIONS = RegionSettings()


class Region(NamedTuple):
    """A strip of an image, from `top` to `bottom`, which lies in one fold."""

    image_index: int
    image: LabelledImage
    top: float
    bottom: float
    fold: int
    weight: float = 1.0  # how many such strips it stands for

    @property
    def fraction(self) -> float:
        """Of its image."""
        height = self.image.shape[0]
        return max(min(self.bottom, height) - max(self.top, 0), 0) / height

    @property
    def objects(self) -> np.ndarray:
        """The indices of its objects among the image's."""
        return np.flatnonzero(self._holds(self.image.anchors))

    @property
    def span(self) -> tuple[float, float]:
        """The heights between which its windows are centred."""
        boxes = self.image.boxes[self.objects]
        return boxes[:, 1].min(initial=self.top), boxes[:, 3].max(initial=self.bottom)

    def own(self, found: Candidates) -> Candidates:
        """Those that no other strip would claim."""
        if self.top == -math.inf and self.bottom == math.inf:
            return found
        heights = box_centres(found.boxes)[:, 1]
        nearest, overlaps = self.image.nearest_objects(found.upright)
        on_object = overlaps >= REGIONS.on_object
        heights[on_object] = self.image.anchors[nearest[on_object]]
        return found[self._holds(heights)]

    def _holds(self, heights: np.ndarray) -> np.ndarray:
        return (self.top <= heights) & (heights < self.bottom)


def with_folds(data: TrainingSet) -> TrainingSet:
    """Give each fold whole images if there are enough, and otherwise strips with equal numbers of objects."""
    n_folds = min(REGIONS.folds, len(data.objects))
    image_folds = _image_folds(data, n_folds)
    cuts = [(-math.inf,) * fold + (math.inf,) * (n_folds - 1 - fold) for fold in image_folds.tolist()]
    with_objects = np.unique(data.objects.images)
    if len(with_objects) < n_folds:
        firsts = np.arange(1, n_folds) * len(data.objects) // n_folds  # the rank of each later fold's first object
        for index in with_objects:
            anchors = np.sort(data.images[index].anchors)
            between = np.concatenate([[-math.inf], (anchors[1:] + anchors[:-1]) / 2, [math.inf]])
            cuts[index] = tuple(between[np.clip(firsts, 0, len(anchors))].tolist())
            firsts -= len(anchors)
    return data.with_images(replace(image, fold_cuts=each) for image, each in zip(data.images, cuts, strict=True))


def _image_folds(data: TrainingSet, n_folds: int) -> np.ndarray:
    """Spread each image's rarest class over the folds. Neighbours stay together, since they are often near copies."""
    counts = data.class_counts
    rarest = np.array([min(image.classes, key=counts.__getitem__, default=-1) for image in data.images])
    folds = np.empty(len(rarest), np.intp)
    dealt = 0
    for class_index in np.unique(rarest):
        members = np.flatnonzero(rarest == class_index)
        folds[members] = np.sort((dealt + np.arange(len(members))) % n_folds)
        dealt += len(members)
    return folds


def sample_regions(
    data: TrainingSet, views: list[View], effort: float, evenly: bool, rng: np.random.Generator
) -> list[Region]:
    """Strips worth the fraction `effort` of the budget, in order. Unless `evenly`, rare classes are likelier."""
    finest_cell = min(view.sizes.smallest / view.windows[0].box_height for view in views)
    regions = [strip for index, image in enumerate(data.images) for strip in _strips(index, image, finest_cell)]
    cells = np.array([region.fraction * math.prod(region.image.shape) for region in regions]) / finest_cell**2
    costs = cells + effort * REGIONS.strip_overhead  # a lighter pass does less with each strip
    rarity = 1 / (len(data.classes) * data.class_counts)
    object_shares = np.array([rarity[region.image.classes[region.objects]].sum() for region in regions])
    even_share = 1 if evenly else REGIONS.even_share
    shares = even_share * costs / costs.sum() + (1 - even_share) * object_shares
    chances = _chances(shares / np.sqrt(costs), costs, effort * REGIONS.total_cells)
    # Systematic sampling keeps the total, and the spread over the folds, close to what is expected.
    chosen = np.flatnonzero(np.diff(np.floor(np.append(0, np.cumsum(chances)) + rng.random())))
    return [regions[index]._replace(weight=1 / chances[index]) for index in chosen]


def _strips(index: int, image: LabelledImage, finest_cell: float) -> Iterator[Region]:
    count = min(math.ceil(math.prod(image.shape) / finest_cell**2 / REGIONS.strip_cells), image.shape[0])
    even_cuts = (np.arange(1, count) * image.shape[0] / count).tolist()
    for top, bottom in pairwise(sorted({-math.inf, *even_cuts, *image.fold_cuts, math.inf})):
        yield Region(index, image, top, bottom, int(image.folds_at(np.array(top))))


def _chances(priorities: np.ndarray, costs: np.ndarray, budget: float) -> np.ndarray:
    """Chances in proportion to `priorities`, but at most 1, whose expected cost is `budget` or one item's."""
    budget = max(budget, costs.max())
    chances = np.ones(len(costs))
    certain = np.zeros(len(costs), bool)
    while costs.sum() > budget:
        scale = (budget - costs[certain].sum()) / (priorities * costs)[~certain].sum()
        chances = np.where(certain, 1, scale * priorities)
        if chances.max() <= 1:
            break
        certain = chances >= 1
    return chances


def map_regions(function: Callable[[int, np.ndarray], Result], regions: list[Region], task: str) -> Iterator[Result]:
    """Call `function` with each region's index and its image's pixels, reading each image once."""
    by_image = [list(group) for _, group in groupby(range(len(regions)), lambda index: regions[index].image_index)]

    def visit(indices: list[int]) -> list[Result]:
        pixels = regions[indices[0]].image.pixels()
        return [function(index, pixels) for index in indices]

    for results in map_with_progress(visit, by_image, task):
        yield from results
