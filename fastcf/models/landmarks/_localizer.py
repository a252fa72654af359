"""Locating named points on an object, with one correlation filter a point (Kiani et al. 2013, 5.1)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    batches,
    cached_property,
    check_memory,
    map_with_progress,
    number,
    numeric,
    one_of,
    whole_number,
)
from fastcf.correlation import circular_responses, describe_peaks, gaussian_response, paired_spectrum
from fastcf.features import check_channels
from fastcf.geometry import as_boxes, check_in_pixels, check_inside, whole_image
from fastcf.models._inputs import Image, Images, listed, pixels_of
from fastcf.models._model import Model
from fastcf.models._stored import check_array, check_spectral_state, check_sums
from fastcf.models.landmarks._channels import RECIPES, crop_of

METHODS = tuple(RECIPES)
_BATCH = 16
_SIZES = 16, 512
_SPANS, _LEAST_SIGMA = (0.01, 100), 0.1  # a narrower peak would fall between the pixels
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
        if isinstance(point_names, str):
            raise TypeError(f"point_names must be a sequence of names, got {point_names!r}; put it in a list")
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
        if self._fitted and not self.sums_:
            raise ValueError("this model was stored without its sums, so it cannot learn more; call fit")
        self._learn(self._trained(Images(images), points, boxes, resume=self._fitted))
        return self

    def predict(self, image: Image, box: ArrayLike | None = None) -> Landmarks:
        """Locate the points of the object in `box`, ``(x0, y0, x1, y1)``; by default, the whole image."""
        self._check_fitted()
        pixels = pixels_of(image)
        boxes = whole_image(pixels.shape) if box is None else as_boxes(box, "box")
        if len(boxes) != 1:
            raise ValueError(f"box must be one (x0, y0, x1, y1), got {len(boxes)} boxes")
        check_inside(boxes, pixels.shape, "the image")
        if box is not None:
            check_in_pixels(boxes, "box")
        crop = crop_of(boxes[0], self.filters_.shape[-1], self.span_)
        channels = RECIPES[self.method].windowed(pixels, crop)
        check_channels(len(channels), self.filters_.shape[1])  # `method` may have been assigned since
        responses = circular_responses(channels, self._spectra)
        peaks = describe_peaks(responses, max(2, crop.rows // 24))
        return Landmarks(peaks[:, :2] * (crop.x_step, crop.y_step) + crop.first_centre, peaks[:, 2])

    @cached_property
    def _spectra(self) -> np.ndarray:
        _check_seen(self.counts_)
        return np.array([paired_spectrum(h, h.shape[1:]) for h in np.ascontiguousarray(self.filters_, np.float32)])

    def _trained(self, images: Images, points: ArrayLike, boxes: Iterable | None, resume: bool) -> dict[str, Any]:
        from fastcf.models.landmarks._sums import AveragedSums, SharedSums  # these import Numba

        recipe, reg = RECIPES[one_of("method", self.method, METHODS)], number("reg", self.reg)
        owners, frames = _objects(images, boxes)
        points = self._checked_points(points, len(owners), resume)
        present = ~np.isnan(points).any(axis=2)
        if not resume:
            check_in_pixels(points[present], "points")
        # Each point's place in its box, from -0.5 to 0.5.
        places = (points + 0.5 - frames[:, None, :2]) / (frames[:, None, 2:] - frames[:, None, :2]) - 0.5
        size, span = (self.filters_.shape[-1], self.span_) if resume else self._crop(places[present], boxes is not None)
        groups = len(np.unique(present, axis=1).T)  # points missing from different samples share no sums
        planes = (
            recipe.depth * (points.shape[1] + groups * recipe.depth / 2) + _BATCH * points.shape[1] / 2
        )  # sums, targets
        check_memory(f"training {points.shape[1]} points at size {size}", 8 * planes * size**2)
        sigma = recipe.sigma * size / recipe.size if self.sigma is None else number("sigma", self.sigma, _LEAST_SIGMA)
        present &= (np.abs(places) < span / 2).all(axis=2)  # beyond the crop, a target would wrap around
        counts = present.sum(axis=0, dtype=np.int64) + (self.counts_ if resume else 0)
        centres = np.where(present[:, :, None], (places / span + 0.5) * size - 0.5, 0)

        def prepare(batch: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            x = []
            for owner, objects in groupby(batch, owners.__getitem__):
                pixels = images.pixels(owner)
                x += [recipe.windowed(pixels, crop_of(frames[index], size, span)) for index in objects]
            return np.array(x), gaussian_response((size, size), centres[batch], sigma), present[batch]

        sums = (AveragedSums if self.method == "asef" else SharedSums)(self.sums_ if resume else [], len(counts), reg)
        for batch in map_with_progress(prepare, batches(len(owners), _BATCH), "training"):
            sums.update(*batch)
        filters = np.zeros((len(counts), recipe.depth, size, size), np.float32)
        for point, h in sums.filters().items():
            filters[point] = h
        return {"filters_": filters, "span_": span, "counts_": counts, "sums_": sums.state()}

    def _checked_points(self, value: ArrayLike, objects: int, resume: bool) -> np.ndarray:
        points = numeric("points", listed(value), {3: "(N, L, 2)"}).astype(np.float64)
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
        size = usual_size if self.size is None else whole_number("size", self.size, *_SIZES)
        if self.span is not None:
            return size, number("span", self.span, *_SPANS)
        reach = float(np.percentile(np.abs(places).max(axis=1), 98)) if len(places) else 0
        if reach > 2:
            raise ValueError(f"points must lie on or near their boxes, but reach {reach:.3g} box sides from the centre")
        # Coarse steps, so that a first batch nearly always chooses what the whole set would.
        return size, max(recipe.span, math.ceil(2 * reach / _POINTS_SPAN * 5) / 5)

    def _check_learned(self) -> None:
        depth = RECIPES[one_of("method", self.method, METHODS)].depth
        points, _, rows, size = check_array("filters_", self.filters_, np.float32, (None, depth, None, None))
        if rows != whole_number("the size of filters_", size, *_SIZES):
            raise ValueError(f"filters_ must be square, got shape {self.filters_.shape}")
        check_array("counts_", self.counts_, np.int64, (points,))
        if self.point_names is not None and len(self.point_names) != points:
            raise ValueError(f"point_names must name the {points} points, got {self.point_names}")
        number("span_", self.span_, *_SPANS)
        if self.sums_:
            (_check_averaged if self.method == "asef" else _check_shared)(self.sums_, self.counts_, (depth, size, size))


def _check_averaged(sums: list[dict[str, Any]], counts: np.ndarray, shape: tuple[int, int, int]) -> None:
    if [entry["count"] for entry in sums] != counts.tolist():
        raise ValueError("sums_ does not fit counts_")
    for entry in sums:
        check_sums("each total in sums_", entry["total"], np.float64, shape)


def _check_shared(sums: list[dict[str, Any]], counts: np.ndarray, shape: tuple[int, int, int]) -> None:
    held = sorted(whole_number("a point", point, 0) for group in sums for point in group["points"])
    if held != list(range(len(counts))):
        raise ValueError("sums_ must hold each point once")
    for group in sums:
        points, stats = list(group["points"]), group["stats"]
        check_spectral_state(stats)
        if not points or (counts[points] != stats["count"]).any():
            raise ValueError("sums_ does not fit counts_")
        wanted = (*shape, len(points), True)
        if stats["count"] and (stats["channels"], *stats["shape"], stats["targets"], stats["bank"]) != wanted:
            raise ValueError("sums_ does not fit filters_")


def _check_seen(counts: np.ndarray) -> None:
    if not counts.all():
        raise ValueError(
            f"points must show every point near its box at least once, but point {counts.argmin()} never is"
        )


def _objects(images: Images, boxes: Iterable | None) -> tuple[list[int], np.ndarray]:
    """Each object's image and box."""
    shapes = [images.shape(index) for index in range(len(images))]
    frames = [whole_image(shape) for shape in shapes] if boxes is None else images.boxes(boxes, "boxes")
    for index, shape in enumerate(shapes):
        check_inside(frames[index], shape, images.name(index))
    every_box = np.concatenate(frames)
    if boxes is not None:
        check_in_pixels(every_box)
    return [index for index, found in enumerate(frames) for _ in found], every_box
