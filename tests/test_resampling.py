import naive
import naive_images
import numpy as np
import pytest
from support import assert_close

from fastcf import Pyramid, crop, fhog
from fastcf.features._extractors import as_extractor, mirror_fhog
from fastcf.features._resampling import Octaves, grey_crop
from fastcf.geometry import Grid


def random_grid(rng, steps=(0.2, 12)):
    x_step, y_step = np.exp(rng.uniform(*np.log(steps), 2)).tolist()
    return Grid(*rng.integers(1, 50, 2).tolist(), *rng.uniform(-20, 30, 2).tolist(), x_step, y_step)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.float64, 1)])
def test_samples_equal_the_oracle(simd, rng, dtype, white):
    for shape in [(1, 1, 1), (2, 97, 3), (53, 1, 1), (61, 83, 3), (40, 131, 1)]:
        image = (rng.random(shape) * white).astype(dtype)[:, ::-1]
        for grid in [Grid(*shape[:2], 0, 0, 1, 1), Grid(9, 70, 0.3, 0, 2, 2), *(random_grid(rng) for _ in range(6))]:
            assert_close(Octaves(image).sample(grid), naive_images.sample(image, *grid), 1e-5)


def test_a_grey_crop_equals_a_sample_of_the_whole(simd, rng):
    image = rng.random((90, 131, 3))
    for grid in (random_grid(rng, (0.2, 2)) for _ in range(20)):
        assert_close(grey_crop(image, grid), naive_images.sample(image, *grid) @ [0.2125, 0.7154, 0.0721], 1e-5)


def test_a_grey_crop_that_enlarges_is_the_grey_of_a_crop(rng):
    image = rng.random((90, 131, 3))
    expected = crop(image, (-3.2, 4.1, 21.8, 31.1), (30, 50)) @ [0.2125, 0.7154, 0.0721]
    assert_close(grey_crop(image, Grid(30, 50, -3.2, 4.1, 0.5, 0.9)), expected, 1e-5)


@pytest.mark.parametrize(("cell", "cell_size"), [(3.1, 5), (7.3, 4), (12.9, 3)])
def test_fhog_on_a_grid_is_fhog_of_the_sample(simd, rng, cell, cell_size):
    image = rng.random((120, 290, 3))
    step = cell / cell_size
    channels = as_extractor("fhog", cell_size).on_grid(Octaves(image), Grid(6, 19, 15.2, 16.7, cell, cell))
    pixels = naive_images.sample(image, 8 * cell_size, 21 * cell_size, 15.2 - cell, 16.7 - cell, step, step)
    assert_close(channels, naive.fhog(pixels, cell_size), 1e-3)


def test_mirrored_channels_are_those_of_the_mirrored_image(rng):
    image = rng.random((30, 45, 3))
    assert_close(mirror_fhog(fhog(image, 5)), naive.fhog(image[:, ::-1], 5), 1e-4)


@pytest.mark.parametrize("index", [-2, 0, 3])
def test_a_level_maps_cells_to_the_pixels_they_saw(index):
    def pooled(image):
        return image.reshape(len(image) // 4, 4, -1, 4, 3).mean(axis=(1, 3)).transpose(2, 0, 1)

    y, x = np.mgrid[:93, :141]
    level = Pyramid(np.dstack([x, y, x]).astype(float), pooled, 4, 1.5).level(index)
    seen = level.channels[:2, 1:-1, 1:-1].transpose(1, 2, 0)
    cells = np.dstack(np.indices(seen.shape[:2])[::-1]) + 1
    assert level.cell == pytest.approx(4 * 1.5**index)
    assert_close(level.cell_to_pixel(cells), seen, 1e-5)
    assert_close(level.pixel_to_cell(seen), cells, 1e-4)


def test_level_zero_is_fhog_and_is_kept(rng):
    image = rng.random((40, 65))
    pyramid = Pyramid(image)
    assert_close(pyramid.level(0).channels[:, 2:-2, 2:-2], fhog(image, 5)[:, 1:-1, 1:-1], 1e-4)
    assert pyramid.level(0) is pyramid.level(0)
    assert pyramid.indices(5 / 1.2, 5 * 1.2**2) == range(-1, 3)
    assert not pyramid.indices(5.1, 5)
