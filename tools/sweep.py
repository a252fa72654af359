"""Tiny and odd inputs through every Cython kernel. It checks only that results are finite: see `sanitize.py`."""

import os
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import fastcf
from fastcf._runtime import jobs, threads as _threads
from fastcf._runtime._cpu import variants
from fastcf._runtime.jobs import Job, Operand, compiled
from fastcf._runtime.simd import reset_simd
from fastcf.correlation._algorithm import Sizes
from fastcf.correlation._direct import Direct, Windows
from fastcf.correlation._tiles import OverlapSave
from fastcf.features import as_image, colour_cells
from fastcf.features._hog import fill_fhog
from fastcf.features._resampling import Octaves
from fastcf.geometry import Grid
from fastcf.models.detector._descriptor import describe
from fastcf.models.detector._matrix import Matrix
from fastcf.spectral import Shape, fft, inverse_fft, scratch_spectra, whole

Results = Iterator[np.ndarray]

DETECTOR_FILE = Path(__file__).resolve().parents[1] / "tests/files/v1/detector.npz"
SIDES = [*range(1, 20), 23, 31, 32, 33, 47, 48, 49, 63, 64, 65, 81, 127, 129]
STEPS = [0.01, 0.3, 0.5, 1, 1.2, 1.5, 1.999, 2, 2.001, 3.7, 4, 50]
ORIGINS = [-300, -7.3, -0.5, 0, 0, 0.5, 9.9, 300]
FLOATS = [np.float32, np.float64]
rng = np.random.default_rng(0)


def pick(options: Sequence) -> Any:
    return options[rng.integers(len(options))]


def image(height: int, width: int, count: int | None = None) -> np.ndarray:
    """One, or a batch, of any type and layout. It fills its allocation, so that a read past either end is caught."""
    dtype = pick([np.uint8, np.uint16, *FLOATS])
    shape = (height, width, *pick([(), (1,), (3,), (4,)]))
    if count is not None:
        shape = (count, height, width, pick([1, 3, 4]))
    steps = [pick([1, 1, -1, 2]) for _ in shape]
    values = rng.random([(size - 1) * abs(step) + 1 for size, step in zip(shape, steps, strict=True)])
    values = (values * (1 if dtype in FLOATS else np.iinfo(dtype).max)).astype(dtype, order=pick("CCF"))
    return values[tuple(slice(None, None, step) for step in steps)]


