"""Training the second stage, and what its held-out heads make of the proposals."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcf._runtime import stream
from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._descriptor import GREY_CHANNELS, Embedding, mirrored
from fastcf.models.detector._examples import TrainingSet
from fastcf.models.detector._heads import HEADS, HeadFitter, held_out_outputs
from fastcf.models.detector._held_out import Evaluation
from fastcf.models.detector._layout import are_crops
from fastcf.models.detector._lessons import Lessons, first_lessons, lessons_for
from fastcf.models.detector._options import Options
from fastcf.models.detector._poses import OFFSETS, box_sizes
from fastcf.models.detector._projection import learn_embedding
from fastcf.models.detector._refiner import Head, follow, in_batches, is_promising, rescored
from fastcf.models.detector._regions import Region, map_regions
from fastcf.models.detector._suppression import REFINED_SUPPRESSION, suppress_overlaps


@dataclass(frozen=True)
class SecondStageSettings:
    context: float = 1.2  # a window's side over its box's
    least_context: float = 0.8  # for tight crops, whose padding must stay out of sight
    own_lessons: int = 6000  # the windows to which the first heads move the proposals
    colour_gain: float = 0.02  # colour must lower the held-out error by this fraction, since lighting may change
    margin_shares: tuple[float, ...] = (0.35, 0.2, 0.55)  # held-out AP chooses one; the first wins a tie
    grey_centres: int = 600  # for grey images, when training had colour that helped


SECOND_STAGE = SecondStageSettings()
_MIRRORED_OFFSETS = np.array([-1, 1, 1, 1, -1])


class TrainedHead(NamedTuple):
    head: Head
    evaluation: Evaluation  # of the heads that had not seen each strip


class SecondStage(NamedTuple):
    embedding: Embedding
    grey: TrainedHead
    colour: TrainedHead | None


class _Embedded(NamedTuple):
    """The first lessons' vectors, as they are and with the random half that `flips` marks mirrored."""

    lessons: Lessons
    plain: np.ndarray
    flipped: np.ndarray
    flips: np.ndarray
    in_colour: bool


class _Trial(NamedTuple):
    """Small held-out heads, the lessons that they learned, and each class's squared error."""

    vectors: np.ndarray
    length: int  # of each vector's start, which is all that the heads see
    lessons: Lessons
    heads: list[Head]
    errors: np.ndarray


class _Followed(NamedTuple):
    """Where the proposals of one strip ended up."""

    windows: Candidates
    vectors: np.ndarray
    promising: np.ndarray


