"""The steps of training, which every detector method shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import check_memory, run_each
from fastcf.features import Extractor
from fastcf.models.detector._calibration import best_threshold, single_example_threshold
from fastcf.models.detector._examples import LabelledImage, all_boxes
from fastcf.models.detector._methods import Background, Method
from fastcf.models.detector._mining import Miner, Round
from fastcf.models.detector._sampling import Positives, Sampler
from fastcf.models.detector._template import Template
from fastcf.models.detector._window import MAX_SIDE, Sizes, Window, choose_sizes, choose_window
from fastcf.solvers import StationaryStats

BackgroundSource = list[LabelledImage] | StationaryStats | None


@dataclass(frozen=True)
class TrainingSettings:
    folds: int = 3  # each costs a solve
    held_windows: int = 6000  # for the memory limit: the positives and negatives, and their centred copies
    fhog_reg: float = 0.01  # Valmadre's value
    least_side: int = 4  # cells; statistics for less cannot serve a useful template
    statistics_size: float = 0.7  # of the typical box; the statistics' scales rise from here to straddle it
    mining_size: float = 0.4  # of the typical box; smaller windows cost most and teach least
    few_boxes: int = 3  # up to this many are taken for examples, with other objects in their images unlabelled
    solve_nanoseconds: float = 10  # for each value of the positives; decides whether folds get threads


TRAINING = TrainingSettings()


class Options(NamedTuple):
    """A detector's checked settings."""

    method: Method
    extractor: Extractor
    shape: tuple[int, int] | None
    mirror: bool
    reg: float | None
    seed: int


@dataclass(frozen=True)
class _Learner:
    """All that stays fixed from one solve to the next."""

    method: Method
    background: Background
    mean: np.ndarray
    window: Window
    sizes: Sizes

    def template(self, positives: np.ndarray, negatives: np.ndarray | None = None) -> Template:
        weights = self.method.learn(self.background, positives, negatives)
        return Template(weights, self.mean, self.window, self.sizes)

    def scores(self, template: Template, positives: Positives) -> np.ndarray:
        margin = (self.method.margin, self.method.margin)
        weights = np.pad(template.weights, ((0, 0), margin, margin)).ravel()
        responses = np.einsum("ij,j->i", positives.windows.reshape(-1, weights.size), weights)
        return responses + template.size_prior(positives.heights)


def train(images: list[LabelledImage], background: BackgroundSource, options: Options) -> tuple[Template, float]:
    """Return a template, and the score that is to be reported as 0.5."""
    rng = np.random.default_rng(options.seed)
    window, sizes = _choose_geometry(images, background, options)
    sampler = Sampler(options.extractor, window.grown(options.method.margin), options.mirror, rng)
    learner = _learn_background(images if background is None else background, sampler, window, sizes, options)
    positives = sampler.positives(images, learner.mean)
    miner = _miner(images, background, learner, options.extractor, rng)

    def mine(template_for: Callable[[int], Template]) -> Round:
        found = miner.mine(template_for)
        if len(found.negatives):
            sampler.centre(found.negatives, learner.mean)
        return found

    template = learner.template(positives.windows)
    first = mine(lambda _: template) if options.method.uses_negatives else None
    n_objects = _count_objects(images)
    if n_objects == 1:
        template = _with_negatives(template, learner, positives, [first])
        return template, single_example_threshold(float(learner.scores(template, positives).mean()))

    held_out_templates, true_scores = _cross_validate(learner, positives, first, n_objects, len(miner.images))
    second = mine(held_out_templates.__getitem__)
    threshold = best_threshold(true_scores, n_objects, second.false_scores, second.coverage)
    return _with_negatives(template, learner, positives, [first, second]), threshold


def _count_objects(images: list[LabelledImage]) -> int:
    return sum(len(image.boxes) for image in images)


def _choose_geometry(
    images: list[LabelledImage], background: BackgroundSource, options: Options
) -> tuple[Window, Sizes]:
    boxes, owners = all_boxes(images)
    image_shapes = np.array([image.shape for image in images])[owners]
    window = choose_window(boxes, image_shapes, options.shape, _largest_template(background, options))
    return window, choose_sizes(boxes, window)


