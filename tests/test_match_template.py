import naive
import numpy as np
import pytest
import skimage.data
import skimage.feature
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_layout_is_irrelevant, spoiled

import fastcf


@pytest.mark.parametrize("colours", [(), (1,), (3,)])
@pytest.mark.parametrize("size", [(1, 2), (2, 1), (3, 8), (7, 13), (21, 30)])
def test_equals_the_definition(simd, rng, size, colours):
    image, template = rng.random((21, 30, *colours)), rng.random((*size, *colours))
    assert_allclose(fastcf.match_template(image, template), naive.match_template(image, template), atol=1e-8)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("name", "side"), [("camera", 16), ("coins", 47), ("page", 100)])
def test_equals_scikit_image(set_threads, threads, name, side):
    set_threads(threads)
    image = np.tile(getattr(skimage.data, name)(), (1, 2))
    template = image[60 : 60 + side, 90 : 95 + side]
    response = fastcf.match_template(image, template)
    assert response.dtype == np.float32
    assert_allclose(response, skimage.feature.match_template(image, template), atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "level", "step", "tolerance"),
    [
        (np.uint8, 254, 1, 1e-3),
        (np.uint16, 65000, 1, 1e-3),
        (np.int32, -(10**9), 1, 1e-8),
        (np.float32, 0.7, 1e-5, 1e-3),
        (np.float32, 1e-20, 1e-21, 1e-3),
        (np.float64, 1e6, 1e-3, 1e-8),
    ],
)
def test_faint_texture_beside_flat_and_strong_regions(simd, rng, dtype, level, step, tolerance):
    image = np.full((40, 70), level, np.float64)
    image[:, 20:45] += step * (rng.random((40, 25)) < 0.05)
    image[:, 60:] *= rng.random((40, 10))
    image = image.astype(dtype)
    template = rng.integers(200, size=(12, 9)).astype(dtype)
    response = fastcf.match_template(image, template)
    assert_allclose(response, naive.match_template(image, template), atol=tolerance)
    assert_array_equal(response[:, :12], 0)


@pytest.mark.parametrize("size", [(181, 182), (182, 182), (104, 105, 3), (105, 105, 3)])
def test_bright_bytes_either_side_of_what_whole_numbers_can_sum(simd, rng, size):
    image = np.full((size[0] + 2, size[1] + 3, *size[2:]), 255, np.uint8)
    image[rng.random(image.shape) < 0.002] = 0
    template = image[1:-1, 1:-2]
    assert_allclose(fastcf.match_template(image, template), naive.match_template(image, template), atol=1e-3)


def test_a_flat_template_or_image_gives_zeros(rng):
    for dtype in (np.float32, np.float64):
        assert not fastcf.match_template(rng.random((20, 30), dtype), np.full((5, 7), 0.1, dtype)).any()
        for level in (0, 0.3):
            assert not fastcf.match_template(np.full((20, 30), level, dtype), rng.random((5, 7), dtype)).any()


def test_a_copy_of_any_brightness_scores_one_and_alpha_is_ignored(rng):
    image = rng.random((30, 41, 4))
    response = fastcf.match_template(image, 3 * image[4:15, 20:29, :3] + (1, 2, 3))
    assert response[4, 20] == pytest.approx(1)
    assert np.abs(response).max() == response[4, 20] <= 1


def test_layout_is_irrelevant(rng, tmp_path):
    assert_layout_is_irrelevant(fastcf.match_template, [rng.random((19, 33, 3)), rng.random((4, 6, 3))], tmp_path)


@pytest.mark.parametrize(
    ("image", "template", "message"),
    [
        (np.ones((5, 9)), np.ones((6, 2)), "no larger"),
        (np.ones((9, 9, 3)), np.ones((2, 2)), "3 colours"),
        (spoiled(np.ones((9, 9))), np.ones((2, 2)), "image must be finite"),
        (np.ones((9, 9)), spoiled(np.ones((2, 2)), np.inf), "template must be finite"),
        (np.ma.masked_all((9, 9), int), np.ones((2, 2)), "mask"),
    ],
)
def test_bad_arguments_are_explained(image, template, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastcf.match_template(image, template)


@pytest.mark.parametrize(
    ("dtype", "level", "step", "corner"), [(np.uint16, 65535, 1, 0), (np.float32, 1e6, 1 / 16, 1e6)]
)
def test_the_least_possible_contrast_still_matches(dtype, level, step, corner):
    image = np.full((130, 140), level, dtype)
    image[65, 70] = level - step
    image[0, 0] = corner
    assert fastcf.match_template(image, image[5:125, 10:130])[5, 10] == pytest.approx(1, abs=1e-4)
