"""The windows that the second stage learns from, and what it should say of each."""

from dataclasses import dataclass

import numpy as np

from fastcf._runtime import map_with_progress
from fastcf.models.detector._candidates import Candidates, Table
from fastcf.models.detector._descriptor import CHANNELS, DESCRIPTOR, describe
from fastcf.models.detector._examples import LabelledImage, TrainingSet, grouped
from fastcf.models.detector._poses import OFFSETS, moved, offsets_to, signed_angles, upright_boxes
from fastcf.models.detector._regions import Region


@dataclass(frozen=True)
class LessonSettings:
    jittered: int = 7500  # windows near objects; with the proposals, they bound memory and time
    proposals: int = 5000
    most_copies: int = 80  # of one object; further jitters repeat each other
    turned_copies: int = 2000  # with rotations there are far more ways to miss an object
    most_objects: int = 2000  # bounds the images read
    balance: float = 0.5  # 0 draws every object alike, and 1 every class
    jitter: tuple[float, float, float, float] = (0.11, 0.11, 0.17, 0.17)  # the deviations of a box's offsets
    most_jitter: float = 1.5  # times those; windows range from exact boxes to near misses
    miss_iou: float = 0.3  # the target rises from 0 here
    fit_iou: float = 0.85  # to 1 here, so that tighter boxes score higher
    angle_slack: float = 1.3  # times the reach of a template; a window turned further from an object misses it
    centred_iou: float = 0.6  # but from here it teaches nothing, since round objects look right at any angle
    stray_share: float = 0.5  # with rotations, this many jittered windows get any angle and a wider shift
    stray_gain: float = 4
    cut_share: float = 0.1  # this many see their object cut by the image's border
    cut_depth: float = 0.15  # by up to this fraction, on each side
    whole_sides: float = 0.4  # the fraction of their sides that are not cut


LESSONS = LessonSettings()


@dataclass(frozen=True)
class Lessons(Table):
    """Windows, and for each the class of the nearest object (-1 if none), its fit to it, and the way there."""

    boxes: np.ndarray
    angles: np.ndarray
    folds: np.ndarray
    classes: np.ndarray
    fits: np.ndarray
    offsets: np.ndarray
    usable: np.ndarray

    def targets(self, n_classes: int) -> np.ndarray:
        return np.column_stack([(self.classes[:, None] == np.arange(n_classes)) * self.fits[:, None], self.offsets])


def lessons_for(
    image: LabelledImage, boxes: np.ndarray, angles: np.ndarray, folds: np.ndarray, angle_reach: float
) -> Lessons:
    """Compare turned boxes with the image's labels."""
    upright = upright_boxes(boxes, angles)
    aligned = np.abs(signed_angles(angles)) <= LESSONS.angle_slack * angle_reach
    nearest, overlaps = image.nearest_objects(np.where(aligned[:, None], boxes, upright))
    near = aligned & (overlaps > LESSONS.miss_iou)
    classes = np.full(len(boxes), -1)
    classes[near] = image.classes[nearest[near]]
    offsets = np.zeros((len(boxes), OFFSETS))
    offsets[near] = offsets_to(image.boxes[nearest[near]], boxes[near], angles[near])
    fits = near * np.clip((overlaps - LESSONS.miss_iou) / (LESSONS.fit_iou - LESSONS.miss_iou), 0, 1)
    usable = near | ((overlaps < LESSONS.centred_iou) & ~image.is_ignored(upright))
    return Lessons(boxes, angles, folds, classes, fits, offsets, usable)


