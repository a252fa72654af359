"""Which templates to learn, their shapes and the sizes that they scan, all decided from the training boxes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf.geometry import MOST_SIDE
from fastcf.models.detector._examples import TrainingSet
from fastcf.models.detector._poses import box_sides, box_sizes, log_aspects, signed_angles
from fastcf.models.detector._template import Template
from fastcf.models.detector._window import Window


class Resolution(NamedTuple):
    """How closely a scan looks."""

    cells: int  # inside the object's box; more cost time and need more examples
    fewest_cells: int  # however small the objects
    finest_cell: float  # pixels; small objects get fewer cells, so that theirs are no smaller
    context: float  # cells around the box, which hold the object's outline
    scale_step: float


FINE = Resolution(100, 30, 2.5, 1.5, 1.2)  # for a scan that has the last word
COARSE = Resolution(64, 22, 7.0, 1.0, 1.4)  # for one that only proposes


@dataclass(frozen=True)
class WindowSettings:
    most_views: int = 3  # templates a class, before rotations
    view_boxes: int = 15  # with fewer, a template of their own would not generalise
    aspect_tolerance: float = 0.2  # a class is split while its log aspects deviate more from their templates'
    longest_side: int = 21  # cells; with its context and margin it fits the default background statistics
    small_percentile: float = 10  # the box that must fill the cells, so that most boxes do
    inset: int = 1  # cells; gradients and normalisation reach this far
    most_aspect: float = 1e3  # keeps the geometry finite for boxes that are lines


@dataclass(frozen=True)
class SizeSettings:
    small_percentile: float = 2  # smaller boxes are specks, and would cost most of a scan's time
    speck_ratio: float = 2  # and so are those this far under the smallest tenth, however few the boxes
    reach_above: float = 1.2  # beyond the largest box; large sizes cost almost nothing
    doubt: float = 0.9  # n boxes widen the range by exp(doubt / root n) above, and half as much below
    least_cell: float = 0.75  # pixels; enlarging an image further shows nothing new
    crop_spread: float = 1.15  # between the 5th and 95th percentiles of sizes that count as one
    crop_room: float = 3  # a crop is at most this many times as wide and as tall as its box
    bare_room: float = 1.1  # an image that is no larger is a crop, whatever the sizes of the others
    crop_preference: float = 3  # objects in scenes tend to be larger than their crops, by up to this


WINDOW = WindowSettings()
SIZES = SizeSettings()


class Heights(NamedTuple):
    """Of boxes, in pixels. They are the last four fields of a `Template`."""

    smallest: float
    largest: float
    typical: float
    preferred: float


class View(NamedTuple):
    """Some of a class's objects, which one template serves at each angle."""

    class_index: int
    members: np.ndarray  # indices of the objects
    windows: list[Window]  # the first is unturned
    sizes: Heights

    def template(self, window: Window, weights: np.ndarray) -> Template:
        return Template(weights, (window.box_height, window.box_width), window.angle, self.class_index, *self.sizes)


def are_crops(data: TrainingSet) -> bool:
    """Whether the images were cut round their objects, tightly or to one size. They then say little of scenes."""
    boxes = data.objects.boxes
    low, high = np.percentile(box_sizes(boxes), [5, 95])
    room = np.median(data.image_sides / box_sides(boxes), axis=0)
    one_each = len(np.unique(data.objects.images)) == len(boxes)
    one_size = high < SIZES.crop_spread * low
    return bool(one_each and room.max() <= (SIZES.crop_room if one_size else SIZES.bare_room))


def choose_views(
    data: TrainingSet, resolution: Resolution, shape: tuple[int, int] | None, largest: tuple[int, int], rotations: int
) -> list[View]:
    """The views of every class, commonest first. `shape` fixes their cells; `largest` caps them."""
    boxes = data.objects.boxes
    crops = are_crops(data)
    angles = signed_angles(np.arange(1, rotations) * 360 / rotations).tolist()
    views = []
    for class_index in range(len(data.classes)):
        of_class = np.flatnonzero(data.objects.classes == class_index)
        groups = [np.arange(len(of_class))] if shape else split_by_aspect(log_aspects(boxes[of_class]))
        for group in groups:
            members = of_class[group]
            window = _choose_window(boxes[members], data.room[members], resolution, shape, largest)
            sizes = _choose_sizes(boxes[of_class], window, crops)
            views.append(View(class_index, members, [window, *(window.at_angle(a, largest) for a in angles)], sizes))
    return views


