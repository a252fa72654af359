"""The steps of `fit`."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  # it has a BLAS of its own, which must be loaded before it can be held back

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
    fewest_to_refine: int = 8  # objects; with fewer, held-out folds cannot show whether a second stage helps
    tight_room: float = 1.2  # images no larger than this times their boxes show no background


TRAINING = TrainingSettings()


class _Trained(NamedTuple):
    cascade: Cascade
    regions: list[Region]
    detections: list  # in each region, by the stages that had not seen it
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
    with single_threaded_blas():  # the work is shared out above BLAS, among fastcf's own threads
        labelled = complete_labels(data, given, options, rng) if _may_be_partial(data, options) else data
        trained = _train_stages(with_folds(labelled), given, options, rng)
    complete = not options.partial and all(
        len(after.boxes) == len(before.boxes) and len(after.ignore) == len(before.ignore)
        for before, after in zip(data.images, labelled.images, strict=True)
    )
    evaluation = Evaluation(with_folds(labelled), trained.regions, trained.detections, given_only=True)
    reports = evaluation.report(_main_calibration(trained.cascade), complete)
    advise(
        data.classes, reports, [evaluation.look_alikes(i) if evaluation.measured[i] else 0 for i in range(len(reports))]
    )
    return trained.cascade, reports


def _main_calibration(cascade):
    head = cascade.refiner and cascade.refiner.colour_head
    return head.calibration if head else cascade.calibration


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
    refining = _may_refine(data, options)
    trainer = ScanTrainer(data, given, COARSE if refining else FINE, options, rng)
    trainer.mine(trainer.regions(FIRST_STAGE.mining_effort))
    regions = trainer.regions(1 if refining else FIRST_STAGE.lone_effort)
    scanned = trainer.held_out_scan(regions)
    detections = [each.detections for each in scanned]
    evaluation = Evaluation(data, regions, detections)
    cascade = Cascade(trainer.templates(), trainer.mean, trainer.scale_step, evaluation.calibration(), None)
    linear = _Trained(cascade, regions, detections, evaluation)
    if not refining:
        return linear
    refined = _add_second_stage(data, linear, scanned, trainer.proposal_score(regions, scanned), options, rng)
    if options.refine or options.rotations > 1:
        return refined
    return max(refined, linear, key=lambda each: each.evaluation.mean_average_precision())


def _add_second_stage(
    data: TrainingSet,
    linear: _Trained,
    scanned: list[Scanned],
    proposal_score: float,
    options: Options,
    rng: np.random.Generator,
) -> _Trained:
    regions = linear.regions
    proposals = [
        propose(each.proposals, proposal_score, math.ceil(REFINER.fewest_proposals * region.fraction))
        for region, each in zip(regions, scanned, strict=True)
    ]
    embedding, grey, colour = RefinerTrainer(data, regions, options, rng).train(proposals)
    evaluation = Evaluation(data, regions, grey.detections)
    refiner = Refiner(embedding, grey.head, None, proposal_score)
    cascade = replace(linear.cascade, calibration=evaluation.calibration(), refiner=refiner)
    if colour is None:
        return _Trained(cascade, regions, grey.detections, evaluation)
    evaluation = Evaluation(data, regions, colour.detections)
    refiner = replace(refiner, colour_head=replace(colour.head, calibration=evaluation.calibration()))
    return _Trained(replace(cascade, refiner=refiner), regions, colour.detections, evaluation)
