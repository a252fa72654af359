"""A linear detector: one template, slid over a pyramid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import MAX_VALUE, flag, number, one_of, plane_shape, same_features, whole_number
from fastcf.features import (
    CELL_SIZE,
    FHOG_CHANNELS,
    SCALE_STEP,
    Extractor,
    Features,
    Pyramid,
    TransientPyramid,
    as_extractor,
)
from fastcf.geometry import LEAST_SIDE, MOST_SIDE, check_in_pixels
from fastcf.models._inputs import Image, Images, is_path, pixels_of
from fastcf.models._model import Model
from fastcf.models._stored import check_array
from fastcf.models.detector._calibration import from_unit, to_unit
from fastcf.models.detector._decoding import decode_boxes
from fastcf.models.detector._detections import Detections
from fastcf.models.detector._examples import all_boxes, label_images
from fastcf.models.detector._methods import METHODS, METHODS_BY_NAME, Method
from fastcf.models.detector._scanning import scan
from fastcf.models.detector._suppression import SUPPRESSION, suppress_overlaps
from fastcf.models.detector._template import Template
from fastcf.models.detector._window import MAX_SIDE, Sizes, Window

if TYPE_CHECKING:
    from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class _Learned:
    """The attributes that `Detector` documents."""

    template_: np.ndarray
    mean_: np.ndarray
    threshold_: float
    box_shape_: tuple[float, float]
    cell_size_: int
    min_size_: float
    typical_size_: float
    preferred_size_: float
    fingerprint_: tuple[float, ...] | None


class Detector(Model):
    """Learns what an object looks like from boxes, and finds it at any position and size.

    Parameters
    ----------
    method : {"mined", "toeplitz", "circulant", "circulant-crop", "mccf"}
        ``"mined"`` adds the covariances of the positives and of hard negatives to the stationary one, and is
        the most accurate. The others are as published; they learn from no negatives, so they suit partly
        labelled images.
    shape : (rows, columns), optional
        The template in cells, context included, at most 128 a side. By default it follows the boxes.
    mirror : bool
        Also learn from mirrored images. Turn it off where left and right must differ, as for letters.
    reg : float, optional
        The default is 0.01 for FHOG, and the channels' mean variance for other features.
    features : "fhog" or callable
        A function from a float32 image, (H, W) or (H, W, 3) from 0 to 1, to (K, rows, columns) channels with
        one value every `cell_size` pixels. It may drop up to two cells on each side. It sees crops, and
        is called from several threads at once, so it should be local and keep no state.
    cell_size : int, optional
        Pixels a cell, once an image is resampled. The default is that of the `background` statistics, else 5.
    seed : int
        For sampling images and jittering boxes.

    Attributes
    ----------
    template_ : array, (K, rows, columns)
        The filter. Its response to background has a standard deviation of 1.
    mean_ : array, (K,)
        The channels' mean, which scores 0.
    threshold_ : float
        The response that is reported as 0.5.
    box_shape_ : (height, width)
        The object's box, in cells, centred on the template.
    cell_size_ : int
    min_size_, typical_size_, preferred_size_ : float
        Box heights in pixels: the smallest scanned by default, the median in training, and the one up to
        which larger windows are favoured.
    fingerprint_ : tuple of float, or None
        A summary of what your own `features` gave for fixed images, by which `load` refuses another function.
    """

    _LEARNED = _Learned
    template_: np.ndarray
    mean_: np.ndarray
    threshold_: float
    box_shape_: tuple[float, float]
    cell_size_: int
    min_size_: float
    typical_size_: float
    preferred_size_: float
    fingerprint_: tuple[float, ...] | None = None

    def __init__(
        self,
        method: str = "mined",
        *,
        shape: tuple[int, int] | None = None,
        mirror: bool = True,
        reg: float | None = None,
        features: Features = "fhog",
        cell_size: int | None = None,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.shape = shape
        self.mirror = mirror
        self.reg = reg
        self.features = features
        self.cell_size = cell_size
        self.seed = seed

    def fit(
        self,
        images: Iterable[Image],
        boxes: Iterable[ArrayLike | None],
        background: "Iterable[Image] | StationaryStats | None" = None,
        ignore: Iterable[ArrayLike | None] | None = None,
    ) -> Self:
        """Learn from images and the boxes of the objects in them.

        Parameters
        ----------
        images : sequence of arrays or paths
            Paths are read as needed, so memory does not grow with their number.
        boxes : one (n, 4) array an image
            ``(x0, y0, x1, y1)``. An image with none serves as a negative.
        background : sequence of arrays or paths, or StationaryStats, optional
            Images without the object, or their statistics. By default the training images stand in.
        ignore : one (n, 4) array an image, optional
            Regions from which no negatives are taken.

        Returns
        -------
        self
        """
        # Training may compile and inference may not, so these stay off the import path.
        from fastcf.models.detector._training import BackgroundSource, Options, train
        from fastcf.solvers import StationaryStats

        stats = background if isinstance(background, StationaryStats) else None
        options = Options(
            method=self._method(),
            extractor=self._extractor(stats),
            shape=None if self.shape is None else plane_shape("shape", self.shape, MAX_SIDE),
            mirror=flag("mirror", self.mirror),
            reg=None if self.reg is None else number("reg", self.reg),
            seed=whole_number("seed", self.seed, least=0),
        )
        labelled = label_images(Images(images), boxes, ignore)
        every_box, _ = all_boxes(labelled)
        if not len(every_box):
            raise ValueError("boxes must hold at least one box, but every image has none")
        check_in_pixels(every_box)
        source: BackgroundSource = stats
        if background is not None and not isinstance(background, StationaryStats):
            source = label_images(Images(background, "background"))
        template, threshold = train(labelled, source, options)
        self._learn(_as_learned(template, threshold, options.extractor))
        return self

    def detect(
        self,
        image: Image | Pyramid,
        threshold: float = 0.5,
        min_size: float | None = None,
        max_size: float | None = None,
        scale_step: float | None = None,
        max_detections: int = 100,
    ) -> Detections:
        """Find the object in one image.

        Parameters
        ----------
        image : array, path or Pyramid
            A `Pyramid` lets several detectors share the channels.
        threshold : float
            The lowest score to report, from 0 to 1. Training aims the best F1 at 0.5; use 0 to measure AP.
        min_size, max_size : float, optional
            Box heights in pixels, rounded to the nearest level. The default runs from `min_size_`, about half
            the smallest training box, to the whole image. Time falls with the square of `min_size`.
        scale_step : float, optional
            The ratio between the sizes tried. The default is 1.2, or that of the pyramid.
        max_detections : int

        Returns
        -------
        Detections
        """
        self._check_fitted()
        least_score = from_unit(number("threshold", threshold, most=1), self.threshold_)
        smallest, largest = self._size_range(min_size, max_size)
        most = whole_number("max_detections", max_detections)
        pyramid = self._pyramid(image, scale_step)
        template = self._template()

        peaks = scan(template, pyramid, smallest, largest, least_score - SUPPRESSION.voting_reach)
        boxes = decode_boxes(template, peaks)
        boxes, scores = suppress_overlaps(boxes, peaks, least_score, most)

        boxes = np.minimum(np.maximum(boxes, 0), (pyramid.octaves.width, pyramid.octaves.height) * 2)
        x0, y0, x1, y1 = boxes.T
        visible = (x1 > x0) & (y1 > y0)
        scores = to_unit(scores[visible], self.threshold_)
        return Detections(boxes[visible], np.maximum(scores, threshold))  # rounding must not put a score under it

    def _method(self) -> Method:
        """How the weights are learned. Override this to try another learner in the same pipeline."""
        return METHODS_BY_NAME[one_of("method", self.method, METHODS)]

    def _template(self) -> Template:
        """Made for each call, so that it follows any change to the learned attributes."""
        _, rows, columns = self.template_.shape
        sizes = Sizes(self.min_size_, self.typical_size_, self.preferred_size_)
        return Template(self.template_, self.mean_, Window(rows, columns, *self.box_shape_), sizes)

    def _size_range(self, min_size: float | None, max_size: float | None) -> tuple[float, float]:
        largest = math.inf if max_size is None or max_size == math.inf else number("max_size", max_size, 1)
        smallest = min(self.min_size_, largest) if min_size is None else number("min_size", min_size, 1)
        if smallest > largest:
            raise ValueError(f"min_size must not exceed max_size, got {min_size} and {max_size}")
        return smallest, largest

    def _pyramid(self, image: Image | Pyramid, scale_step: float | None) -> Pyramid:
        if not isinstance(image, Pyramid):
            pixels: Any = pixels_of(image) if is_path(image) else image
            step = SCALE_STEP if scale_step is None else scale_step
            return TransientPyramid(pixels, self.features, self.cell_size_, step)
        given = image.extractor
        wanted = as_extractor(self.features, self.cell_size_)
        if not given.same_channels_as(wanted):
            raise ValueError(
                f"the pyramid has the features {given.function!r} with cell_size {given.cell_size}, but this "
                f"detector needs {wanted.function!r} with cell_size {wanted.cell_size}"
            )
        if scale_step not in (None, image.scale_step):
            raise ValueError(f"scale_step is {scale_step}, but the pyramid was made with {image.scale_step}")
        return image

    def _extractor(self, stats: "StationaryStats | None") -> Extractor:
        """The extractor to train with, which must be the one that made any background statistics."""
        cell_size = self.cell_size
        if cell_size is None:
            recorded = stats.features if stats is not None else None
            cell_size = (recorded or {}).get("cell_size", CELL_SIZE)
        extractor = as_extractor(self.features, cell_size)
        if stats is not None:
            _check_background(stats, extractor)
        return extractor

    def _features_changed(self) -> bool:
        """Whether `features` is known to give other channels than it gave in training."""
        if self.fingerprint_ is None:
            return False
        now = as_extractor(self.features, self.cell_size_).fingerprint
        return now is None or not same_features({"fingerprint": now}, {"fingerprint": self.fingerprint_})

    @staticmethod
    def _from_version_1(state: dict[str, Any]) -> None:
        if state["learned"]:
            state["learned"]["fingerprint_"] = None  # the extractor was known only by name

    def _check_layout(self, learned: _Learned) -> None:
        is_fhog = as_extractor(self.features, learned.cell_size_).is_fhog
        (n_channels,) = check_array("mean_", learned.mean_, np.float32, (FHOG_CHANNELS if is_fhog else None,))
        _, rows, columns = check_array("template_", learned.template_, np.float32, (n_channels, None, None))
        plane_shape("the shape of template_", (rows, columns), MAX_SIDE)
        height, width = learned.box_shape_
        for side in (height, width):
            number("box_shape_", side, 1e-4, MAX_SIDE)
        for name in ("min_size_", "typical_size_", "preferred_size_"):
            number(name, getattr(learned, name), LEAST_SIDE**2, MOST_SIDE**2)
        number("threshold_", learned.threshold_, -MAX_VALUE, MAX_VALUE)
        if learned.fingerprint_ is not None:
            for entry in learned.fingerprint_:
                number("fingerprint_", entry, -MAX_VALUE, MAX_VALUE)


def _as_learned(template: Template, threshold: float, extractor: Extractor) -> _Learned:
    return _Learned(
        template_=template.weights,
        mean_=template.mean,
        threshold_=threshold,
        box_shape_=(template.window.box_height, template.window.box_width),
        cell_size_=extractor.cell_size,
        min_size_=template.sizes.smallest,
        typical_size_=template.sizes.typical,
        preferred_size_=template.sizes.preferred,
        fingerprint_=extractor.fingerprint,
    )


def _check_background(stats: "StationaryStats", extractor: Extractor) -> None:
    if not stats.count:
        raise ValueError("background holds empty statistics; call update first")
    if stats.features is not None and not same_features(stats.features, extractor.settings):
        theirs, ours = _without_fingerprint(stats.features), _without_fingerprint(extractor.settings)
        if theirs == ours:
            raise ValueError(
                f"background was made with other features: its {ours['name']!r} has the same name as this "
                "detector's, but gave other channels"
            )
        raise ValueError(f"background has the features {theirs}, but this detector uses {ours}")
    if extractor.is_fhog and len(stats.mean) != FHOG_CHANNELS:
        raise ValueError(f"background must have the {FHOG_CHANNELS} channels of FHOG, got {len(stats.mean)}")


def _without_fingerprint(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "fingerprint"}
