"""The detector's public face: its settings, `fit`, `detect` and `score`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import fastcf  # its names load on first use, so a hint may name a solver without importing Numba
from fastcf._runtime import number, one_of, plane_shape, same_features, whole_number
from fastcf.features import Features, Pyramid, TransientPyramid, as_extractor
from fastcf.geometry import as_boxes, check_inside
from fastcf.models._inputs import Image, is_path, pixels_of
from fastcf.models._model import Model
from fastcf.models.detector._calibration import Calibration
from fastcf.models.detector._cascade import Cascade
from fastcf.models.detector._detections import Detections
from fastcf.models.detector._examples import training_set
from fastcf.models.detector._methods import METHODS, METHODS_BY_NAME, Method
from fastcf.models.detector._options import MAX_ROTATIONS, Options, auto_flag, extractor_for
from fastcf.models.detector._poses import signed_angles
from fastcf.models.detector._refiner import Refiner
from fastcf.models.detector._state import Learned, check_layout, from_plain, from_version_1, to_plain
from fastcf.models.detector._template import Template, resized
from fastcf.models.detector._window import MAX_SIDE


def _of_first_template(field: str) -> Any:
    """An attribute that reads and replaces one field of the first template."""

    def read(detector: Detector) -> Any:
        return getattr(detector.templates_[0], field)

    def write(detector: Detector, value: Any) -> None:
        detector.templates_ = (replace(detector.templates_[0], **{field: value}), *detector.templates_[1:])

    return property(read, write)


class Detector(Model):
    """Learns what objects look like from boxes, and finds them at any position.

    Linear templates scan a pyramid. A second stage then scores their best windows for every class, and moves them.

    Parameters
    ----------
    method : {"mined", "toeplitz", "circulant", "circulant-crop", "mccf"}
        How templates are learned. ``"mined"`` adds the covariances of the positives and of hard negatives to
        the stationary one, and is the most accurate. The others are as published, and learn from no negatives.
    shape : (rows, columns), optional
        One template a class, of this many cells, context included, at most 128 a side. By default the boxes
        decide how many templates there are, and their shapes.
    mirror : bool or "auto"
        Also learn from mirrored images. ``"auto"`` does so for the classes whose held-out results it improves.
    reg : float, optional
        For the templates. The default is 0.01 for FHOG, and the channels' mean variance for other features.
    features : "fhog" or callable
        The templates' channels: a function from a float32 image, (H, W) or (H, W, 3) from 0 to 1, to
        (K, rows, columns), with one value every `cell_size` pixels. It may drop up to two cells on each side.
        It sees crops, and is called from several threads at once, so it should be local and keep no state.
    cell_size : int, optional
        Pixels a cell, once an image is resampled. The default is that of the `background` statistics, else 5.
    seed : int
        For sampling images and jittering boxes.
    refine : bool or "auto"
        Whether to add the second stage. ``"auto"`` tries it for ``"mined"``, and keeps it if held-out results gain.
    partial : bool or "auto"
        Whether images with boxes may hold unlabelled objects too. ``"auto"`` allows for that when the boxes
        lie in at most three images.
    rotations : int
        The number of angles to search, evenly spaced round the circle. The examples should share one pose.

    Attributes
    ----------
    classes_ : list of str
        In sorted order.
    report_ : dict
        For each class, a dict of its held-out ``"precision"`` and ``"recall"`` at a threshold of 0.5, its
        ``"average_precision"`` at IoU 0.5, and its number of ``"boxes"``. What cannot be measured is None.
    templates_ : tuple
        Each has `weights`, `box_shape`, `angle`, `class_index`, and the box heights `min_size` to `max_size`.
    template_ : array, (K, rows, columns)
        The first template's weights. Their response to background has a standard deviation of 1.
    box_shape_, min_size_, max_size_, typical_size_, preferred_size_
        Its box in cells, (height, width), and its box heights in pixels.
    mean_ : array, (K,)
        The channels' mean, which scores 0.
    threshold_ : float
        The first class's raw score that is reported as 0.5, in images like those of training.
    refiner_ : object or None
        The second stage, if it was kept.
    cell_size_, scale_step_
        Those of the default pyramid.
    fingerprint_ : tuple of float, or None
        A summary of what your own `features` gave for fixed images, by which `load` refuses another function.
    """

    _LEARNED = Learned
    templates_: tuple[Template, ...]
    mean_: np.ndarray
    cell_size_: int
    scale_step_: float
    classes_: list[str]
    calibration_: Calibration
    refiner_: Refiner | None
    report_: dict[str, dict[str, Any]]
    fingerprint_: tuple[float, ...] | None = None

    template_ = _of_first_template("weights")
    box_shape_ = _of_first_template("box_shape")
    min_size_ = _of_first_template("min_size")
    max_size_ = _of_first_template("max_size")
    typical_size_ = _of_first_template("typical_size")
    preferred_size_ = _of_first_template("preferred_size")

    def __init__(
        self,
        method: str = "mined",
        *,
        shape: tuple[int, int] | None = None,
        mirror: bool | str = "auto",
        reg: float | None = None,
        features: Features = "fhog",
        cell_size: int | None = None,
        seed: int = 0,
        refine: bool | str = "auto",
        partial: bool | str = "auto",
        rotations: int = 1,
    ) -> None:
        self.method = method
        self.shape = shape
        self.mirror = mirror
        self.reg = reg
        self.features = features
        self.cell_size = cell_size
        self.seed = seed
        self.refine = refine
        self.partial = partial
        self.rotations = rotations

    @property
    def threshold_(self) -> float:
        return self._cascade(self.templates_).main_calibration.thresholds[0]

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        change = value - self.threshold_
        self.calibration_ = self.calibration_.shifted(0, change)
        refiner = self.refiner_
        if refiner and refiner.colour_head and refiner.colour_head.calibration:
            head = replace(refiner.colour_head, calibration=refiner.colour_head.calibration.shifted(0, change))
            self.refiner_ = replace(refiner, colour_head=head)

    def fit(
        self,
        images: Iterable[Image],
        boxes: Iterable[ArrayLike | None],
        background: Iterable[Image] | fastcf.StationaryStats | None = None,
        ignore: Iterable[ArrayLike | None] | None = None,
        labels: Iterable[Iterable[str] | None] | None = None,
    ) -> Self:
        """Learn from images and the boxes of the objects in them. It warns if held-out results are poor.

        Parameters
        ----------
        images : sequence of arrays or paths
            Paths are read as needed, so memory does not grow with their number.
        boxes : one (n, 4) array an image
            ``(x0, y0, x1, y1)``. An image with none serves as a negative.
        background : sequence of arrays or paths, or StationaryStats, optional
            Images without objects, or their statistics. Tight crops need them.
        ignore : one (n, 4) array an image, optional
            Regions from which no negatives are taken.
        labels : one list of n names an image, optional
            Each box's class, as in `Dataset.labels`. Whole numbers become strings. By default all are ``"object"``.

        Returns
        -------
        self
        """
        # Training may compile and inference may not, so these stay off the import path.
        from fastcf.models.detector._training import train
        from fastcf.solvers import StationaryStats

        stats = background if isinstance(background, StationaryStats) else None
        options = self._options(stats)
        data = training_set(images, boxes, ignore, labels, background if stats is None else None)
        cascade, reports = train(data, stats, options)
        self._learn(
            Learned(
                templates_=tuple(cascade.templates),
                mean_=cascade.mean,
                cell_size_=options.extractor.cell_size,
                scale_step_=cascade.scale_step,
                classes_=list(data.classes),
                calibration_=cascade.calibration,
                refiner_=cascade.refiner,
                report_=dict(zip(data.classes, map(vars, reports), strict=True)),
                fingerprint_=options.extractor.fingerprint,
            )
        )
        return self

    def detect(
        self,
        image: Image | Pyramid,
        threshold: float = 0.5,
        min_size: float | None = None,
        max_size: float | None = None,
        scale_step: float | None = None,
        max_detections: int | None = None,
    ) -> Detections:
        """Find the objects of every class in one image.

        Parameters
        ----------
        image : array, path or Pyramid
            A `Pyramid` lets several detectors share the channels.
        threshold : float
            The lowest score to report, from 0 to 1. Training aims the best F1 at 0.5; use 0 to measure AP.
        min_size, max_size : float, optional
            Box heights in pixels, rounded to the nearest level. By default each class is sought at the sizes that
            training saw, and a little beyond. `min_size` alone searches up to the whole image. Time falls with
            its square.
        scale_step : float, optional
            The ratio between the sizes tried. The default is `scale_step_`, or that of the pyramid.
        max_detections : int, optional
            By default there is no limit.

        Returns
        -------
        Detections
        """
        self._check_fitted()
        threshold = number("threshold", threshold, most=1)
        most = None if max_detections is None else whole_number("max_detections", max_detections)
        cascade = self._cascade(resized(self.templates_, min_size, max_size))
        found = cascade.detect(self._pyramid(image, scale_step), threshold)[:most]
        return Detections(
            found.boxes, found.scores, np.array(self.classes_)[found.classes], signed_angles(found.angles)
        )

    def score(self, image: Image | Pyramid, boxes: ArrayLike) -> np.ndarray:
        """Score given boxes for every class, as `detect` would if it ended at them. Use it to explain a miss.

        Parameters
        ----------
        image : array, path or Pyramid
        boxes : array, (n, 4)
            Upright ``(x0, y0, x1, y1)``, of any size. With `rotations`, each is tried at every angle.

        Returns
        -------
        array, (n, classes)
            From 0 to 1, with the columns in the order of `classes_`.
        """
        self._check_fitted()
        pixels = image.pixels if isinstance(image, Pyramid) else pixels_of(image)
        boxes = as_boxes(boxes, "boxes")
        check_inside(boxes, pixels.shape, "the image")
        if not len(boxes):
            return np.empty((0, len(self.classes_)))
        return self._cascade(self.templates_).score(pixels, boxes, as_extractor(self.features, self.cell_size_))

    def _method(self) -> Method:
        """How the weights are learned. Override this to try another learner in the same pipeline."""
        return METHODS_BY_NAME[one_of("method", self.method, METHODS)]

    def _options(self, stats: fastcf.StationaryStats | None) -> Options:
        return Options(
            method=self._method(),
            extractor=extractor_for(self.features, self.cell_size, stats),
            shape=None if self.shape is None else plane_shape("shape", self.shape, MAX_SIDE),
            reg=None if self.reg is None else number("reg", self.reg),
            refine=auto_flag("refine", self.refine),
            mirror=auto_flag("mirror", self.mirror),
            partial=auto_flag("partial", self.partial),
            rotations=whole_number("rotations", self.rotations, most=MAX_ROTATIONS),
            seed=whole_number("seed", self.seed, least=0),
        )

    def _cascade(self, templates: tuple[Template, ...]) -> Cascade:
        """Made for each call, so that it follows any change to the learned attributes."""
        return Cascade(templates, self.mean_, self.scale_step_, self.calibration_, self.refiner_)

    def _pyramid(self, image: Image | Pyramid, scale_step: float | None) -> Pyramid:
        if not isinstance(image, Pyramid):
            pixels: Any = pixels_of(image) if is_path(image) else image
            step = self.scale_step_ if scale_step is None else scale_step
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

    def _features_changed(self) -> bool:
        """Whether `features` is known to give other channels than it gave in training."""
        if self.fingerprint_ is None:
            return False
        now = as_extractor(self.features, self.cell_size_).fingerprint
        return now is None or not same_features({"fingerprint": now}, {"fingerprint": self.fingerprint_})

    _from_version_1 = staticmethod(from_version_1)

    def _check_layout(self, learned: Learned) -> None:
        check_layout(learned, as_extractor(self.features, learned.cell_size_).is_fhog)

    @classmethod
    def _check_stored(cls, state: dict[str, Any]) -> None:
        super()._check_stored(_with_objects(state))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"learned": to_plain(self._learned()) if self._fitted else {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_with_objects(state))


def _with_objects(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"learned": state["learned"] and vars(from_plain(state["learned"]))}
