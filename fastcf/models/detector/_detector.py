"""A linear detector: one template, slid over a pyramid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import MAX_VALUE, flag, number, one_of, plane_shape, whole_number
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
from fastcf.models.detector._scanning import VOTING_REACH, Scanner
from fastcf.models.detector._window import MARGINS, MAX_SIDE, Sizes, Window

if TYPE_CHECKING:
    from fastcf.solvers import StationaryStats

METHODS = tuple(MARGINS)


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in one image, best first. Its length is their number.

    Attributes
    ----------
    boxes : array, (n, 4)
        ``(x0, y0, x1, y1)`` on pixel edges, clipped to the image.
    scores : array, (n,)
        From 0 to 1.
    """

    boxes: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)


class Detector(Model):
    """Learns what an object looks like from boxes, and finds it at any position and size.

    Parameters
    ----------
    method : {"mined", "toeplitz", "circulant", "circulant-crop", "mccf"}
        ``"mined"`` adds the covariances of the positives and of hard negatives to the stationary one, and is
        the most accurate. The others are as published; they learn from no negatives, so they suit partly
        labelled photos.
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
        For sampling photos and jittering boxes.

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
    """

    _LEARNED = (
        *("template_", "mean_", "threshold_", "box_shape_", "cell_size_"),
        *("min_size_", "typical_size_", "preferred_size_"),
    )
    template_: np.ndarray
    mean_: np.ndarray
    threshold_: float
    box_shape_: tuple[float, float]
    cell_size_: int
    min_size_: float
    typical_size_: float
    preferred_size_: float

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
        self.method, self.shape, self.mirror, self.reg = method, shape, mirror, reg
        self.features, self.cell_size, self.seed = features, cell_size, seed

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
            Photos without the object, or their statistics. By default the training images stand in.
        ignore : one (n, 4) array an image, optional
            Regions from which no negatives are taken.
        """
        # Training may compile and inference may not, so these stay off the import path.
        from fastcf.models.detector._examples import labelled_photos
        from fastcf.models.detector._training import Training
        from fastcf.solvers import StationaryStats

        method, seed = one_of("method", self.method, METHODS), whole_number("seed", self.seed, least=0)
        shape = None if self.shape is None else plane_shape("shape", self.shape, MAX_SIDE)
        reg = None if self.reg is None else number("reg", self.reg)
        mirror = flag("mirror", self.mirror)
        photos = labelled_photos(Images(images), boxes, ignore)
        if not any(len(photo.boxes) for photo in photos):
            raise ValueError("boxes must hold at least one box, but every image has none")
        check_in_pixels(np.concatenate([photo.boxes for photo in photos]))
        if isinstance(background, StationaryStats):
            source: Any = background
            extractor = self._extractor_for(background)
        else:
            source = None if background is None else labelled_photos(Images(background, "background"), None, None)
            extractor = as_extractor(self.features, CELL_SIZE if self.cell_size is None else self.cell_size)
        learned = Training(photos, source, extractor, method, shape, reg, mirror, seed).run()
        self._learn(learned | {"cell_size_": extractor.cell_size})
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
        """
        self._check_fitted()
        least = from_unit(number("threshold", threshold, most=1), self.threshold_)
        largest = math.inf if max_size is None or max_size == math.inf else number("max_size", max_size, 1)
        smallest = min(self.min_size_, largest) if min_size is None else number("min_size", min_size, 1)
        if smallest > largest:
            raise ValueError(f"min_size must not exceed max_size, got {min_size} and {max_size}")
        most, pyramid = whole_number("max_detections", max_detections), self._pyramid(image, scale_step)
        boxes, scores = self._scanner.scan(pyramid, smallest, largest, least - VOTING_REACH).suppressed(least, most)
        boxes = np.minimum(np.maximum(boxes, 0), (pyramid.octaves.width, pyramid.octaves.height) * 2)
        visible = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return Detections(boxes[visible], np.maximum(to_unit(scores[visible], self.threshold_), threshold))

    def _pyramid(self, image: Image | Pyramid, scale_step: float | None) -> Pyramid:
        if not isinstance(image, Pyramid):
            pixels: Any = pixels_of(image) if is_path(image) else image
            return TransientPyramid(
                pixels, self.features, self.cell_size_, SCALE_STEP if scale_step is None else scale_step
            )
        given, wanted = image.extractor, as_extractor(self.features, self.cell_size_)
        # Names are not enough: all lambdas share one, and so do the partials of a function.
        if (given.function, given.cell_size) != (wanted.function, wanted.cell_size):
            raise ValueError(
                f"the pyramid has the features {given.function!r} with cell_size {given.cell_size}, but this "
                f"detector needs {wanted.function!r} with cell_size {wanted.cell_size}"
            )
        if scale_step not in (None, image.scale_step):
            raise ValueError(f"scale_step is {scale_step}, but the pyramid was made with {image.scale_step}")
        return image

    def _extractor_for(self, stats: "StationaryStats") -> Extractor:
        if not stats.count:
            raise ValueError("background holds empty statistics; call update first")
        usual = (stats.features or {}).get("cell_size", CELL_SIZE)
        extractor = as_extractor(self.features, usual if self.cell_size is None else self.cell_size)
        if stats.features not in (None, extractor.settings):
            raise ValueError(
                f"background has the features {stats.features}, but this detector uses {extractor.settings}"
            )
        if extractor.is_fhog and len(stats.mean) != FHOG_CHANNELS:
            raise ValueError(f"background must have the {FHOG_CHANNELS} channels of FHOG, got {len(stats.mean)}")
        return extractor

    @property
    def _scanner(self) -> Scanner:
        window = Window(self.template_.shape[1], self.template_.shape[2], *self.box_shape_)
        return Scanner(
            self.template_, self.mean_, window, Sizes(self.min_size_, self.typical_size_, self.preferred_size_)
        )

    def _check_learned(self) -> None:
        depth = FHOG_CHANNELS if as_extractor(self.features, self.cell_size_).is_fhog else None
        shape = check_array("template_", self.template_, np.float32, (depth, None, None))
        plane_shape("the shape of template_", shape[1:], MAX_SIDE)
        check_array("mean_", self.mean_, np.float32, shape[:1])
        height, width = self.box_shape_
        for side in (height, width):
            number("box_shape_", side, 1e-4, MAX_SIDE)
        for name in ("min_size_", "typical_size_", "preferred_size_"):
            number(name, getattr(self, name), LEAST_SIDE**2, MOST_SIDE**2)
        number("threshold_", self.threshold_, -MAX_VALUE, MAX_VALUE)
