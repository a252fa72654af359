"""Kiani's Figure 4: filters trained on car patches, slid over scenes."""

import numpy as np

import fastcf
from fastcf import plot

from .figures import panels

SHAPE, CENTRE = (40, 100), (50, 20)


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
    response = fastcf.correlate(np.pad(features(scene), ((0, 0), (CENTRE[1],) * 2, (CENTRE[0],) * 2), "edge"), h)
    return np.unravel_index(response.argmax(), response.shape)[::-1]


def run(data):
    training, test = (fastcf.read_annotations(data / "uiuc_cars" / name) for name in ("train.json", "test.json"))
    cars = [fastcf.read_image(path) for path, boxes in zip(training.images, training.boxes, strict=True) if len(boxes)]
    scenes, distances, curves = [fastcf.read_image(path) for path in test.images], np.arange(31), {}
    for name, (features, solve) in METHODS.items():
        h = train(cars, features, solve)
        errors = [
            np.linalg.norm((boxes[:, :2] + boxes[:, 2:]) / 2 - locate(scene, features, h), axis=1).min()
            for scene, boxes in zip(scenes, test.boxes, strict=True)
        ]
        curves[name] = distances, (np.array(errors) <= distances[:, None]).mean(axis=1)
        print(f"{name}: {curves[name][1][5]:.3f} within 5 pixels, {curves[name][1][10]:.3f} within 10")
    with panels("cars") as (axes,):
        plot.curves(curves, xlabel="distance to the nearest car (pixels)", ylabel="share of scenes", ax=axes)
