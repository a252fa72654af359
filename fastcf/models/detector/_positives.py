"""The windows on objects that each template learns from, and whether their mirror images join them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf._runtime import map_with_progress
from fastcf.features import mirror_fhog
from fastcf.models.detector._candidates import Table
from fastcf.models.detector._examples import TrainingSet, grouped
from fastcf.models.detector._layout import View
from fastcf.models.detector._methods import SOLVE, Background
from fastcf.models.detector._options import Options
from fastcf.models.detector._poses import box_centres, box_sides, boxes_around
from fastcf.models.detector._window import Window
from fastcf.solvers import solve_toeplitz


@dataclass(frozen=True)
class PositiveSettings:
    most_windows: int = 1500  # for all templates; bounds memory and the time of the solves
    least_share: int = 150  # but each may have this many
    most_copies: int = 12  # of one box; further jitters repeat each other
    # As far as a scan's nearest window can be from an object.
    shift: float = 0.5  # cells
    log_scale: float = 0.09


POSITIVES = PositiveSettings()


@dataclass(frozen=True)
class Windows(Table):
    """Channels less their mean, and the fold that each window comes from."""

    channels: np.ndarray
    folds: np.ndarray


class Slot(NamedTuple):
    """A template that is yet to be learned."""

    view: View
    window: Window


class _Jitters(NamedTuple):
    objects: np.ndarray
    boxes: np.ndarray
    angles: np.ndarray


def cut_positives(
    data: TrainingSet, slots: list[Slot], mean: np.ndarray, options: Options, rng: np.random.Generator
) -> list[tuple[Windows, Windows]]:
    """For each slot, jittered windows on a bounded sample of its objects, and the same of their mirror images."""
    share = max(POSITIVES.most_windows // len(slots), POSITIVES.least_share)
    jitters = [_jitter(data, slot, share, options.angle_reach, rng) for slot in slots]
    windows = [slot.window.grown(options.method.margin) for slot in slots]
    channels = [
        np.empty((2, len(each.objects), len(mean), *window.shape), np.float32)
        for each, window in zip(jitters, windows, strict=True)
    ]
    owners = [data.objects.images[each.objects] for each in jitters]

    def cut_from(image_index: int) -> None:
        pixels = data.images[image_index].pixels()
        for window, each, images, (plain, mirrored) in zip(windows, jitters, owners, channels, strict=True):
            rows = np.flatnonzero(images == image_index)
            if not len(rows):
                continue
            poses = (pixels, each.boxes[rows], each.angles[rows], options.extractor, mean)
            plain[rows] = window.cut(*poses)
            if options.mirror is not False:
                reusable = mirrors_itself(window, options)
                mirrored[rows] = mirror_fhog(plain[rows]) if reusable else window.cut(*poses, mirrored=True)

    for _ in map_with_progress(cut_from, np.unique(np.concatenate(owners)), "positives"):
        pass
    folds = [data.objects.folds[each.objects] for each in jitters]
    return [(Windows(both[0], fold), Windows(both[1], fold)) for both, fold in zip(channels, folds, strict=True)]


def mirrors_itself(window: Window, options: Options) -> bool:
    """Whether the window's channels give those of the mirrored object, with no second look at the image."""
    return options.extractor.is_fhog and window.angle % 180 == 0


def _jitter(data: TrainingSet, slot: Slot, share: int, angle_reach: float, rng: np.random.Generator) -> _Jitters:
    members = slot.view.members
    copies = int(np.clip(share / 2 // len(members), 1, POSITIVES.most_copies))
    objects = np.sort(rng.permutation(members)[:share]).repeat(copies)
    draws = rng.uniform(-1, 1, (4, len(objects)))
    if copies > 1:
        draws[:, ::copies] = 0  # each box's first copy is exact
    x, y, scale, turn = draws
    boxes = data.objects.boxes[objects]
    shifts = POSITIVES.shift * slot.window.cell_for(boxes)[:, None] * np.column_stack([x, y])
    sides = box_sides(boxes) * np.exp(POSITIVES.log_scale * scale)[:, None]
    return _Jitters(objects, boxes_around(box_centres(boxes) + shifts, sides), angle_reach * turn)


def mirror_gain(plain: Windows, mirrored: Windows, background: Background) -> float:
    """How much higher held-out objects score, in sum, when a Toeplitz template also learns their mirror images."""
    by_fold = grouped(plain.folds)
    if len(by_fold) < 2:
        return 0
    held = np.array([plain.channels[rows].sum(axis=0) for rows in by_fold])
    held_mirrored = np.array([mirrored.channels[rows].sum(axis=0) for rows in by_fold])
    without = held.sum(axis=0) - held
    both = without + held_mirrored.sum(axis=0) - held_mirrored

    def held_out_score(targets: np.ndarray, weights: np.ndarray) -> float:
        variances = np.einsum("fkij,fkij->f", weights, targets)  # since the covariance maps weights to targets
        return float(np.sum(np.einsum("fkij,fkij->f", weights, held) / np.sqrt(np.maximum(variances, 1e-30))))

    targets = np.concatenate([without, both])
    weights_without, weights_both = np.split(
        solve_toeplitz(background.g, targets, background.reg, rtol=SOLVE.mined_rtol).x, 2
    )
    return held_out_score(both, weights_both) - held_out_score(without, weights_without)
