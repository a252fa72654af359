"""Learning the templates: from positives, and from the windows that earlier templates got most wrong."""

from dataclasses import dataclass

import numpy as np

from fastcf._runtime import ceil_div, run_each
from fastcf.features import mirror_fhog
from fastcf.models.detector._candidates import Candidates, Table
from fastcf.models.detector._examples import TrainingSet, grouped
from fastcf.models.detector._layout import View
from fastcf.models.detector._methods import Background
from fastcf.models.detector._options import Options
from fastcf.models.detector._positives import Slot, Windows, cut_positives, mirror_gain, mirrors_itself
from fastcf.models.detector._regions import Region
from fastcf.models.detector._template import Template


@dataclass(frozen=True)
class MiningSettings:
    negatives: int = 800  # kept from one round for all templates; bounds memory and the time of the solves
    least_share: int = 150  # but each may keep this many
    negative_iou: float = 0.35  # a window that overlaps an object more is too like it to be a negative
    quota_gain: int = 3  # a strip may offer this many times its even share, since some are harder
    peaks_per_object: int = 30  # the peaks examined leave room for those that lie on objects
    solve_nanoseconds: float = 1e7  # decides whether templates get threads


MINING = MiningSettings()


@dataclass(frozen=True)
class Negatives(Table):
    channels: np.ndarray
    folds: np.ndarray
    scores: np.ndarray


class Learner:
    """Holds each template's windows. A round of mining is any number of `offer` calls, then `keep`."""

    def __init__(
        self, data: TrainingSet, views: list[View], background: Background, options: Options, rng: np.random.Generator
    ) -> None:
        self._background = background
        self._options = options
        self._slots = [Slot(view, window) for view in views for window in view.windows]
        pairs = cut_positives(data, self._slots, background.mean, options, rng)
        self._mirrored_classes = self._choose_mirrored(pairs, len(data.classes))
        self._positives = [self._joined(index, *pair) for index, pair in enumerate(pairs)]
        self._negatives: list[list[Negatives]] = [[] for _ in self._slots]
        self._share = max(MINING.negatives // len(self._slots), MINING.least_share)

    def _choose_mirrored(self, pairs: list[tuple[Windows, Windows]], n_classes: int) -> np.ndarray:
        if self._options.mirror is not None:
            return np.full(n_classes, self._options.mirror)
        upright = [index for index, slot in enumerate(self._slots) if not slot.window.angle]
        nanoseconds = MINING.solve_nanoseconds * len(upright)
        gains = run_each(lambda index: mirror_gain(*pairs[index], self._background), upright, nanoseconds)
        return np.bincount([self._slots[index].view.class_index for index in upright], gains, n_classes) > 0

    def _is_symmetric(self, index: int) -> bool:
        """Such a template scores a window and its mirror image as it scores their mean, which halves the work."""
        view, window = self._slots[index]
        return bool(self._mirrored_classes[view.class_index]) and mirrors_itself(window, self._options)

    def _joined(self, index: int, plain: Windows, mirrored: Windows) -> Windows:
        if self._is_symmetric(index):
            return Windows((plain.channels + mirrored.channels) / 2, plain.folds)
        if self._mirrored_classes[self._slots[index].view.class_index]:
            return Windows.joined([plain, mirrored])
        return plain

    def templates(self, held_out: int | None = None) -> dict[int, Template]:
        """Solve with the windows outside one fold. A slot whose objects all lie in that fold is missing."""

        def solve(index: int) -> Template:
            view, window = self._slots[index]
            positives = self._positives[index]
            rounds = [each.channels[each.folds != held_out] for each in self._negatives[index]]
            negatives = np.concatenate(rounds) if rounds else None
            weights = self._options.method.learn(
                self._background, positives.channels[positives.folds != held_out], negatives
            )
            return view.template(window, weights)

        slots = [index for index, positives in enumerate(self._positives) if (positives.folds != held_out).any()]
        return dict(zip(slots, run_each(solve, slots, MINING.solve_nanoseconds * len(slots)), strict=True))

    def offer(self, peaks: Candidates, region: Region, pixels: np.ndarray, n_regions: int) -> dict[int, Negatives]:
        """Each slot's best false windows among a strip's peaks, whose `templates` are slots."""
        if not self._options.method.uses_negatives:
            return {}
        quota = ceil_div(MINING.quota_gain * self._share, n_regions)
        offered = {}
        for rows in grouped(peaks.templates):
            index = int(peaks.templates[rows[0]])
            examined = peaks[rows[: 2 * quota + MINING.peaks_per_object * len(region.objects)]]
            boxes = examined.upright
            _, overlaps = region.image.nearest_objects(boxes)
            false = examined[(overlaps < MINING.negative_iou) & ~region.image.is_ignored(boxes)][:quota]
            if len(false):
                channels = self._cut(index, pixels, false)
                offered[index] = Negatives(channels, np.full(len(false), region.fold), false.scores)
        return offered

    def _cut(self, index: int, pixels: np.ndarray, found: Candidates) -> np.ndarray:
        window = self._slots[index].window
        channels = window.cut(pixels, found.boxes, found.angles, self._options.extractor, self._background.mean)
        return (channels + mirror_fhog(channels)) / 2 if self._is_symmetric(index) else channels

    def keep(self, offers: list[dict[int, Negatives]]) -> None:
        """Add the hardest of a round's windows to those that later solves use."""
        for index, rounds in enumerate(self._negatives):
            if parts := [offer[index] for offer in offers if index in offer]:
                offered = Negatives.joined(parts)
                rounds.append(offered[np.argsort(-offered.scores, kind="stable")[: self._share]])