def _largest_template(background: BackgroundSource, options: Options) -> tuple[int, int]:
    if not isinstance(background, StationaryStats):
        return MAX_SIDE, MAX_SIDE
    margins = 2 * options.method.margin
    rows, columns = (side - margins for side in background.max_shape)
    least_rows, least_columns = options.shape or (TRAINING.least_side, TRAINING.least_side)
    if rows < least_rows or columns < least_columns:
        raise ValueError(
            f"background has max_shape {background.max_shape}, but this detector needs at least "
            f"{(least_rows + margins, least_columns + margins)}"
        )
    return rows, columns


def _learn_background(
    source: list[LabelledImage] | StationaryStats, sampler: Sampler, window: Window, sizes: Sizes, options: Options
) -> _Learner:
    if not isinstance(source, StationaryStats):
        source = sampler.statistics(source, TRAINING.statistics_size * sizes.typical / window.box_height)
    mean, g = sampler.moments(source)
    held_bytes = 4 * TRAINING.held_windows * len(mean) * window.rows * window.columns
    check_memory(f"training a template of {len(mean)} channels and {window.shape} cells", held_bytes)
    reg = _default_reg(options.extractor, g) if options.reg is None else options.reg
    return _Learner(options.method, Background(g, reg), mean, window, sizes)


def _default_reg(extractor: Extractor, g: np.ndarray) -> float:
    """The value for FHOG is close to its channels' mean variance, so other channels get theirs."""
    if extractor.is_fhog:
        return TRAINING.fhog_reg
    at_zero_lag = g[:, :, g.shape[2] // 2, g.shape[3] // 2]
    return max(float(np.trace(at_zero_lag)) / len(g), 1e-12)


def _miner(
    images: list[LabelledImage],
    background: BackgroundSource,
    learner: _Learner,
    extractor: Extractor,
    rng: np.random.Generator,
) -> Miner:
    fully_labelled = _count_objects(images) > TRAINING.few_boxes
    if isinstance(background, list):
        images = images + background
    smallest = max(learner.sizes.smallest, TRAINING.mining_size * learner.sizes.typical)
    return Miner(
        images=images,
        candidates=[index for index, image in enumerate(images) if fully_labelled or not len(image.boxes)],
        extractor=extractor,
        smallest=smallest,
        finest_cell=smallest / learner.window.box_height,
        keep_negatives=learner.method.uses_negatives,
        rng=rng,
    )


def _cross_validate(
    learner: _Learner, positives: Positives, mined: Round | None, n_objects: int, n_images: int
) -> tuple[list[Template], np.ndarray]:
    """For each image a template that has not seen it, and the positives' scores under such templates."""
    n_folds = min(TRAINING.folds, n_objects)
    image_folds, positive_folds = _assign_folds(positives, n_images, n_folds)

    def train_without(fold: int) -> Template:
        negatives = None if mined is None else mined.negatives[image_folds[mined.image_indices] != fold]
        return learner.template(positives.windows[positive_folds != fold], negatives)

    templates = run_each(train_without, list(range(n_folds)), positives.windows.size * TRAINING.solve_nanoseconds)
    scores = [learner.scores(template, positives)[positive_folds == fold] for fold, template in enumerate(templates)]
    return [templates[fold] for fold in image_folds], np.concatenate(scores)


def _assign_folds(positives: Positives, n_images: int, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
    """The fold of each image and of each positive. An image's boxes stay together if there are enough images."""
    with_objects = np.unique(positives.image_indices)
    image_folds = np.arange(n_images) % n_folds
    image_folds[with_objects] = np.arange(len(with_objects)) % n_folds
    if len(with_objects) < n_folds:
        return image_folds, positives.box_indices % n_folds
    return image_folds, image_folds[positives.image_indices]


def _with_negatives(
    template: Template, learner: _Learner, positives: Positives, rounds: list[Round | None]
) -> Template:
    """Solve again, if any round found negatives."""
    negatives = [found.negatives for found in rounds if found is not None and len(found.negatives)]
    if not negatives:
        return template
    return learner.template(positives.windows, np.concatenate(negatives))
