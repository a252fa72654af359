"""The training pipeline that every detector method shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcf._runtime import check_memory, run_each
from fastcf.features import Extractor
from fastcf.models.detector import _calibration
from fastcf.models.detector._examples import Photo, Positives, Sampler
from fastcf.models.detector._mining import Miner, Round
from fastcf.models.detector._scanning import Scanner, size_prior
from fastcf.models.detector._templates import Learner
from fastcf.models.detector._window import MARGINS, MAX_SIDE, Window, choose_sizes, choose_window
from fastcf.solvers import StationaryStats

_FOLDS = 3
_HELD_WINDOWS = 6000  # the positives and negatives, and their centred copies
_FHOG_REG = 0.01
_MINING_SIZE = 0.4  # of the typical box; smaller windows cost most and teach least
_FEW_BOXES = 3  # up to this many are taken for examples, with other objects in their photos unlabelled


class Training:
    """Statistics and positives, a scan for negatives, a cross-validated scan, and a last solve."""

    def __init__(
        self,
        photos: list[Photo],
        background: list[Photo] | StationaryStats | None,
        extractor: Extractor,
        method: str,
        shape: tuple[int, int] | None,
        reg: float | None,
        mirror: bool,
        seed: int,
    ) -> None:
        rng, self._method, margin = np.random.default_rng(seed), method, MARGINS[method]
        self._photos = photos + (background if isinstance(background, list) else [])
        boxes = np.concatenate([photo.boxes for photo in photos])
        self._objects, self._margin = len(boxes), margin
        shapes = np.repeat([photo.shape for photo in photos], [len(photo.boxes) for photo in photos], axis=0)
        self._window = choose_window(boxes, shapes, shape, _largest_template(background, shape, margin))
        self._sizes = choose_sizes(boxes, self._window)
        self._sampler = Sampler(extractor, _grown(self._window, margin), mirror, rng)
        if not isinstance(background, StationaryStats):
            background = self._sampler.statistics(
                background or photos, 0.7 * self._sizes.typical / self._window.box_height
            )
        self._mean, g = self._sampler.moments(background)
        self._learner = Learner(method, g, _default_reg(extractor, g) if reg is None else reg)
        size = 4 * _HELD_WINDOWS * len(self._mean) * self._window.rows * self._window.columns
        check_memory(f"training a template of {len(self._mean)} channels and {self._window.shape} cells", size)
        self._positives = self._sampler.positives(photos, self._mean)
        smallest = max(self._sizes.smallest, _MINING_SIZE * self._sizes.typical)
        self._miner = Miner(self._photos, extractor, smallest, smallest / self._window.box_height, rng)
        self._scannable = [
            index for index, photo in enumerate(self._photos) if len(boxes) > _FEW_BOXES or not len(photo.boxes)
        ]

    def run(self) -> dict[str, Any]:
        """Return the learned state of a `Detector`."""
        positives, mines = self._positives, self._method == "mined"
        template, rounds = self._learner.template(positives.windows), []
        if mines:
            scanner = self._scanner(template)
            rounds.append(self._scan(lambda _: scanner))
        threshold = None
        if self._objects > 1:
            threshold, second = self._cross_validate(rounds[0] if mines else None)
            rounds.append(second)
        if negatives := [found.negatives for found in rounds if len(found.negatives)]:
            template = self._learner.template(positives.windows, np.concatenate(negatives))
        if threshold is None:
            threshold = _calibration.single_example_threshold(
                float(self._scores(template, positives, slice(None)).mean())
            )
        return {
            "template_": template,
            "mean_": self._mean,
            "box_shape_": (self._window.box_height, self._window.box_width),
            "min_size_": self._sizes.smallest,
            "typical_size_": self._sizes.typical,
            "preferred_size_": self._sizes.preferred,
            "threshold_": threshold,
        }

    def _cross_validate(self, first: Round | None) -> tuple[float, Round]:
        """Score positives and photos with templates that have not seen them, and choose the threshold."""
        positives, folds = self._positives, min(_FOLDS, self._objects)
        labelled = np.unique(positives.photos)
        photo_fold = np.arange(len(self._photos)) % folds
        photo_fold[labelled] = np.arange(len(labelled)) % folds
        positive_fold = photo_fold[positives.photos] if len(labelled) >= folds else positives.boxes % folds

        def train_without(fold: int) -> np.ndarray:
            negatives = None if first is None else first.negatives[photo_fold[first.photos] != fold]
            return self._learner.template(positives.windows[positive_fold != fold], negatives)

        templates = run_each(train_without, list(range(folds)), positives.windows.size * 10)
        true_scores = [self._scores(w, positives, positive_fold == fold) for fold, w in enumerate(templates)]
        scanners = [self._scanner(template) for template in templates]
        found = self._scan(lambda index: scanners[photo_fold[index]])
        threshold = _calibration.best_threshold(
            np.concatenate(true_scores), self._objects, found.false_scores, found.coverage
        )
        return threshold, found

    def _scan(self, scanner_for: Callable[[int], Scanner]) -> Round:
        """One round, with its negatives centred. Methods that use none scan less, only to set the threshold."""
        mines = self._method == "mined"
        found = self._miner.scan(self._scannable, scanner_for, keep=mines, effort=1 if mines else 0.25)
        if len(found.negatives):
            self._sampler.centred(found.negatives, self._mean)
        return found

    def _scanner(self, template: np.ndarray) -> Scanner:
        return Scanner(template, self._mean, self._window, self._sizes)

    def _scores(self, template: np.ndarray, positives: Positives, chosen: np.ndarray | slice) -> np.ndarray:
        padded = np.pad(template, ((0, 0), (self._margin,) * 2, (self._margin,) * 2)).ravel()
        responses = np.einsum("ij,j->i", positives.windows.reshape(-1, padded.size), padded)
        return (responses + size_prior(positives.heights, self._sizes))[chosen]


def _grown(window: Window, margin: int) -> Window:
    return window._replace(rows=window.rows + 2 * margin, columns=window.columns + 2 * margin)


def _largest_template(background: object, shape: tuple[int, int] | None, margin: int) -> tuple[int, int]:
    if not isinstance(background, StationaryStats):
        return MAX_SIDE, MAX_SIDE
    rows, columns = (side - 2 * margin for side in background.max_shape)
    least = shape or (4, 4)
    if rows < least[0] or columns < least[1]:
        raise ValueError(
            f"background has max_shape {background.max_shape}, but this detector needs at least "
            f"{(least[0] + 2 * margin, least[1] + 2 * margin)}"
        )
    return rows, columns


def _default_reg(extractor: Extractor, g: np.ndarray) -> float:
    """Valmadre's value for FHOG is close to its channels' mean variance, so other channels get theirs."""
    if extractor.is_fhog:
        return _FHOG_REG
    return max(float(np.trace(g[:, :, g.shape[2] // 2, g.shape[3] // 2])) / len(g), 1e-12)
