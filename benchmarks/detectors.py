"""The detector's accuracy and times on the test splits in FASTCF_DATA. Arguments, if any, choose the sets."""

import argparse
import warnings
from functools import partial

import numpy as np

import fastcf
from fastcf.models.detector import METHODS

from . import peers
from .detection_data import COUNTED, OBJECTS, SPLITS, Accuracy, accuracy, counting_f1, detector_accuracy, fit, load
from .model_cases import DLIB_WINDOW
from .table import duration
from .timing import seconds, threads

FEW_IMAGES = 15
# dlib's window area and least box height, where they differ from its usual 80x80 and half of that
DLIB_SETTINGS = {"penn-fudan": (DLIB_WINDOW, 110), "faces": (80 * 80, 0)}


def default(name, train, test, background):
    detector = fastcf.Detector()
    training = seconds(partial(fit, detector, train, background))
    result = detector_accuracy(detector, test)
    with threads(1):
        detection = seconds(lambda: [detector.detect(image) for image in test.images[:10]]) / len(test.images[:10])
    print(f"{name}: {result}; training {duration(training)}; detecting {duration(detection)}", flush=True)
    return result


def few(name, train, test, background):
    chosen = np.sort(np.random.default_rng(0).permutation(len(train.images))[:FEW_IMAGES])
    result = detector_accuracy(fit(fastcf.Detector(), train.subset(chosen), background), test)
    print(f"{name}, from {FEW_IMAGES} images: {result}", flush=True)
    return result


def counting(name, train, test, background):
    if name in COUNTED:
        print(f"{name}, counting {COUNTED[name]} from three boxes: F1 {counting_f1(test, COUNTED[name]):.3f}")


def methods(name, train, test, background):
    detectors = {method: fastcf.Detector(method, refine=False) for method in METHODS}
    for method, detector in (detectors | {"liblinear": peers.MinedSvmDetector(refine=False)}).items():
        print(f"{name}, {method} alone: {detector_accuracy(fit(detector, train, background), test)}", flush=True)


def others(name, train, test, background):
    """dlib, with one model a class, and OpenCV's pretrained people."""
    if "pennfudan" in SPLITS[name][1]:
        found = [peers.opencv_detections(peers.opencv_people(), image) for image in test.images]
        print(f"{name}, OpenCV: AP {accuracy({test.classes[0]: found}, test).ap50:.3f}")
    found_by_class = {}
    for label in train.classes:
        try:
            model = peers.train_dlib(train.images, train.boxes_of(label), *DLIB_SETTINGS.get(name, (80 * 80, 40)))
        except RuntimeError as error:
            print(f"{name}, dlib cannot train {label}: {' '.join(str(error).split())[:80]}")
            return
        found_by_class[label] = [peers.dlib_detections(model, image) for image in test.images]
    result = accuracy(found_by_class, test)
    print(f"{name}, dlib: AP {result.ap50:.3f} ({result.ap75:.3f} at IoU 0.75)", flush=True)


PARTS = {part.__name__: part for part in (default, few, counting, methods, others)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=", ".join(SPLITS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the figures say what the warnings would
    results = {part: [] for part in arguments.parts}
    for name in arguments.sets or SPLITS:
        data = load(name)
        for part, rows in results.items():
            if (name in OBJECTS or part != "few") and (result := PARTS[part](name, *data)) and name in OBJECTS:
                rows.append(result)
    for part, rows in results.items():
        if rows:
            print(f"{part}: mean {Accuracy(*np.mean(rows, axis=0))}; worst {Accuracy(*np.min(rows, axis=0))}")