class RefinerTrainer:
    """The steps that make a second stage from held-out proposals in `regions`."""

    def __init__(self, data: TrainingSet, regions: list[Region], options: Options, rng: np.random.Generator) -> None:
        self._data = data
        self._regions = regions
        self._options = options
        self._rng = rng
        self._n_classes = len(data.classes)
        self._folds: list[int | None] = list(range(data.n_folds))

    def train(self, proposals: list[Candidates]) -> SecondStage:
        """Learn from jittered boxes and proposals; then add the stage's own held-out outputs, and learn again."""
        embedding, embedded = self._embed_lessons(proposals)
        trial = self._best_trial(embedded, embedding.grey_length)
        followed = self._follow(proposals, embedding, trial.heads)
        vectors, lessons = self._with_own_lessons(trial, followed)
        grey_vectors = vectors[:, : embedding.grey_length]
        if trial.length == embedding.grey_length:
            return SecondStage(embedding, self._final(grey_vectors, lessons, followed, is_main=True), None)
        grey = self._final(grey_vectors, lessons, followed, is_main=False)
        return SecondStage(embedding, grey, self._final(vectors, lessons, followed, is_main=True))

    def _embed_lessons(self, proposals: list[Candidates]) -> tuple[Embedding, _Embedded]:
        context = self._context()
        reach = self._options.angle_reach
        lessons, channels = first_lessons(self._data, self._regions, proposals, context, reach, self._rng)
        may_mirror = self._options.mirror is not False
        embedding = learn_embedding(channels, lessons.fits, may_mirror, context, self._size_range(), self._rng)
        plain = in_batches(lambda part: embedding.of_channels(channels[part], lessons.boxes[part]), len(lessons))
        flips = may_mirror & (self._rng.random(len(lessons)) < 0.5)
        rows = np.flatnonzero(flips)
        flipped = plain.copy()
        flipped[rows] = in_batches(
            lambda part: embedding.of_channels(mirrored(channels[rows[part]]), lessons.boxes[rows[part]]), len(rows)
        )
        return embedding, _Embedded(lessons, plain, flipped, flips, bool(channels[:, GREY_CHANNELS:].any()))

    def _best_trial(self, embedded: _Embedded, grey_length: int) -> _Trial:
        """With colour if that helps, and with flips for the classes that they help."""
        seed = int(self._rng.integers(2**32))  # trials share their centres, so that chance does not choose among them
        attempt = partial(self._trial, embedded, seed)
        flips = embedded.flips & bool(self._options.mirror)
        best = attempt(flips, grey_length)
        if embedded.in_colour:
            coloured = attempt(flips, embedded.plain.shape[1])
            if coloured.errors.sum() < (1 - SECOND_STAGE.colour_gain) * best.errors.sum():
                best = coloured
        if self._options.mirror is not None or self._data.n_folds == 1:
            return best
        all_flipped = attempt(embedded.flips, best.length)
        helps = all_flipped.errors < best.errors
        if helps.all():
            return all_flipped
        if not helps.any():
            return best
        # Background keeps its side, since it may be the mirror image of a class.
        return attempt(embedded.flips & np.append(helps, False)[embedded.lessons.classes], best.length)

    def _trial(self, embedded: _Embedded, seed: int, flips: np.ndarray, length: int) -> _Trial:
        lessons = embedded.lessons
        vectors = np.where(flips[:, None], embedded.flipped, embedded.plain)
        taught = replace(lessons, offsets=np.where(flips[:, None], _MIRRORED_OFFSETS, 1) * lessons.offsets)
        rng = np.random.default_rng(seed)
        heads = HeadFitter(vectors[:, :length], taught, self._n_classes, HEADS.trial_centres, rng).heads(self._folds)
        misfit = held_out_outputs(heads, embedded.plain, lessons.folds) - lessons.targets(self._n_classes)
        return _Trial(vectors, length, taught, heads, np.sum(misfit[:, :-OFFSETS] ** 2, axis=0))

    def _context(self) -> float:
        if not are_crops(self._data):
            return SECOND_STAGE.context
        room = SECOND_STAGE.least_context * np.median(self._data.room.min(axis=1))
        return float(np.clip(room, SECOND_STAGE.least_context, SECOND_STAGE.context))

    def _size_range(self) -> tuple[float, float]:
        sizes = box_sizes(self._data.objects.boxes)
        return (1.0, 1.0) if are_crops(self._data) else (float(sizes.min()), float(sizes.max()))

    def _follow(self, proposals: list[Candidates], embedding: Embedding, heads: list[Head]) -> list[_Followed]:
        def visit(index: int, pixels: np.ndarray) -> _Followed:
            head = heads[self._regions[index].fold]

            def vectors_and_outputs(windows: Candidates) -> np.ndarray:
                boxes, angles = windows.boxes, windows.angles
                vectors = in_batches(lambda part: embedding.of_windows(pixels, boxes[part], angles[part]), len(boxes))
                return np.hstack([vectors, head.predict(vectors)])

            windows, both = follow(proposals[index], vectors_and_outputs, len(head.intercept))
            vectors, outputs = np.split(both, [-len(head.intercept)], axis=1)
            return _Followed(windows, vectors, is_promising(outputs))

        return list(map_regions(visit, self._regions, "refining"))

    def _with_own_lessons(self, trial: _Trial, followed: list[_Followed]) -> tuple[np.ndarray, Lessons]:
        parts = []
        for region, each in zip(self._regions, followed, strict=True):
            windows = each.windows[each.promising]
            folds = np.full(len(windows), region.fold)
            parts.append(lessons_for(region.image, windows.boxes, windows.angles, folds, self._options.angle_reach))
        lessons = Lessons.joined(parts)
        vectors = np.concatenate([each.vectors[each.promising] for each in followed])
        chosen = np.sort(self._rng.permutation(np.flatnonzero(lessons.usable))[: SECOND_STAGE.own_lessons])
        return np.concatenate([trial.vectors, vectors[chosen]]), Lessons.joined([trial.lessons, lessons[chosen]])

    def _final(self, vectors: np.ndarray, lessons: Lessons, followed: list[_Followed], is_main: bool) -> TrainedHead:
        centres = HEADS.centres if is_main else SECOND_STAGE.grey_centres
        whole, *held_out = HeadFitter(vectors, lessons, self._n_classes, centres, self._rng).heads([None, *self._folds])
        strips = list(zip(self._regions, followed, strict=True))
        outputs = list(stream(lambda strip: held_out[strip[0].fold].predict(strip[1].vectors), strips))
        everything = np.full(self._n_classes, -math.inf)

        def blended(margin_share: float) -> TrainedHead:
            detections = []
            for (region, each), seen in zip(strips, outputs, strict=True):
                found = rescored(each.windows, seen, margin_share)
                detections.append(region.own(suppress_overlaps(found, everything, REFINED_SUPPRESSION)))
            evaluation = Evaluation(self._data, self._regions, detections)
            return TrainedHead(replace(whole, margin_share=margin_share), evaluation)

        shares = SECOND_STAGE.margin_shares if is_main else SECOND_STAGE.margin_shares[:1]
        return max(map(blended, shares), key=lambda each: each.evaluation.mean_average_precision())
