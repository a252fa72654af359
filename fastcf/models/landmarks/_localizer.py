"""Locating named points on an object: one correlation filter a point (Kiani et al. 2013, 5.1), then their shape."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import cached_property, flag, number, one_of, whole_number
from fastcf.correlation import FilterBank
from fastcf.geometry import as_boxes, check_in_pixels, check_inside, whole_image
from fastcf.models._inputs import Image, Images, pixels_of
from fastcf.models._model import CacheSource, Model
from fastcf.models.landmarks._cascade import CASCADE
from fastcf.models.landmarks._crops import CROP, coarse_size, offsets_in_boxes, span_needed
from fastcf.models.landmarks._filters import PEAK, Options, Responses
from fastcf.models.landmarks._learned import Learned, check_learned
from fastcf.models.landmarks._methods import METHODS, METHODS_BY_NAME, Method
from fastcf.models.landmarks._objects import as_points, check_reach, find_objects, is_labelled
from fastcf.models.landmarks._refinement import Refinement
from fastcf.models.landmarks._sums import SumsState
from fastcf.models.landmarks._training import train
from fastcf.models.landmarks._views import VIEW, view_of


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The points found on one object.

    Attributes
    ----------
    points : array, (L, 2)
        ``(x, y)``, with the first pixel's centre at (0, 0).
    scores : array, (L,)
        The peak-to-sidelobe ratio of each point's filter, at that point; higher is surer.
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
        With `refine`, more than 12 points get a smaller one.
    span : float, optional
        Side of the crop in boxes. By default it is the method's own, widened if the points need more.
    sigma : float, optional
        Standard deviation of the desired peak, in pixels of the crop.
    reg : float
        For each sample.
    point_names : sequence of str, optional
        Kept with the model, for reports.
    refine : bool
        Follow the filters of ``"mccf"`` with a model of the shape and regressions, as far as held-out folds show
        a gain. The papers' methods never do.
    seed : int
        For jittering the training boxes and shapes.

    Attributes
    ----------
    filters_ : array, (L, K, size, size)
        For ``"circular"`` correlation with the crop's channels. It is read-only: assign a new array to change it.
    span_ : float
        Side of the crop in boxes.
    counts_ : array, (L,)
        How many samples have shown each point.
    report_ : dict or None
        ``"errors"``: the mean held-out error, in box sides, of the filters and then of each regression; the
        regressions up to the least are kept. ``"objects"``: how many had been seen then. None if none was tried.
    """

    _LEARNED = Learned
    filters_ = CacheSource("_bank")
    span_: float
    counts_: np.ndarray
    sums_: SumsState
    view_side_: int | None
    refinement_: dict[str, Any] | None
    report_: dict[str, Any] | None

    def __init__(
        self,
        method: str = "mccf",
        *,
        size: int | None = None,
        span: float | None = None,
        sigma: float | None = None,
        reg: float = 0.1,
        point_names: Iterable[str] | None = None,
        refine: bool = True,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.size = size
        self.span = span
        self.sigma = sigma
        self.reg = reg
        if isinstance(point_names, str):
            raise TypeError(f"point_names must be a sequence of names, got {point_names!r}; put it in a list")
        self.point_names = None if point_names is None else tuple(point_names)
        self.refine = refine
        self.seed = seed

    def fit(self, images: Iterable[Image], points: ArrayLike, boxes: Iterable[ArrayLike | None] | None = None) -> Self:
        """Learn from scratch.

        Parameters
        ----------
        images : sequence of arrays or paths
        points : array, (N, L, 2)
            ``(x, y)`` for each object, in the order of the boxes. NaN or a mask marks a point that is missing.
        boxes : (N, 4) array, or one (n, 4) array an image, optional
            By default each image shows one object, and the whole image is its box.

        Returns
        -------
        self
        """
        learned = self._train(Images(images), points, boxes, earlier=None, more_to_come=False)
        _check_seen(learned.counts_)
        self._learn(learned)
        return self

    def partial_fit(
        self, images: Iterable[Image], points: ArrayLike, boxes: Iterable[ArrayLike | None] | None = None
    ) -> Self:
        """Add samples. The first call fixes the crop's size and span.

        Labels outside that crop bring a warning, or a ValueError if they are over 5% of a point's labels so far.
        The filters learn at once, and the regressions whenever the samples have grown by a tenth.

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
        self._learn(self._train(Images(images), points, boxes, earlier, more_to_come=True))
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
        box = _checked_box(box, pixels.shape)
        method = self._method_at(self.filters_.shape[-1], self.view_side_)
        responses = Responses.of(self._bank, method, pixels, box, self.span_)
        points, scores = responses.peaks()
        if self.refinement_ and self.view_side_:
            view = view_of(pixels, box, self.span_, self.view_side_)
            points = Refinement(**self.refinement_).refined(view, box, points)
            scores = responses.scores_at(points)
        return Landmarks(np.column_stack([points.real, points.imag]), scores)

    @cached_property
    def _bank(self) -> FilterBank:
        _check_seen(self.counts_)
        return FilterBank(self.filters_.astype(np.float32, copy=False))

    def _method(self) -> Method:
        return METHODS_BY_NAME[one_of("method", self.method, METHODS)]

    def _train(
        self, images: Images, points: ArrayLike, boxes: Iterable | None, earlier: Learned | None, *, more_to_come: bool
    ) -> Learned:
        method = self._method()
        reg = number("reg", self.reg)
        seed = whole_number("seed", self.seed, least=0)
        objects = find_objects(images, boxes)
        points = as_points(points, len(objects.boxes), len(earlier.counts_ if earlier else self.point_names or ()))
        offsets = offsets_in_boxes(points, objects.boxes)
        if earlier is None:
            check_in_pixels(points[is_labelled(points)], "points")
            n_objects, n_points, _ = points.shape
            view_side = self._view_side(method, n_points, has_boxes=boxes is not None)
            may_be_coarse = view_side is not None and (more_to_come or n_objects >= CASCADE.folds)
            size = self._size(method, n_points, has_boxes=boxes is not None, may_be_coarse=may_be_coarse)
            span = self._span(method, offsets, is_coarse=may_be_coarse and size <= CROP.largest_coarse_size)
        else:
            view_side = earlier.view_side_
            size = earlier.filters_.shape[-1]
            span = earlier.span_
        sigma = self._sigma(method, size, is_refined=view_side is not None)
        check_reach(offsets, span, earlier.counts_ if earlier else None)
        options = Options(self._method_at(size, view_side), size, span, sigma, reg, view_side, seed)
        return train(objects, points, options, earlier)

    def _method_at(self, size: int, view_side: int | None) -> Method:
        return self._method() if view_side is None else self._method().before_regressions(size)

    def _view_side(self, method: Method, n_points: int, has_boxes: bool) -> int | None:
        if not flag("refine", self.refine) or not method.refines or n_points == 1:
            return None
        return VIEW.side if has_boxes else VIEW.side_without_boxes

    def _size(self, method: Method, n_points: int, has_boxes: bool, may_be_coarse: bool) -> int:
        if self.size is not None:
            return whole_number("size", self.size, *CROP.size_limits)
        size = method.size if has_boxes else CROP.size_without_boxes
        return coarse_size(size, n_points) if may_be_coarse else size

    def _span(self, method: Method, offsets: np.ndarray, is_coarse: bool) -> float:
        if self.span is not None:
            return number("span", self.span, *CROP.span_limits)
        return max(method.span, span_needed(offsets, is_coarse))

    def _sigma(self, method: Method, size: int, is_refined: bool) -> float:
        if self.sigma is not None:
            return number("sigma", self.sigma, PEAK.least_sigma)
        sigma = method.sigma * size / method.size
        return max(sigma, PEAK.coarse_sigma) if is_refined else sigma

    def _check_layout(self, learned: Learned) -> None:
        check_learned(learned, self._method(), self.point_names)

    @staticmethod
    def _from_version_1(state: dict[str, Any]) -> None:
        state["settings"].update(refine=False, seed=0)
        if state["learned"]:
            state["learned"].update(view_side_=None, examples_=None, refinement_=None, report_=None)

    @staticmethod
    def _drop_training_state(learned: dict[str, Any]) -> None:
        learned.update(sums_=[], examples_=None)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._fitted and not self.sums_:  # the examples are of no use without the sums
            self._drop_training_state(state["learned"])
        return state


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
