"""Synthetic images for the models' tests: a flag, which differs from its mirror image, among clutter."""

import functools

import numpy as np
from PIL import Image, ImageDraw

import fastcf
from fastcf.geometry import iou

CORNERS = np.array([(0.15, 0.1), (0.9, 0.3), (0.15, 0.9)])  # of the flag, as fractions of its box


def flag_box(x, y, height):
    return [x, y, x + 0.75 * height, y + height]


def draw(rng, boxes, shape=(120, 160), clutter=10):
    """A uint8 colour image with a flag in each box."""
    image = Image.new("RGB", (2 * shape[1], 2 * shape[0]), tuple(rng.integers(90, 150, 3).tolist()))
    pen = ImageDraw.Draw(image)
    for _ in range(clutter):
        corner = rng.random(2) * image.size
        size = rng.uniform(10, 70, 2)
        pen.ellipse([*corner, *(corner + size)], tuple(rng.integers(60, 190, 3).tolist()))
    for box in 2 * np.reshape(boxes, (-1, 4)):
        top, tip, foot = box[:2] + CORNERS * (box[2:] - box[:2])
        pen.rectangle(box.tolist(), (235, 230, 220))
        pen.polygon([*top, *tip, *(top + foot) / 2], (150, 20, 20))
        pen.line([*top, *foot], (10, 10, 10), max(2, int(box[3] - box[1]) // 14))
    pixels = np.asarray(image.reduce(2)) + rng.normal(0, 3, (*shape, 3))
    return pixels.clip(0, 255).astype(np.uint8)


@functools.cache
def flags(count, seed=0):
    """Images of one flag each, and their (count, 1, 4) boxes. Callers must not change them."""
    rng = np.random.default_rng(seed)
    boxes = np.array([[flag_box(*rng.uniform((10, 10, 36), (100, 45, 64)))] for _ in range(count)])
    return [draw(rng, box) for box in boxes], boxes


def sheet(rows, columns, draw_part, seed=0):
    """A grid of parts on a table, and their boxes. `draw_part(pen, index, x, y)` draws one about its centre."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", (80 * columns, 80 * rows), (225, 225, 225))
    centres = 80 * np.array(list(np.ndindex(rows, columns)))[:, ::-1] + rng.integers(34, 47, (rows * columns, 2))
    for index, (x, y) in enumerate(centres.tolist()):
        draw_part(ImageDraw.Draw(image), index, x, y)
    pixels = np.asarray(image) + rng.normal(0, 3, (image.height, image.width, 3))
    return pixels.clip(0, 255).astype(np.uint8), np.hstack([centres - 24, centres + 24])


def bracket(pen, x, y, degrees=0, mirrored=False):
    """An L, turned anticlockwise on screen."""
    outline = np.array([-15 - 18j, -5 - 18j, -5 + 8j, 15 + 8j, 15 + 18j, -15 + 18j])
    outline = (-outline.conj() if mirrored else outline) * np.exp(-1j * np.radians(degrees))
    pen.polygon([(x + point.real, y + point.imag) for point in outline], (40, 40, 40))


def disc(pen, x, y, colour):
    pen.ellipse([x - 20, y - 20, x + 20, y + 20], colour)


def corners(boxes):
    """The (N, 3, 2) landmarks of the flags in these boxes."""
    boxes = np.reshape(boxes, (-1, 1, 4))
    return boxes[..., :2] + CORNERS * (boxes[..., 2:] - boxes[..., :2]) - 0.5


@functools.cache
def patches(count, seed=0):
    """Patches of 28x22, of which every other one shows a flag, and their labels."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2 == 0
    boxes = [[flag_box(*rng.uniform(3, 4, 2), 20)] if label else [] for label in labels]
    return np.array([draw(rng, box, (28, 22), 3) for box in boxes]), labels


def edges(image):
    """An extractor of a user's own: the mean size of differences in three directions, over cells of 4."""
    grey = np.atleast_3d(image).mean(axis=2)
    steps = np.abs([np.roll(grey, shift, (0, 1)) - grey for shift in ((0, 1), (1, 0), (1, 1))])
    rows = grey.shape[0] // 4
    columns = grey.shape[1] // 4
    return np.sqrt(steps[:, : 4 * rows, : 4 * columns].reshape(3, rows, 4, columns, 4).mean(axis=(2, 4)))


@functools.cache
def detector():
    return fastcf.Detector().fit(*flags(12))


@functools.cache
def localizer():
    images, boxes = flags(12)
    return fastcf.LandmarkLocalizer(size=40).fit(images, corners(boxes), boxes)


@functools.cache
def classifier():
    return fastcf.PatchClassifier().fit(*patches(60))


def assert_finds(found, boxes, overlap=0.6):
    """The best detections are these boxes, in any order."""
    boxes = np.reshape(boxes, (-1, 4)).astype(float)
    assert len(found) >= len(boxes)
    assert iou(boxes, found.boxes[: len(boxes)]).max(axis=1).min() > overlap


def assert_same(first, second, tolerance=0):
    """Two `Detections`, or two `Landmarks`, agree."""
    assert len(first.scores) > 0
    for name, values in vars(first).items():
        if name == "labels":
            np.testing.assert_array_equal(values, second.labels)
        else:
            np.testing.assert_allclose(values, getattr(second, name), rtol=0, atol=tolerance)
