"""Small grey copies of an object's surroundings, and the bounded sample of them from which the shape is learned."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import whole_number
from fastcf.features import grey_crop
from fastcf.geometry import Grid, as_boxes
from fastcf.models._stored import check_array
from fastcf.models.landmarks._crops import widened


@dataclass(frozen=True)
class ViewSettings:
    """Saved localisers rely on `least_span`, so a change to it needs a new format version."""

    least_span: float = 1.8  # boxes; room for a loose box, and for the patches around the outermost points
    side: int = 160  # of a square view; others have as many pixels
    side_without_boxes: int = 256  # the object may fill only a part of the image
    kept_pixels: int = 1000 * 160**2  # bounds the memory; more examples hardly improve the regressions


VIEW = ViewSettings()


class View(NamedTuple):
    """A uint8 grey image with square pixels, and where it lies in the image that it was taken from."""

    pixels: np.ndarray
    grid: Grid

    def from_image(self, points: np.ndarray) -> np.ndarray:
        """Complex points of the image, in the view."""
        return (points - complex(*self.grid.first_centre)) / self.grid.x_step

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return points * self.grid.x_step + complex(*self.grid.first_centre)

    def box_from_image(self, box: np.ndarray) -> np.ndarray:
        return (box - (self.grid.x, self.grid.y, self.grid.x, self.grid.y)) / self.grid.x_step


def view_of(pixels: np.ndarray, box: np.ndarray, span: float, side: int) -> View:
    """The part of the image around a box, in at most ``side**2`` pixels and stretched to their full range."""
    height, width = pixels.shape[:2]
    x0, y0, x1, y1 = np.clip(widened(box, max(span, VIEW.least_span)), 0, (width, height, width, height)).tolist()
    step = max(math.sqrt((x1 - x0) * (y1 - y0)) / side, max(x1 - x0, y1 - y0) / side**2)
    grid = Grid(max(int((y1 - y0) / step), 1), max(int((x1 - x0) / step), 1), x0, y0, step, step)
    grey = grey_crop(pixels, grid)
    darkest = grey.min()
    contrast = float(grey.max() - darkest) or 1.0
    return View(((grey - darkest) / np.float32(contrast) * 255 + 0.5).astype(np.uint8), grid)


class Example(NamedTuple):
    """One object in its view."""

    pixels: np.ndarray
    box: np.ndarray
    shape: np.ndarray  # (L,) complex, NaN where missing


class Reservoir:
    """A uniform random sample of the examples offered, which does not depend on how they were batched."""

    def __init__(self, state: dict[str, Any] | None, side: int, seed: int) -> None:
        self.side = side
        self._seed = seed
        self.offered: int = state["offered"] if state else 0
        self.examples = _unpacked(state) if state else []

    def reserve(self) -> int | None:
        """The place in `examples` for the next one, or None if it is not to be kept."""
        capacity = VIEW.kept_pixels // self.side**2
        place = self.offered
        self.offered += 1
        if place >= capacity:
            place = int(np.random.default_rng([self._seed, place]).integers(self.offered))
        return place if place < capacity else None

    def put(self, place: int, example: Example) -> None:
        """Fill places in the order in which they were reserved."""
        self.examples[place : place + 1] = [example]

    def state(self) -> dict[str, Any] | None:
        """Plain data, as docs/landmarks.md describes `examples_`."""
        if not self.examples:
            return None
        views, boxes, shapes = zip(*self.examples, strict=True)
        pixels = np.zeros((len(views), self.side**2), np.uint8)
        for row, view in zip(pixels, views, strict=True):
            row[: view.size] = view.ravel()
        return {
            "offered": self.offered,
            "pixels": pixels,
            "sizes": np.array([view.shape for view in views], np.int64),
            "boxes": np.array(boxes),
            "points": np.nan_to_num(np.array(shapes)),
            "labelled": ~np.isnan(shapes),
        }


def _unpacked(state: dict[str, Any]) -> list[Example]:
    views = [row[: size.prod()].reshape(size) for row, size in zip(state["pixels"], state["sizes"], strict=True)]
    return list(map(Example, views, state["boxes"], np.where(state["labelled"], state["points"], np.nan)))


def check_examples(state: dict[str, Any], side: int, n_points: int) -> None:
    """Raise ValueError unless this could be the state of a `Reservoir`."""
    count = min(whole_number("offered", state["offered"], most=2**62), VIEW.kept_pixels // side**2)
    check_array("the examples' pixels", state["pixels"], np.uint8, (count, side**2))
    check_array("the examples' sizes", state["sizes"], np.int64, (count, 2), side**2)
    check_array("the examples' boxes", state["boxes"], np.float64, (count, 4))
    check_array("the examples' points", state["points"], np.complex128, (count, n_points))
    check_array("the examples' labelled", state["labelled"], np.bool_, (count, n_points))
    if isinstance(state["sizes"], np.ndarray):
        as_boxes(state["boxes"], "the examples' boxes")
        if state["sizes"].min() < 1 or state["sizes"].prod(axis=1).max() > side**2:
            raise ValueError("the examples' sizes do not fit their pixels")
