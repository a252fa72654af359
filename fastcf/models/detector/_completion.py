"""Completing partial labels: sure finds become examples, and doubtful ones are kept out of the negatives."""

from dataclasses import dataclass, replace

import numpy as np

from fastcf.models.detector._candidates import Candidates
from fastcf.models.detector._cascade import clipped
from fastcf.models.detector._examples import TrainingSet
from fastcf.models.detector._first_stage import FIRST_STAGE, ScanTrainer
from fastcf.models.detector._layout import FINE
from fastcf.models.detector._options import Options
from fastcf.models.detector._regions import map_regions, with_folds
from fastcf.models.detector._suppression import suppress_overlaps
from fastcf.solvers import StationaryStats


@dataclass(frozen=True)
class CompletionSettings:
    sure: float = 0.75
    doubtful: float = 0.55
    clutter: float = 3.5
    own: float = 0.35


COMPLETION = CompletionSettings()


def complete_labels(
    data: TrainingSet, given: StationaryStats | None, options: Options, rng: np.random.Generator
) -> TrainingSet:
    trainer = ScanTrainer(with_folds(data), given, FINE, options, rng)
    regions = trainer.regions(FIRST_STAGE.lone_effort)
    trainer.mine([region for region in regions if not len(region.image.boxes)])
    regions = [region for region in regions if len(region.image.boxes)]
    scanner = trainer.scanner(None)
    least = np.full(len(data.classes), 2.0)

    def visit(index: int, pixels: np.ndarray) -> Candidates:
        region = regions[index]
        return clipped(region.own(suppress_overlaps(scanner.peaks(region, pixels), least)), pixels.shape)

    found = list(map_regions(visit, regions, "completing"))
    new = [r.image.nearest_objects(f.boxes)[1] < 0.3 for r, f in zip(regions, found, strict=True)]
    others = np.sort(np.concatenate([f.scores[n] for f, n in zip(found, new, strict=True)]))[::-1]
    own = np.concatenate([f.scores[~n] for f, n in zip(found, new, strict=True)]).max(initial=0)
    best = others[:3].mean() if len(others) else 0
    floor = max(COMPLETION.clutter, COMPLETION.own * own)
    images = list(data.images)
    for region, each, is_new in zip(regions, found, new, strict=True):
        each = each[is_new]
        sure = each.scores >= max(COMPLETION.sure * best, floor)
        doubtful = ~sure & (each.scores >= max(COMPLETION.doubtful * best, floor))
        sure &= each.angles == 0
        image = images[region.image_index]
        images[region.image_index] = replace(
            image,
            boxes=np.concatenate([image.boxes, each.boxes[sure]]),
            classes=np.concatenate([image.classes, each.classes[sure]]),
            ignore=np.concatenate([image.ignore, each.boxes[doubtful]]),
        )
    return data.with_images(images)
