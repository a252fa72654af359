"""Locating named points on an object, with one correlation filter a point (Kiani et al. 2013, 5.1)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._boxes import as_boxes
from fastcf._checks import number, numeric, one_of, whole_number
from fastcf.models._inputs import Image, Images, batches, check_inside, over, pixels_of
from fastcf.models._landmark_channels import RECIPES, crop_of
from fastcf.models._model import Model
from fastcf.solvers._sliding import circular_responses, paired_spectrum
from fastcf.solvers.responses import describe_peaks, gaussian_response

METHODS = tuple(RECIPES)
_BATCH = 16
_SIZE_WITHOUT_BOXES = 128  # the object may fill only a part of the image
_POINTS_SPAN = 0.75  # the share of the crop, where the window is high, that nearly all points must lie in


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The points found on one object.

    Attributes
    ----------
    points : array, (L, 2)
        ``(x, y)``, with the first pixel's centre at (0, 0).
    scores : array, (L,)
        Each point's peak-to-sidelobe ratio; higher is surer.
    """

    points: np.ndarray
    scores: np.ndarray


class LandmarkLocalizer(Model):
    """Learns where points lie on an object whose box is known, in memory that does not grow with the photos.

    Parameters
    ----------
    method : {"mccf", "paper", "mosse", "asef"}
        ``"mccf"`` uses 12 signed directions and the grey image, and is the most accurate. ``"paper"`` has
        Kiani's settings: gamma, a difference of Gaussians, and `dense_hog`'s defaults. The last two are the
        single-channel filters that the paper compares with.
    size : int, optional
        Side of the crop in pixels, from 16 to 512. The default is 80 for ``"mccf"`` with boxes, else 128.
    span : float, optional
        Side of the crop in boxes. By default it is the method's own, widened if the points need more.
    sigma : float, optional
        Standard deviation of the desired peak, in pixels of the crop.
    reg : float
        For each sample.
    point_names : sequence of str, optional
        Kept with the model, for reports.

    Attributes
    ----------
    filters_ : array, (L, K, size, size)
        For ``"circular"`` correlation with the crop's channels.
    span_ : float
    counts_ : array, (L,)
        How many samples have shown each point.
    """

    _LEARNED = ("filters_", "span_", "counts_", "sums_")
    filters_: np.ndarray
    span_: float
    counts_: np.ndarray
    sums_: list[dict[str, Any]]  # plain data, so that loading a model does not import Numba

    def __init__(
        self,
        method: str = "mccf",
        *,
        size: int | None = None,
        span: float | None = None,
        sigma: float | None = None,
        reg: float = 0.1,
        point_names: Iterable[str] | None = None,
    ) -> None:
        self.method, self.size, self.span, self.sigma, self.reg = method, size, span, sigma, reg
        self.point_names = None if point_names is None else tuple(point_names)

    def fit(self, images: Iterable[Image], points: ArrayLike, boxes: Iterable[ArrayLike | None] | None = None) -> Self:
        """Learn from scratch.

        Parameters
        ----------
        images : sequence of arrays or paths
        points : array, (N, L, 2)
            ``(x, y)`` for each object, in the order of the boxes. NaN marks a point that is missing.
        boxes : (N, 4) array, or one (n, 4) array an image, optional
            By default each image shows one object, and the whole image is its box.
        """
        learned = self._trained(Images(images), points, boxes, resume=False)
        _check_seen(learned["counts_"])
        self._learn(learned)
        return self

    def partial_fit(
        self, images: Iterable[Image], points: ArrayLike, boxes: Iterable[ArrayLike | None] | None = None
    ) -> Self:
        """Add samples, as in `fit`. The first call fixes the crop's size and span."""
        self._learn(self._trained(Images(images), points, boxes, resume=self._fitted))
        return self

    def predict(self, image: Image, box: ArrayLike | None = None) -> Landmarks:
        """Locate the points of the object in `box`, ``(x0, y0, x1, y1)``; by default, the whole image."""
        self._check_fitted()
        pixels = pixels_of(image)
        boxes = _whole(pixels.shape) if box is None else as_boxes(box, "box")
        if len(boxes) != 1:
            raise ValueError(f"box must be one (x0, y0, x1, y1), got {len(boxes)} boxes")
        check_inside(boxes, pixels.shape, "the image")
        crop = crop_of(boxes[0], self.filters_.shape[-1], self.span_)
        responses = circular_responses(RECIPES[self.method].windowed(pixels, crop), self._spectra)
        peaks = describe_peaks(responses, max(2, crop.rows // 24))
        corner, steps = (
            (crop.x + (crop.x_step - 1) / 2, crop.y + (crop.y_step - 1) / 2),
            (crop.x_step, crop.y_step),
        )
        return Landmarks(peaks[:, :2] * steps + corner, peaks[:, 2])

    @cached_property
    def _spectra(self) -> np.ndarray:
        _check_seen(self.counts_)
        return np.array([paired_spectrum(h, h.shape[1:]) for h in np.ascontiguousarray(self.filters_, np.float32)])

    def _trained(self, images: Images, points: ArrayLike, boxes: Iterable | None, resume: bool) -> dict[str, Any]:
        from fastcf.models._landmark_sums import AveragedSums, SharedSums  # these import Numba

        recipe, reg = RECIPES[one_of("method", self.method, METHODS)], number("reg", self.reg)
        owners, frames = _objects(images, boxes)
        points = self._checked_points(points, len(owners), resume)
        present = ~np.isnan(points).any(axis=2)
        # Each point's place in its box, from -0.5 to 0.5.
        places = (points + 0.5 - frames[:, None, :2]) / (frames[:, None, 2:] - frames[:, None, :2]) - 0.5
        size, span = (self.filters_.shape[-1], self.span_) if resume else self._crop(places[present], boxes is not None)
        sigma = recipe.sigma * size / recipe.size if self.sigma is None else number("sigma", self.sigma, above=True)
        present &= (np.abs(places) < span / 2).all(axis=2)  # beyond the crop, a target would wrap around
        counts = present.sum(axis=0) + (self.counts_ if resume else 0)
        centres = np.where(present[:, :, None], (places / span + 0.5) * size - 0.5, 0)

        def prepare(batch: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            x = []
            for owner, objects in groupby(batch, owners.__getitem__):
                pixels = images.pixels(owner)
                x += [recipe.windowed(pixels, crop_of(frames[index], size, span)) for index in objects]
            return np.array(x), gaussian_response((size, size), centres[batch], sigma), present[batch]

        sums = (AveragedSums if self.method == "asef" else SharedSums)(self.sums_ if resume else [], len(counts), reg)
        for batch in over(prepare, batches(len(owners), _BATCH), "training"):
            sums.update(*batch)
        filters = np.zeros((len(counts), recipe.depth, size, size), np.float32)
        for point, h in sums.filters().items():
            filters[point] = h
        return {"filters_": filters, "span_": span, "counts_": counts, "sums_": sums.state()}

    def _checked_points(self, value: ArrayLike, objects: int, resume: bool) -> np.ndarray:
        points = numeric("points", value, {3: "(N, L, 2)"}).astype(np.float64)
        wanted = len(self.counts_) if resume else len(self.point_names or points[0])
        if points.shape != (objects, wanted, 2):
            raise ValueError(
                f"points must have shape {(objects, wanted, 2)}, a row for each object, got {points.shape}"
            )
        if np.isinf(points).any():
            raise ValueError("points must be finite, or NaN where missing, but holds infinity")
        return points

    def _crop(self, places: np.ndarray, has_boxes: bool) -> tuple[int, float]:
        recipe = RECIPES[self.method]
        usual_size = recipe.size if has_boxes else _SIZE_WITHOUT_BOXES
        size = usual_size if self.size is None else whole_number("size", self.size, 16, 512)
        if self.span is not None:
            return size, number("span", self.span, above=True)
        reach = float(np.percentile(np.abs(places).max(axis=1), 98)) if len(places) else 0
        if reach > 2:
            raise ValueError(f"points must lie on or near their boxes, but reach {reach:.1f} box sides from the centre")
        # Coarse steps, so that a first batch nearly always chooses what the whole set would.
        return size, max(recipe.span, math.ceil(2 * reach / _POINTS_SPAN * 5) / 5)

    def _check_learned(self) -> None:
        filters = numeric("filters_", self.filters_, {4: "(L, K, size, size)"})
        size = whole_number("the size of filters_", filters.shape[3], 16, 512)
        recipe = RECIPES[one_of("method", self.method, METHODS)]
        if filters.shape != (len(self.counts_), recipe.depth, size, size):
            raise ValueError(f"filters_ of shape {filters.shape} do not fit the method {self.method!r}")
        number("span_", self.span_, above=True)


def _check_seen(counts: np.ndarray) -> None:
    if not counts.all():
        raise ValueError(
            f"points must show every point near its box at least once, but point {counts.argmin()} never is"
        )


def _whole(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([[0.0, 0.0, shape[1], shape[0]]])


def _objects(images: Images, boxes: Iterable | None) -> tuple[list[int], np.ndarray]:
    """Each object's image and box."""
    shapes = [images.shape(index) for index in range(len(images))]
    frames = [_whole(shape) for shape in shapes] if boxes is None else images.boxes(boxes, "boxes")
    for index, shape in enumerate(shapes):
        check_inside(frames[index], shape, images.name(index))
    return [index for index, found in enumerate(frames) for _ in found], np.concatenate(frames)
