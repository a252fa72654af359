"""Completing partial labels: sure finds become examples, and doubtful ones are kept out of the negatives."""

from dataclasses import dataclass, replace

import numpy as np

from fastcf.geometry import best_first, nms
from fastcf.models.detector._candidates import Candidates, Table
from fastcf.models.detector._cascade import clipped
from fastcf.models.detector._descriptor import GREY_CHANNELS, describe
from fastcf.models.detector._examples import TrainingSet, grouped
from fastcf.models.detector._first_stage import FIRST_STAGE, ScanTrainer
from fastcf.models.detector._layout import FINE
from fastcf.models.detector._options import Options
from fastcf.models.detector._refiner import in_batches
from fastcf.models.detector._regions import REGIONS, map_regions, with_folds
from fastcf.models.detector._suppression import SUPPRESSION, suppress_overlaps
from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class CompletionSettings:
    """A find is sure if it passes all three bars."""

    clutter_score: float = 3.5
    best_fraction: float = 0.65  # of the mean of the best unlabelled finds
    # A template flatters its own examples, less so the more there are: others reach about
    # own_fraction * n / (n + own_examples) of their score.
    own_fraction: float = 0.7
    own_examples: float = 3.4
    fewest_compared: int = 2  # for both rules, however few the examples
    doubtful: float = 0.85  # of the bar
    colour_penalty: float = 20  # for each unit of chroma beyond the examples' own variety
    colour_core: float = 0.7  # of a box's sides; its rim shows the background's colour
    colour_examples: int = 200  # bounds the comparisons
    least_look_alikes: float = 0.5  # sure finds for each box, from which labels count as partial unless told so


COMPLETION = CompletionSettings()


@dataclass(frozen=True)
class _Finds(Table):
    images: np.ndarray
    boxes: np.ndarray
    angles: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    labelled: np.ndarray
    chromas: np.ndarray


def complete_labels(
    data: TrainingSet, given: StationaryStats | None, options: Options, rng: np.random.Generator
) -> TrainingSet:
    """Add what templates of the examples find beside them. Return `data` itself if its labels look complete."""
    finds = _find_look_alikes(data, given, options, rng)
    strengths = np.zeros(len(finds))  # 1 is the bar
    for rows in grouped(finds.classes):
        strengths[rows] = _strengths(finds[rows], int(data.class_counts[finds.classes[rows[0]]]))
    n_sure = np.count_nonzero(strengths >= 1)
    if options.partial is None and n_sure < COMPLETION.least_look_alikes * len(data.objects):
        return data
    images = list(data.images)
    for rows in grouped(finds.images):
        rows = rows[strengths[rows] >= COMPLETION.doubtful]
        if not len(rows):
            continue
        rows = rows[nms(finds.boxes[rows], finds.scores[rows], SUPPRESSION.iou)]  # one class an object
        is_example = (strengths[rows] >= 1) & (finds.angles[rows] == 0)  # examples must share one pose
        examples, doubtful = finds[rows[is_example]], finds[rows[~is_example]]
        index = finds.images[rows[0]]
        images[index] = replace(
            images[index],
            boxes=np.concatenate([images[index].boxes, examples.boxes]),
            classes=np.concatenate([images[index].classes, examples.classes]),
            ignore=np.concatenate([images[index].ignore, doubtful.boxes]),
        )
    return data.with_images(images)


def _find_look_alikes(
    data: TrainingSet, given: StationaryStats | None, options: Options, rng: np.random.Generator
) -> _Finds:
    trainer = ScanTrainer(with_folds(data), given, FINE, options, rng)
    sample = trainer.regions(FIRST_STAGE.mining_effort, evenly=True)
    trainer.mine([region for region in sample if not len(region.image.boxes)])
    regions = [region for region in trainer.regions(1) if len(region.image.boxes)]
    scanner = trainer.scanner(None)
    least = COMPLETION.doubtful * COMPLETION.clutter_score

    def visit(index: int, pixels: np.ndarray) -> _Finds:
        region = regions[index]
        peaks = scanner.peaks(region, pixels, least - SUPPRESSION.voting_reach)
        found = clipped(region.own(suppress_overlaps(peaks, np.full(len(data.classes), least))), pixels.shape)
        found = found[~region.image.is_ignored(found.boxes)]
        _, overlaps = region.image.nearest_objects(found.boxes)
        # A turned template often matches one limb of an example.
        labelled = overlaps > np.where(found.angles == 0, REGIONS.on_object, 0)
        images = np.full(len(found), region.image_index)
        return _Finds(images, found.boxes, found.angles, found.classes, found.scores, labelled, _chromas(pixels, found))

    return _Finds.joined(list(map_regions(visit, regions, "completing")))


def _chromas(pixels: np.ndarray, found: Candidates) -> np.ndarray:
    """The (n, 2) mean chroma of the middle of each box."""

    def chromas(part: slice) -> np.ndarray:
        channels = describe(pixels, found.boxes[part], np.zeros(1), COMPLETION.colour_core)
        return channels[:, GREY_CHANNELS:].mean(axis=(2, 3))

    return in_batches(chromas, len(found))


def _strengths(finds: _Finds, n_examples: int) -> np.ndarray:
    """The score of each unlabelled find of one class, as a multiple of the bar; 0 for labelled ones."""
    if finds.labelled.all() or not finds.labelled.any():
        return np.zeros(len(finds))
    own = finds[finds.labelled]
    own = own[best_first(own.scores)[: min(n_examples, COMPLETION.colour_examples)]]
    variety = np.linalg.norm(own.chromas - own.chromas.mean(axis=0), axis=1).max()
    distances = np.linalg.norm(finds.chromas[:, None] - own.chromas, axis=2).min(axis=1)
    scores = finds.scores - COMPLETION.colour_penalty * np.maximum(distances - variety, 0)

    count = max(n_examples, COMPLETION.fewest_compared)
    best = np.sort(scores[~finds.labelled])[-count:].mean()
    own_fraction = COMPLETION.own_fraction * count / (count + COMPLETION.own_examples)
    bar = max(COMPLETION.clutter_score, COMPLETION.best_fraction * best, own_fraction * np.median(own.scores))
    return np.where(finds.labelled, 0, scores / bar)
