"""The steps of `fit`."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcf._runtime import single_threaded_blas
from fastcf.models.detector._advice import advise
from fastcf.models.detector._cascade import Cascade
from fastcf.models.detector._completion import complete_labels
from fastcf.models.detector._examples import TrainingSet
from fastcf.models.detector._first_stage import FIRST_STAGE, Scanned, ScanTrainer
from fastcf.models.detector._held_out import Evaluation
from fastcf.models.detector._layout import COARSE, FINE, are_crops
from fastcf.models.detector._options import Options
from fastcf.models.detector._refiner import REFINER, Refiner, propose
from fastcf.models.detector._regions import Region, with_folds
from fastcf.models.detector._second_stage import RefinerTrainer
from fastcf.models.detector._state import ClassReport
from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class TrainingSettings:
    few_images: int = 3  # boxes in no more images are taken for examples, among other objects that are unlabelled
    fewest_to_refine: int = 3  # objects; one for each fold
    few_objects: int = 8  # with fewer, a second stage must show a clear gain, since the scan generalises better
    clear_gain: float = 0.1  # in held-out AP
    small_set: int = 30  # objects; with fewer, the finer scan is quick to try, and often has the tighter boxes
    scan_error: float = 0.75  # of the second stage's held-out error; few folds are noisy, so it must win clearly
    tight_room: float = 1.2  # images no larger than this times their boxes show no background


TRAINING = TrainingSettings()


class _Trained(NamedTuple):
    cascade: Cascade
    evaluation: Evaluation


def train(
    data: TrainingSet, given: StationaryStats | None, options: Options
) -> tuple[Cascade, tuple[ClassReport, ...]]:
    """Return what detection needs, and each class's held-out results."""
    if given is None and _shows_no_background(data):
        raise ValueError(
            "the boxes fill their images, so nothing shows what is not an object; "
            "pass background=, a few images of the scenes that will be searched"
        )
    rng = np.random.default_rng(options.seed)
    import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded before it can be held back

    with single_threaded_blas():  # the work is shared out above BLAS, among fastcf's own threads
        completed = complete_labels(data, given, options, rng) if _may_be_partial(data, options) else data
        cascade, evaluation = _train_stages(with_folds(completed), given, options, rng)
    if completed is not data:
        return cascade, evaluation.of_given_boxes().report(cascade.main_calibration, complete=False)
    reports = evaluation.report(cascade.main_calibration)
    advise(data.classes, reports, None if options.partial is False else evaluation.look_alikes())
    return cascade, reports


def _shows_no_background(data: TrainingSet) -> bool:
    all_labelled = all(len(image.boxes) for image in data.images)
    return all_labelled and are_crops(data) and bool(np.median(data.room.max(axis=1)) <= TRAINING.tight_room)


def _may_be_partial(data: TrainingSet, options: Options) -> bool:
    if options.partial is not None:
        return options.partial
    return len(np.unique(data.objects.images)) <= TRAINING.few_images


def _may_refine(data: TrainingSet, options: Options) -> bool:
    if options.refine is not None:
        return options.refine
    if options.rotations > 1:
        return True  # only the second stage gives exact angles
    # The published methods stay as published, and folds of crops cannot show what works in scenes.
    return options.method.uses_negatives and len(data.objects) >= TRAINING.fewest_to_refine and not are_crops(data)


def _train_stages(
    data: TrainingSet, given: StationaryStats | None, options: Options, rng: np.random.Generator
) -> _Trained:
    """Both stages if they may be used and beat the scan alone on held-out folds; otherwise a finer scan."""
    if not _may_refine(data, options):
        return _train_scan(ScanTrainer(data, given, FINE, options, rng), FIRST_STAGE.lone_effort)[0]
    trainer = ScanTrainer(data, given, COARSE, options, rng)
    coarse, regions, scanned = _train_scan(trainer, 1)
    refined = _add_second_stage(data, coarse, regions, scanned, trainer.proposal_score(regions, scanned), options, rng)
    merit = _merit(refined) - (TRAINING.clear_gain if len(data.objects) < TRAINING.few_objects else 0)
    beats_coarse = merit >= _merit(coarse)
    if options.refine or options.rotations > 1 or (beats_coarse and len(data.objects) >= TRAINING.small_set):
        return refined
    fine = _train_stages(data, given, options._replace(refine=False), rng)
    if beats_coarse:
        return fine if 1 - _merit(fine) < TRAINING.scan_error * (1 - merit) else refined
    return refined if merit > _merit(fine) else fine


def _merit(trained: _Trained) -> float:
    return trained.evaluation.mean_average_precision()


def _train_scan(trainer: ScanTrainer, effort: float) -> tuple[_Trained, list[Region], list[Scanned]]:
    trainer.mine(trainer.regions(FIRST_STAGE.mining_effort * effort, evenly=True))
    regions = trainer.regions(effort)
    scanned = trainer.held_out_scan(regions)
    evaluation = Evaluation(trainer.data, regions, [each.detections for each in scanned])
    cascade = Cascade(trainer.templates(), trainer.mean, trainer.scale_step, evaluation.calibration(), None)
    return _Trained(cascade, evaluation), regions, scanned


def _add_second_stage(
    data: TrainingSet,
    first: _Trained,
    regions: list[Region],
    scanned: list[Scanned],
    proposal_score: float,
    options: Options,
    rng: np.random.Generator,
) -> _Trained:
    proposals = [
        propose(each.proposals, proposal_score, math.ceil(REFINER.fewest_proposals * region.fraction))
        for region, each in zip(regions, scanned, strict=True)
    ]
    embedding, grey, colour = RefinerTrainer(data, regions, options, rng).train(proposals)
    colour_head = (
        None if colour is None else replace(colour.head, calibration=colour.evaluation.calibration(refined=True))
    )
    refiner = Refiner(embedding, grey.head, colour_head, proposal_score)
    cascade = replace(first.cascade, calibration=grey.evaluation.calibration(refined=True), refiner=refiner)
    return _Trained(cascade, (colour or grey).evaluation)
