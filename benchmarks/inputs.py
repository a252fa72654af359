"""Seeded inputs, cut from the images that scikit-image ships."""

from functools import cache

import numpy as np
import skimage.data
from PIL import Image

import fastcf

_IMAGES = ["astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry"]


@cache
def _source(index: int) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, _IMAGES[index % len(_IMAGES)])())


def real_image(width: int, height: int, index: int = 0) -> np.ndarray:
    """An RGB uint8 image. Large ones are tiled, so that they keep real detail at every size."""
    pixels = np.asarray(_source(index))
    extra = [(0, max(0, wanted - size)) for wanted, size in zip((height, width, 3), pixels.shape, strict=True)]
    return np.pad(pixels, extra, "symmetric")[:height, :width].copy()


def varied_image(index: int) -> np.ndarray:
    """A different crop for each index, of 300 to 500 pixels a side, three in four of them landscape."""
    rng = np.random.default_rng(index)
    source = _source(index)
    size = (int(rng.integers(400, 501)), int(rng.integers(300, 376)))
    if index % 4 == 0:
        size = size[::-1]
    x0, y0, x1, y1 = rng.uniform(0, 0.2, 4) * (source.size * 2)
    return np.array(source.resize(size, Image.Resampling.BILINEAR, (x0, y0, source.width - x1, source.height - y1)))


@cache
def feature_maps(count: int) -> list[np.ndarray]:
    return [fastcf.fhog(varied_image(index)) for index in range(count)]


@cache
def toeplitz_problem(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A covariance of real FHOG, and a centred window as the right-hand side."""
    stats = fastcf.StationaryStats(shape)
    for channels in feature_maps(40):
        stats.update(channels)
    window = np.mean([channels[:, : shape[0], : shape[1]] for channels in feature_maps(40)[:8]], axis=0)
    return stats.covariance(), window - stats.mean[:, None, None]


def noise(*shape: int, dtype: type = np.float32, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, dtype) - dtype(0.5)


def hermitian_systems(count: int, channels: int, dtype: type | str) -> tuple[np.ndarray, np.ndarray]:
    roots = noise(count, channels, channels + 1, 2).view(np.complex64)[..., 0]
    a = roots[..., 1:] @ roots[..., 1:].conj().swapaxes(1, 2) + np.eye(channels, dtype=np.float32)
    return a.astype(dtype), roots[..., 0].astype(dtype)


def samples(
    count: int, channels: int, rows: int, columns: int, dtype: type = np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Channels, and a desired response for each sample."""
    centers = np.random.default_rng(1).uniform(0.3, 0.7, (count, 2)) * (columns, rows)
    y = fastcf.gaussian_response((rows, columns), centers, dtype=dtype)
    return noise(count, channels, rows, columns, dtype=dtype), y


def scenes(
    count: int, heights: tuple[int, int] = (130, 280), aspect: float = 0.4, seed: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Images with two faces of `lfw_subset` stretched into each. Even seeds and odd ones share no face."""
    rng = np.random.default_rng(seed)
    faces = skimage.data.lfw_subset()[seed % 2 : 100 : 2]
    images = []
    boxes = []
    for index in range(count):
        scene = Image.fromarray(varied_image(1 + index + index // 4))
        found = []
        for half in range(2):
            height = int(rng.uniform(*heights))
            width = int(aspect * height)
            x = half * scene.width // 2 + rng.integers(scene.width // 2 - width)
            y = rng.integers(scene.height - height)
            face = Image.fromarray(np.uint8(255 * faces[rng.integers(len(faces))]))
            scene.paste(face.resize((width, height), Image.Resampling.BICUBIC), (x, y))
            found.append([x, y, x + width, y + height])
        images.append(np.array(scene))
        boxes.append(np.array(found, float))
    return images, boxes


def image_with_faces(width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """A `real_image` with a scene in its last corner, and the boxes of the two faces, which no even seed has."""
    image = real_image(width, height)
    (scene,), (boxes,) = scenes(1, seed=1)
    top, left = height - scene.shape[0], width - scene.shape[1]
    image[top:, left:] = scene
    return image, boxes + np.tile([left, top], 2)


def landmark_samples(count: int, seed: int = 0) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The astronaut's face at random positions and sizes, with five points and a loose box."""
    rng = np.random.default_rng(seed)
    images = []
    points = []
    boxes = []
    truth = np.array([[203, 101], [246, 103], [224, 126], [203, 142], [244, 145]])
    for _ in range(count):
        corner = rng.uniform((60, 0), (100, 20))
        side = rng.uniform(260, 320)
        images.append(np.array(_source(0).resize((250, 250), Image.Resampling.BILINEAR, (*corner, *corner + side))))
        points.append((truth + 0.5 - corner) * 250 / side - 0.5)
        boxes.append(np.tile(points[-1].mean(axis=0) + rng.uniform(-5, 5, 2), 2) + np.array([-42, -42, 42, 42]))
    return images, np.array(points), np.array(boxes)


def patches(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """36x18 patches: noisy faces, and parts of an image."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    faces = [Image.fromarray(np.uint8(255 * face)).resize((18, 36)) for face in skimage.data.lfw_subset()[:100]]
    parts = np.lib.stride_tricks.sliding_window_view(skimage.data.camera()[::2, ::2], (36, 18))
    others = parts[rng.integers(len(parts), size=count), rng.integers(parts.shape[1], size=count)]
    chosen = np.where(labels[:, None, None], np.array(faces)[rng.integers(100, size=count)], others)
    return np.uint8(np.clip(chosen + rng.normal(0, 12, chosen.shape), 0, 255)), labels
