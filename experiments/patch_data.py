"""Pedestrian and background patches of 36x18 pixels from the INRIA data, split by source photo."""

import numpy as np
from PIL import Image

import fastcf

SHAPE = (36, 18)


def _cut(photo, x, y, height, mirrored):
    box = (x - height / 4, y - height / 2, x + height / 4, y + height / 2)
    patch = np.asarray(photo.resize(SHAPE[::-1], Image.Resampling.BILINEAR, box))
    return patch[:, ::-1] if mirrored else patch


def _person(photo, rng):
    """Shifted by up to a pixel of the patch and mirrored at random, much as the Daimler set is."""
    x, y = np.array([48, 80]) + rng.uniform(-3.5, 3.5, 2)
    return _cut(photo, x, y, 128, rng.random() < 0.5)


def _background(photo, rng):
    height = rng.uniform(0.25, 0.8) * min(photo.height, 2 * photo.width)
    x, y = (
        rng.uniform(height / 4, photo.width - height / 4),
        rng.uniform(height / 2, photo.height - height / 2),
    )
    return _cut(photo, x, y, height, rng.random() < 0.5)


def _photos(paths, source_of, parts):
    sources = {source: index for index, source in enumerate(sorted({source_of(path) for path in paths}))}
    return [Image.open(path).convert("L") for path in paths if sources[source_of(path)] % 4 in parts]


def patches(data, count, parts):
    """`count` patches, alternately a person and not, from the given quarters (0 to 3) of the source photos."""
    rng = np.random.default_rng(parts)
    crops = fastcf.read_annotations(data / "inria" / "people.json").images
    people = _photos(crops, lambda path: path.stem[:-1], parts)  # a last letter tells apart one photo's people
    scenes = _photos(sorted((data / "inria" / "background").iterdir()), lambda path: path.stem, parts)
    pairs = [
        (_person(people[index], rng), _background(scenes[rng.integers(len(scenes))], rng))
        for index in rng.permutation(max(count // 2, len(people)))[: count // 2] % len(people)
    ]
    return np.reshape(pairs, (-1, *SHAPE)), np.tile([True, False], count // 2)