def first_lessons(
    data: TrainingSet,
    regions: list[Region],
    proposals: list[Candidates],
    context: float,
    angle_reach: float,
    rng: np.random.Generator,
) -> tuple[Lessons, np.ndarray]:
    """Jittered boxes and a sample of the proposals, and their channels."""
    objects, boxes, angles = _jittered(data, angle_reach, rng)
    strips = np.repeat(np.arange(len(regions)), [len(each) for each in proposals])
    chosen = np.sort(rng.permutation(len(strips))[: LESSONS.proposals])
    proposed = Candidates.joined(proposals)[chosen]
    strips = strips[chosen]
    boxes = np.concatenate([boxes, proposed.boxes])
    angles = np.concatenate([angles, proposed.angles])
    images = np.concatenate([data.objects.images[objects], np.array([r.image_index for r in regions])[strips]])
    folds = np.concatenate([data.objects.folds[objects], np.array([r.fold for r in regions])[strips]])

    batches: list[tuple[LabelledImage, slice]] = []  # each holds rows of one image, and begins where the last one ends
    parts = []
    for rows in grouped(images):
        image = data.images[images[rows[0]]]
        part = lessons_for(image, boxes[rows], angles[rows], folds[rows], angle_reach)
        parts.append(part[part.usable])
        start = batches[-1][1].stop if batches else 0
        batches.append((image, slice(start, start + len(parts[-1]))))
    lessons = Lessons.joined(parts)
    channels = np.empty((len(lessons), CHANNELS, DESCRIPTOR.cells, DESCRIPTOR.cells), np.float32)

    is_cut = (lessons.fits > 0) & (rng.random(len(lessons)) < LESSONS.cut_share)
    depths = rng.uniform(0, LESSONS.cut_depth, (len(lessons), 4)) * rng.integers(2, size=(len(lessons), 1))
    depths[rng.random(depths.shape) < LESSONS.whole_sides] = -1

    def fill(batch: tuple[LabelledImage, slice]) -> None:
        image, rows = batch
        pixels = image.pixels()
        channels[rows] = describe(pixels, lessons.boxes[rows], lessons.angles[rows], context)
        for row in rows.start + np.flatnonzero(is_cut[rows]):
            channels[row] = _describe_cut(pixels, lessons[row : row + 1], depths[row], context)

    for _ in map_with_progress(fill, batches, "describing"):
        pass
    return lessons, channels


def _describe_cut(pixels: np.ndarray, lesson: Lessons, depths: np.ndarray, context: float) -> np.ndarray:
    """One window's channels, had the image ended these fractions inside each side of its object."""
    (box,), _ = moved(lesson.boxes, lesson.angles, lesson.offsets)
    edges = box + depths * np.tile(box[2:] - box[:2], 2) * (1, 1, -1, -1)
    left, top, right, bottom = np.clip(edges, 0, np.tile(pixels.shape[1::-1], 2) - 1).astype(np.intp)
    part = pixels[top : bottom + 1, left : right + 1]
    return describe(part, lesson.boxes - (left, top, left, top), lesson.angles, context)[0]


def _jittered(
    data: TrainingSet, angle_reach: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each window: its object, its box and its angle."""
    shares = data.class_counts[data.objects.classes] ** -LESSONS.balance
    count = min(len(shares), LESSONS.most_objects)
    objects = rng.choice(len(shares), count, replace=False, p=shares / shares.sum())
    copies = np.round(LESSONS.jittered * shares[objects] / shares[objects].sum()).astype(np.intp)
    objects = objects.repeat(np.clip(copies, 1, LESSONS.turned_copies if angle_reach else LESSONS.most_copies))
    strengths = rng.uniform(0, LESSONS.most_jitter, (len(objects), 1))
    shifts = strengths * LESSONS.jitter * rng.standard_normal((len(objects), 4))
    turns = np.radians(LESSONS.angle_slack * angle_reach) * rng.uniform(-1, 1, len(objects))
    if angle_reach:
        strays = rng.random(len(objects)) < LESSONS.stray_share
        turns[strays] = rng.uniform(-np.pi, np.pi, np.count_nonzero(strays))
        shifts[strays, :2] *= LESSONS.stray_gain
    boxes, angles = moved(data.objects.boxes[objects], np.zeros(len(objects)), np.column_stack([shifts, turns]))
    return objects, boxes, angles
