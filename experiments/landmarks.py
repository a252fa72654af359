"""Kiani's Figure 2: the fraction of facial points found, against the distance allowed."""

from functools import partial

import numpy as np

import fastcf
from benchmarks import peers
from benchmarks.timing import medians, threads
from fastcf import metrics, plot

from .figures import panels

METHODS = {
    "MCCF and shape, default": {},
    "MCCF alone": {"refine": False},
    "MCCF, as in the paper": {"method": "paper"},
    "MOSSE": {"method": "mosse"},
    "ASEF": {"method": "asef"},
}


def faces(path):
    dataset = fastcf.read_annotations(path)
    return [fastcf.read_image(image) for image in dataset.images], dataset.points, dataset.boxes


def run(data):
    training = faces(data / "lfw" / "train.csv")
    images, truth, boxes = faces(data / "lfw" / "test.csv")
    eye_distance = np.linalg.norm(truth[:, 0] - truth[:, 1], axis=1)
    thresholds = np.linspace(0, 0.2, 41)
    curves = {}

    def measure(name, train, predict):
        models = []
        with threads(2):
            seconds = medians([lambda: models.append(train(*training))])[0]
        points = [predict(models[-1], image, box) for image, box in zip(images, boxes, strict=True)]
        rates = metrics.landmark_rate(points, truth, eye_distance, thresholds)
        curves[name] = thresholds, rates
        print(f"{name}: {rates[10]:.3f} within 0.05, {rates[20]:.3f} within 0.1; {seconds:.2f} s")

    for name, settings in METHODS.items():
        measure(name, fastcf.LandmarkLocalizer(**settings).fit, lambda model, *face: model.predict(*face).points)
    measure("dlib", partial(peers.train_dlib_landmarks, threads=2), peers.dlib_landmarks)
    with panels("landmarks") as (axes,):
        plot.curves(curves, xlabel="error / distance between the eyes", ylabel="fraction of points", ax=axes)
        axes.set_xticks(thresholds[::10])