def split_by_aspect(values: np.ndarray) -> list[np.ndarray]:
    """The fewest k-means clusters of log aspects that are tight enough, as indices, largest first."""
    groups = [np.arange(len(values))]
    values = np.clip(values, *np.percentile(values, [2, 98]))  # one odd box deserves no template
    for count in range(2, WINDOW.most_views + 1):
        if sum(len(group) * values[group].var() for group in groups) <= len(values) * WINDOW.aspect_tolerance**2:
            break
        finer = _k_means(values, count)
        if min(map(len, finer)) < WINDOW.view_boxes:
            break
        groups = finer
    return sorted(groups, key=len, reverse=True)


def _k_means(values: np.ndarray, count: int) -> list[np.ndarray]:
    centres = np.quantile(values, (np.arange(count) + 0.5) / count)
    for _ in range(20):
        nearest = np.abs(values[:, None] - centres).argmin(axis=1)
        groups = [np.flatnonzero(nearest == index) for index in range(count)]
        if not all(map(len, groups)):
            break
        centres = np.array([values[group].mean() for group in groups])
    return groups


def _choose_window(
    boxes: np.ndarray, room: np.ndarray, resolution: Resolution, shape: tuple[int, int] | None, largest: tuple[int, int]
) -> Window:
    aspect = float(np.clip(np.exp(np.median(log_aspects(boxes))), 1 / WINDOW.most_aspect, WINDOW.most_aspect))
    box_rows, box_columns = (max(side - 2 * resolution.context, side / 2) for side in shape or largest)
    tallest = min(box_rows, box_columns / aspect)
    if shape:
        return Window(*shape, tallest, tallest * aspect)
    tallest = min(tallest, WINDOW.longest_side, WINDOW.longest_side / aspect)
    small_size = np.percentile(box_sizes(boxes), WINDOW.small_percentile)
    most_cells = max((small_size / resolution.finest_cell) ** 2, resolution.fewest_cells)
    room_across, room_down = np.median(room, axis=0)

    def window_of(cells: float) -> Window:
        height = min(math.sqrt(min(cells, most_cells) / aspect), tallest)
        width = height * aspect
        rows = _side(height, resolution.context, room_down, largest[0])
        columns = _side(width, resolution.context, room_across, largest[1])
        return Window(rows, columns, height, width)

    usual = window_of(resolution.cells)
    if usual.rows * usual.columns >= usual.box_height * usual.box_width:
        return usual
    return window_of(2 * resolution.cells)  # the boxes are tight crops, and finer cells lose less to the inset


def _side(box_side: float, context: float, room: float, most: int) -> int:
    """The cells along one side. In tight crops they must not reach the border, or they would learn the padding."""
    available = box_side * max(room, 1) - 2 * WINDOW.inset
    return min(max(round(min(box_side + 2 * context, available)), 2), most)


def _choose_sizes(boxes: np.ndarray, window: Window, crops: bool) -> Heights:
    heights = box_sizes(boxes) * math.sqrt(window.box_height / window.box_width)
    typical = float(np.median(heights))
    tenth = np.percentile(heights, 10, method="higher")
    smallest = max(np.percentile(heights, SIZES.small_percentile), tenth / SIZES.speck_ratio)
    doubt = math.exp(SIZES.doubt / math.sqrt(1 if crops else len(boxes)))
    smallest /= math.sqrt(doubt)
    smallest = float(max(smallest, min(SIZES.least_cell * window.box_height, typical)))
    if crops:
        return Heights(smallest, MOST_SIDE, typical, typical * SIZES.crop_preference)
    return Heights(smallest, float(heights.max() * SIZES.reach_above * doubt), typical, typical)
