"""Kiani's Figure 4: filters trained on car patches, slid over scenes."""

import numpy as np

import fastcf
from fastcf import plot

from .figures import panels

SHAPE = (40, 100)  # rows, columns
CENTRE = (50, 20)  # x, y


def intensity(image):
    return ((image - image.mean()) / image.std()).astype(np.float32)[None]


METHODS = {
    "MCCF": (fastcf.dense_hog, fastcf.solve_mccf),
    "MOSSE": (intensity, fastcf.solve_mccf),
    "ASEF": (intensity, fastcf.solve_asef),
}


def train(cars, features, solve):
    x = np.array([features(car) for car in cars]) * fastcf.cosine_window(SHAPE)
    return fastcf.unwrap_filter(solve(x, fastcf.gaussian_response(SHAPE, CENTRE)), CENTRE)


def locate(scene, features, h):
    """The centre of the best match. The padding lets the filter hang over the border."""
    x, y = CENTRE
    response = fastcf.correlate(np.pad(features(scene), ((0, 0), (y, y), (x, x)), "edge"), h)
    return np.unravel_index(response.argmax(), response.shape)[::-1]


def centres(boxes):
    x0, y0, x1, y1 = boxes.T
    return np.column_stack([x0 + x1, y0 + y1]) / 2


def run(data):
    training, test = (fastcf.read_annotations(data / "uiuc_cars" / name) for name in ("train.json", "test.json"))
    cars = [fastcf.read_image(path) for path, boxes in zip(training.images, training.boxes, strict=True) if len(boxes)]
    scenes = [fastcf.read_image(path) for path in test.images]
    distances = np.arange(31)
    curves = {}
    for name, (features, solve) in METHODS.items():
        h = train(cars, features, solve)
        errors = [
            np.linalg.norm(centres(boxes) - locate(scene, features, h), axis=1).min()
            for scene, boxes in zip(scenes, test.boxes, strict=True)
        ]
        rates = (np.array(errors) <= distances[:, None]).mean(axis=1)
        curves[name] = distances, rates
        print(f"{name}: {rates[5]:.3f} within 5 pixels, {rates[10]:.3f} within 10")
    with panels("cars") as (axes,):
        plot.curves(curves, xlabel="distance to the nearest car (pixels)", ylabel="fraction of scenes", ax=axes)
