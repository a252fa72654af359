"""Pedestrian and background patches of 36x18 pixels from the INRIA data, split by source image."""

import numpy as np
from PIL import Image

import fastcf

SHAPE = (36, 18)


def _cut(image, x, y, height, mirrored):
    box = (x - height / 4, y - height / 2, x + height / 4, y + height / 2)
    patch = np.asarray(image.resize(SHAPE[::-1], Image.Resampling.BILINEAR, box))
    return patch[:, ::-1] if mirrored else patch


def _person(image, rng):
    """Shifted by up to a pixel of the patch and mirrored at random, much as the Daimler set is."""
    x, y = np.array([48, 80]) + rng.uniform(-3.5, 3.5, 2)
    return _cut(image, x, y, 128, rng.random() < 0.5)


def _background(image, rng):
    height = rng.uniform(0.25, 0.8) * min(image.height, 2 * image.width)
    x = rng.uniform(height / 4, image.width - height / 4)
    y = rng.uniform(height / 2, image.height - height / 2)
    return _cut(image, x, y, height, rng.random() < 0.5)


def _images(paths, source_of, quarters):
    sources = {source: index for index, source in enumerate(sorted({source_of(path) for path in paths}))}
    return [Image.open(path).convert("L") for path in paths if sources[source_of(path)] % 4 in quarters]


def patches(data, count, quarters):
    """`count` patches, alternately a person and not, from the given quarters (0 to 3) of the source images."""
    rng = np.random.default_rng(quarters)
    crops = fastcf.read_annotations(data / "inria" / "people.json").images
    people = _images(crops, lambda path: path.stem[:-1], quarters)  # a last letter tells apart one image's people
    scenes = _images(sorted((data / "inria" / "background").iterdir()), lambda path: path.stem, quarters)
    pairs = [
        (_person(people[index], rng), _background(scenes[rng.integers(len(scenes))], rng))
        for index in rng.permutation(max(count // 2, len(people)))[: count // 2] % len(people)
    ]
    return np.reshape(pairs, (-1, *SHAPE)), np.tile([True, False], count // 2)