def fhog() -> Results:
    for cell, extra, _ in product([*range(1, 10), 16, 33], [0, *SIDES], range(3)):
        least = max(3, (5 * cell + 1) // 2)
        yield fastcf.fhog(image(least + pick([0, *SIDES[:20]]), least + extra), cell)
        yield fastcf.fhog(image(least + pick([0, 1, 5]), least + extra, pick([1, 2, 5, 19])), cell)


def dense_hog() -> Results:
    for height, width in product(SIDES, SIDES):
        cell = pick([1, 2, 3, 4, 5, 6, 7, 8, 16, 17, 40, 256])
        block = pick([1, 2, 3, 5, 16])
        yield fastcf.dense_hog(image(height, width), pick([1, 2, 5, 9, 12, 18, 37]), cell, block, pick([False, True]))
        yield fastcf.dense_hog(image(height, width, 3), 5, cell, block)


def resampler() -> Results:
    for width, columns in product(SIDES, SIDES):
        octaves = Octaves(as_image(image(pick(SIDES[:20]), width)))
        grid = Grid(pick(SIDES[:12]), columns, pick(ORIGINS), pick(ORIGINS), pick(STEPS), pick(STEPS))
        yield octaves.sample(grid)
        cell = pick([1, 2, 4, 5, 8])
        out = np.empty((31, grid.rows, grid.columns), np.float32)
        fill_fhog(*octaves.source(grid.grown(1).divided(cell)), cell, out)
        yield out


def crop() -> Results:
    for width, columns, angle in product(SIDES, SIDES, [0, 0, 0, 30, 90]):
        rows = pick(SIDES[:12])
        corners = rng.choice(ORIGINS, (pick([1, 3]), 2))
        sides = rng.choice(STEPS[:-1] if angle else [*STEPS, 1e6], corners.shape) * (columns, rows)
        yield fastcf.crop(image(pick(SIDES[:22]), width), np.hstack([corners, corners + sides]), (rows, columns), angle)


def overlaps() -> Results:
    for count, spread in product([0, *SIDES, 1000], [1, 5, 300]):
        corners = rng.integers(spread, size=(count, 2))
        boxes = np.hstack([corners, corners + rng.integers(1, 20, (count, 2))])
        scores = rng.random(count).round(1)
        yield fastcf.nms(boxes, scores, pick([0, 0.5, 1]), pick([None, rng.integers(3, size=count)]))
        yield fastcf.metrics.box_iou(boxes, boxes[::2])
        yield fastcf.metrics.average_precision([(boxes, scores)], [[[0, 0, 9, 9], *boxes[::3]]], [boxes[1::5]])


@compiled
def there_and_back(job: Job, planes: Operand, shape: Shape, out: Operand) -> None:
    spectra = scratch_spectra(job, shape, len(planes), planes.dtype)
    fft(job, whole(planes), shape, spectra)
    inverse_fft(job, spectra, shape, whole(out))


def transforms() -> Results:
    for rows, columns, dtype in product([*SIDES, 36, 40], [*SIDES, 36, 40], FLOATS):
        planes = rng.random((pick([1, 2, 5]), rng.integers(1, rows + 1), rng.integers(1, columns + 1)), dtype)
        out = np.empty_like(planes)
        assert there_and_back(planes[:, :: pick([1, -1]), :: pick([1, 1, -1])], (rows, columns), out)
        yield out


def correlation() -> Results:
    for width, dtype, _ in product(SIDES, FLOATS, range(5)):
        height = pick(SIDES)
        m, n = (pick([side for side in SIDES if side <= min(size, 65)]) for size in (height, width))
        x = rng.random((pick([1, 3]), pick([1, 2, 3, 5]), height, width), dtype)
        bank = rng.random((pick([1, 2, 3]), x.shape[1], m, n), dtype)
        sizes = Sizes(len(x), *bank.shape, height - m + 1, width - n + 1, x.itemsize)
        for algorithm in (Direct(), Windows(), pick(OverlapSave.options(sizes))):
            out = np.empty((sizes.samples, sizes.filters, sizes.rows, sizes.columns), dtype)
            assert algorithm.run(sizes, x, algorithm.prepare(bank, x.dtype), out)
            yield out
        yield fastcf.correlate(x[:, :, ::-1], bank, pick(["valid", "same", "full", "circular"]))
        yield fastcf.correlate(x, x[::-1, :, :m, :n], pick(["valid", "same", "full", "circular"]), paired=True)
        yield fastcf.correlate(fastcf.Spectra(x)[::-1], bank, "circular")
        pixels = image(height, width)
        yield fastcf.match_template(pixels, pixels[:m, :n])
        yield fastcf.match_template(x[:, 0], x[:, 0, :m, :n], paired=True)


def psr() -> Results:
    for height, width, exclude in product(SIDES[:20], SIDES, [0, 1, 5]):
        if max(height, width) > 2 * exclude + 1:
            responses = rng.random((3, height, width), pick(FLOATS))
            responses[0, 0, 0] = responses[1, -1, -1] = 2
            yield fastcf.psr(responses, exclude)


def find_peaks() -> Results:
    for height, width, circular in product(SIDES[:8], SIDES, [False, True]):
        response = rng.integers(pick([1, 3, 1000]), size=(pick([1, 3]), height, width)).astype(pick(FLOATS))
        response[:, ::2, ::2] += pick([0, 1000])  # as many peaks as there can be
        yield fastcf.find_peaks(response, pick([None, 1]), pick([None, 1, 2, 99]), circular).points


def detect() -> Results:
    for shape, cell in [((3, 3), 2), ((4, 7), 5), ((9, 4), 3)]:
        detector = fastcf.load(DETECTOR_FILE)
        detector.template_ = rng.standard_normal((31, *shape), np.float32)
        detector.box_shape_ = (shape[0] - 1.0, shape[1] - 1.0)
        detector.cell_size_ = cell
        detector.min_size_ = 8.0
        detector.typical_size_ = detector.preferred_size_ = 16.0
        for width in SIDES * 2:
            settings = {"scale_step": pick([1.1, 1.2, 2, 4]), "max_detections": pick([1, 100])}
            yield detector.detect(image(pick(SIDES), width), pick([0, 0.5]), pick([None, 4, 30]), **settings).boxes


def second_stage() -> Results:
    for columns, rows in product(SIDES, [0, *SIDES[:14]]):
        depth = pick(SIDES)
        matrix = Matrix(rng.random((depth, columns), np.float32))
        yield matrix.times(rng.random((rows, depth), np.float32)[:: pick([1, -1, 2])])
    for width, count, angle in product(SIDES, [1, 2, 7], [0.0, 30.0]):
        corners = rng.choice(ORIGINS, (count, 2))
        boxes = np.hstack([corners, corners + rng.choice(SIDES, corners.shape)])
        yield describe(as_image(image(pick(SIDES), width)), boxes, np.full(count, angle), pick([1, 1.5]))


def colours() -> Results:
    for height, width, levels in product([12, 13, 16, 31], SIDES[11:], [1, 16, 40]):
        cells = colour_cells(rng.uniform(-0.5, 1.5, (height, width, pick([1, 3]))).astype(np.float32), levels)
        yield cells.means
        yield cells.look_up(rng.random(levels**3, np.float32))


SWEEPS = [
    colours,
    fhog,
    dense_hog,
    resampler,
    crop,
    overlaps,
    transforms,
    correlation,
    psr,
    find_peaks,
    detect,
    second_stage,
]

if __name__ == "__main__":
    _threads._WORTH_A_THREAD = jobs._WORTH_A_THREAD = 1  # so that tiny jobs are split into ranges too
    for variant, cases in product(variants(), SWEEPS):
        os.environ["FASTCF_SIMD"] = variant
        reset_simd()
        count = 0
        for result in cases():
            assert np.isfinite(result).all(), f"{variant} {cases.__name__}: case {count} is not finite"
            count += 1
            fastcf.set_num_threads(pick([1, 1, 3]))
        print(f"{variant} {cases.__name__}: {count} calls clean", flush=True)
