"""The detection sets in FASTCF_DATA, and the figures that are measured on them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fastcf
from fastcf.geometry import match_boxes
from fastcf.metrics import average_precision, precision_recall

OBJECTS = ["blood-cells", "bolts-washers", "logos", "pears", "pedestrians", "plates", "raccoons", "road-signs"]
# name -> training set, test set, and any folder of background images
SPLITS = {name: (f"objects/{name}/train.json", f"objects/{name}/test.json", None) for name in OBJECTS} | {
    "penn-fudan": ("pennfudan/train.json", "pennfudan/test.json", None),
    "inria": ("inria/people.json", "pennfudan/all.json", "inria/background"),
    "cars": ("uiuc_cars/train.json", "uiuc_cars/test.json", None),
    "faces": ("voc_faces/training.xml", "voc_faces/testing.xml", None),
}
COUNTED = {"blood-cells": "RBC", "bolts-washers": "washer", "pears": "pear"}


class Split(NamedTuple):
    """Decoded images, and for each its boxes, ignore regions and labels."""

    images: list
    boxes: list
    ignore: list
    labels: list

    @property
    def classes(self):
        return np.unique(np.concatenate(self.labels)).tolist()

    def boxes_of(self, name):
        return [boxes[labels == name] for boxes, labels in zip(self.boxes, self.labels, strict=True)]

    def subset(self, indices):
        return Split(*([column[index] for index in indices] for column in self))


class Accuracy(NamedTuple):
    """Means over the classes."""

    ap50: float
    ap75: float
    f1_ratio: float  # F1 at the default threshold, as a fraction of the best

    def __str__(self):
        return f"AP {self.ap50:.3f} ({self.ap75:.3f} at IoU 0.75), F1 {self.f1_ratio:.3f} of the best"


def read(path):
    dataset = fastcf.read_annotations(Path(os.environ["FASTCF_DATA"], path))
    labels = [np.array(names, str) for names in dataset.labels]
    return Split([fastcf.read_image(image) for image in dataset.images], dataset.boxes, dataset.ignore, labels)


def load(name):
    """The training split, the test split, and background images or None."""
    train, test, folder = SPLITS[name]
    paths = sorted(Path(os.environ["FASTCF_DATA"], folder).iterdir()) if folder else []
    return read(train), read(test), [*map(fastcf.read_image, paths)] or None


def fit(detector, train, background=None):
    return detector.fit(train.images, train.boxes, background, train.ignore, train.labels)


def accuracy(found_by_class, test):
    """`found_by_class` maps each class to a (boxes, scores) pair for each image."""
    rows = []
    for name in test.classes:
        arguments = (found_by_class[name], test.boxes_of(name), test.ignore)
        precision, recall, scores = precision_recall(*arguments)
        f1 = np.append(0, 2 * precision * recall / np.maximum(precision + recall, 1e-9))
        ratio = f1[np.count_nonzero(scores >= 0.5)] / f1.max() if f1.any() else 0
        rows.append((average_precision(*arguments), average_precision(*arguments, iou=0.75), ratio))
    return Accuracy(*np.mean(rows, axis=0).tolist())


def detector_accuracy(detector, test):
    found = [detector.detect(image, threshold=0) for image in test.images]

    def of_class(each, name):
        kept = (each.labels == name) | (len(test.classes) == 1)  # two sets may give one class different names
        return each.boxes[kept], each.scores[kept]

    return accuracy({name: [of_class(each, name) for each in found] for name in test.classes}, test)


def counting_f1(test, name, examples=3, least_objects=8):
    """The mean F1 of a detector that is trained on a few random boxes of an image, and run on that image."""
    rng = np.random.default_rng(0)
    scores = []
    for image, boxes in zip(test.images, test.boxes_of(name), strict=True):
        if len(boxes) >= least_objects:
            found = fastcf.Detector().fit([image], [rng.permutation(boxes)[:examples]]).detect(image)
            scores.append(2 * match_boxes(found.boxes, boxes, 0.5).sum() / (len(found) + len(boxes)))
    return float(np.mean(scores))
