"""Locating named points on an object, with one correlation filter a point (Kiani et al. 2013, 5.1)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import cached_property, number, numeric, one_of, whole_number
from fastcf.correlation import FilterBank, describe_peaks
from fastcf.features import check_channels
from fastcf.geometry import as_boxes, check_in_pixels, check_inside, whole_image
from fastcf.models._inputs import Image, Images, listed, pixels_of
from fastcf.models._model import CacheSource, Model
from fastcf.models._stored import check_array
from fastcf.models.landmarks._crops import CROP, crop_of, offsets_in_boxes, span_needed
from fastcf.models.landmarks._methods import METHODS, METHODS_BY_NAME, Method
from fastcf.models.landmarks._sums import SumsState
from fastcf.models.landmarks._training import Learned, Options, find_objects, is_labelled, train


@dataclass(frozen=True)
class PeakSettings:
    least_sigma: float = 0.1  # a narrower peak would fall between the pixels
    # A peak is left out of its own sidelobe over a radius that grows with the crop, as the default sigma does.
    radii_per_crop: int = 24
    least_radius: int = 2


PEAK = PeakSettings()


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

    def __repr__(self) -> str:
        count = len(self.points)
        if count == 0:
            return "<Landmarks: no points>"
        if count == 1:
            return f"<Landmarks: 1 point, score {self.scores[0]:.3g}>"
        return f"<Landmarks: {count} points, scores {np.min(self.scores):.3g} to {np.max(self.scores):.3g}>"


class LandmarkLocalizer(Model):
    """Learns where points lie on an object whose box is known, in memory that does not grow with the images.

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
        For ``"circular"`` correlation with the crop's channels. It is read-only: assign a new array to change it.
    span_ : float
        Side of the crop in boxes.
    counts_ : array, (L,)
        How many samples have shown each point.
    """

    _LEARNED = Learned
    filters_ = CacheSource("_bank")
    span_: float
    counts_: np.ndarray
    sums_: SumsState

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
        self.method = method
        self.size = size
        self.span = span
        self.sigma = sigma
        self.reg = reg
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

        Returns
        -------
        self
        """
        learned = self._train(Images(images), points, boxes, earlier=None)
        _check_seen(learned.counts_)
        self._learn(learned)
        return self

    def partial_fit(
        self, images: Iterable[Image], points: ArrayLike, boxes: Iterable[ArrayLike | None] | None = None
    ) -> Self:
        """Add samples. The first call fixes the crop's size and span.

        Parameters
        ----------
        images, points, boxes
            As for `fit`.

        Returns
        -------
        self
        """
        earlier = self._learned() if self._fitted else None
        if earlier is not None and not earlier.sums_:
            raise ValueError("this model was stored without its sums, so it cannot learn more; call fit")
        self._learn(self._train(Images(images), points, boxes, earlier))
        return self

    def predict(self, image: Image, box: ArrayLike | None = None) -> Landmarks:
        """Locate the points of one object.

        Parameters
        ----------
        image : array or path
        box : (x0, y0, x1, y1), optional
            By default, the whole image.

        Returns
        -------
        Landmarks
        """
        self._check_fitted()
        pixels = pixels_of(image)
        _, n_channels, _, size = self.filters_.shape
        crop = crop_of(_checked_box(box, pixels.shape), size, self.span_)
        channels = self._method().windowed(pixels, crop)
        check_channels(len(channels), n_channels)  # `method` may have been assigned since
        responses = self._bank.correlate(channels, "circular")
        x, y, scores = describe_peaks(responses, max(PEAK.least_radius, size // PEAK.radii_per_crop)).T
        return Landmarks(np.column_stack([x, y]) * (crop.x_step, crop.y_step) + crop.first_centre, scores)

    @cached_property
    def _bank(self) -> FilterBank:
        _check_seen(self.counts_)
        return FilterBank(self.filters_.astype(np.float32, copy=False))

    def _method(self) -> Method:
        return METHODS_BY_NAME[one_of("method", self.method, METHODS)]

    def _train(self, images: Images, points: ArrayLike, boxes: Iterable | None, earlier: Learned | None) -> Learned:
        method = self._method()
        reg = number("reg", self.reg)
        objects = find_objects(images, boxes)
        points = self._checked_points(points, len(objects.boxes), earlier)
        if earlier is None:
            labelled = is_labelled(points)
            check_in_pixels(points[labelled], "points")
            size = self._size(method, has_boxes=boxes is not None)
            span = self._span(method, offsets_in_boxes(points, objects.boxes)[labelled])
        else:
            size = earlier.filters_.shape[-1]
            span = earlier.span_
        return train(objects, points, Options(method, size, span, self._sigma(method, size), reg), earlier)

    def _checked_points(self, value: ArrayLike, n_objects: int, earlier: Learned | None) -> np.ndarray:
        points = numeric("points", listed(value), {3: "(N, L, 2)"}).astype(np.float64)
        n_points = len(self.point_names or points[0]) if earlier is None else len(earlier.counts_)
        wanted = (n_objects, n_points, 2)
        if points.shape != wanted:
            raise ValueError(f"points must have shape {wanted}, a row for each object, got {points.shape}")
        if np.isinf(points).any():
            raise ValueError("points must be finite, or NaN where missing, but holds infinity")
        return points

    def _size(self, method: Method, has_boxes: bool) -> int:
        if self.size is not None:
            return whole_number("size", self.size, *CROP.size_limits)
        return method.size if has_boxes else CROP.size_without_boxes

    def _span(self, method: Method, offsets: np.ndarray) -> float:
        if self.span is not None:
            return number("span", self.span, *CROP.span_limits)
        return max(method.span, span_needed(offsets))

    def _sigma(self, method: Method, size: int) -> float:
        if self.sigma is not None:
            return number("sigma", self.sigma, PEAK.least_sigma)
        return method.sigma * size / method.size

    def _check_layout(self, learned: Learned) -> None:
        method = self._method()
        shape = check_array("filters_", learned.filters_, np.float32, (None, method.n_channels, None, None))
        n_points, _, rows, columns = shape
        if rows != whole_number("the size of filters_", columns, *CROP.size_limits):
            raise ValueError(f"filters_ must be square, got shape {shape}")
        check_array("counts_", learned.counts_, np.int64, (n_points,))
        if self.point_names is not None and len(self.point_names) != n_points:
            raise ValueError(f"point_names must name the {n_points} points, got {self.point_names}")
        number("span_", learned.span_, *CROP.span_limits)
        if learned.sums_:
            counts = method.sums.checked_counts(learned.sums_, shape)
            if isinstance(learned.counts_, np.ndarray) and counts != learned.counts_.tolist():
                raise ValueError("sums_ does not fit counts_")


def _checked_box(box: ArrayLike | None, image_shape: tuple[int, ...]) -> np.ndarray:
    boxes = whole_image(image_shape) if box is None else as_boxes(box, "box")
    if len(boxes) != 1:
        raise ValueError(f"box must be one (x0, y0, x1, y1), got {len(boxes)} boxes")
    check_inside(boxes, image_shape, "the image")
    if box is not None:
        check_in_pixels(boxes, "box")
    return boxes[0]


def _check_seen(counts: np.ndarray) -> None:
    if not counts.all():
        raise ValueError(
            f"points must show every point near its box at least once, but point {counts.argmin()} never is"
        )
