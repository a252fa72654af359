"""Every detector method and peer on the evaluation data in FASTCF_DATA. Arguments, if any, choose the splits."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np

import fastcf
from fastcf.metrics import average_precision, precision_recall
from fastcf.models.detector import METHODS

from . import inputs, peers
from .model_cases import DLIB_WINDOW
from .table import duration
from .timing import medians, threads

# name -> training set, test set, background, and dlib's window area and least box height
SPLITS = {
    "Penn-Fudan": ("pennfudan/train.json", "pennfudan/test.json", None, (DLIB_WINDOW, 110)),
    "INRIA to Penn-Fudan": ("inria/people.json", "pennfudan/all.json", "inria/background", None),
    "UIUC cars": ("uiuc_cars/train.json", "uiuc_cars/test.json", None, None),
    "VOC faces": ("voc_faces/training.xml", "voc_faces/testing.xml", None, (80 * 80, 0)),
}


def decoded(path):
    dataset = fastcf.read_annotations(Path(os.environ["FASTCF_DATA"], path))
    return [fastcf.read_image(image) for image in dataset.images], dataset.boxes


def fraction_of_best_f1(detections, boxes):
    precision, recall, thresholds = precision_recall(detections, boxes)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    return f1[thresholds >= 0.5][-1] / f1.max()


def score(name, train, detect, test):
    model = train()
    images, boxes = test
    detections = [detect(model, image) for image in images]
    f1 = f" (F1 {fraction_of_best_f1(detections, boxes):.3f} of the best)" if name == "mined" else ""
    return model, f"{average_precision(detections, boxes):.3f}{f1}"


def contenders(training, background, dlib_settings):
    ours = partial(fastcf.Detector.detect, threshold=0)
    for method in METHODS:
        yield method, partial(fastcf.Detector(method).fit, *training, background), ours
    yield "liblinear", partial(peers.MinedSvmDetector().fit, *training, background), ours
    if dlib_settings:
        yield "dlib", partial(peers.train_dlib, *training, *dlib_settings), peers.dlib_detections


def timings(name, train, model):
    image = inputs.photo(640, 480)
    detect = partial(model, image) if name == "dlib" else partial(model.detect, image, min_size=120)
    training = medians([train], budget=6)[0]
    with threads(1):
        return f"; training {duration(training)}; detecting {duration(medians([detect])[0])}"


if __name__ == "__main__":
    for split in sys.argv[1:] or SPLITS:
        train_file, test_file, folder, dlib_settings = SPLITS[split]
        training, test = decoded(train_file), decoded(test_file)
        paths = sorted(Path(os.environ["FASTCF_DATA"], folder).iterdir()) if folder else []
        with threads(2):
            for name, train, detect in contenders(training, [*map(fastcf.read_image, paths)] or None, dlib_settings):
                model, accuracy = score(name, train, detect, test)
                times = timings(name, train, model) if split == "Penn-Fudan" else ""
                print(f"{split}, {name}: AP {accuracy}{times}", flush=True)
            if "pennfudan" in test_file:
                print(f"{split}, OpenCV: AP {score('', peers.opencv_people, peers.opencv_detections, test)[1]}")
