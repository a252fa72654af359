import naive_images
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_close, assert_layout_is_irrelevant, assert_threads_equal_serial, spoiled

from fastcf import crop

WHITES = {np.uint8: 255, np.uint16: 65535, np.uint32: 2**32 - 1, np.float16: 1, np.float32: 1, np.float64: 1}


def random_box(rng, shape, steps=(0.2, 12)):
    corner = rng.uniform(-20, 40, 2)
    return [*corner, *(corner + np.exp(rng.uniform(*np.log(steps), 2)) * shape[::-1])]


@pytest.mark.parametrize("dtype", WHITES)
@pytest.mark.parametrize("size", [(1, 1, 1), (2, 97, 3), (53, 1, 3), (61, 83, 3), (40, 131, 1), (33, 47, 4)])
def test_upright_crops_equal_the_oracle(simd, rng, dtype, size):
    image = (rng.random(size) * WHITES[dtype]).astype(dtype)
    for view in (image, image[..., 2::-1], image[::-1, :, :1], image[:, ::-2]):
        for shape in [(1, 1), *rng.integers(1, 40, (3, 2))]:
            boxes = [random_box(rng, shape) for _ in range(3)]
            assert_close(crop(view, boxes, shape), [naive_images.crop(view, box, shape) for box in boxes], 1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_turned_crops_equal_the_oracle(simd, seed):
    rng = np.random.default_rng(seed)
    image = rng.random([(37, 45, 3), (29, 50, 1), (1, 2, 3)][seed % 3])
    shape = rng.integers(1, 8, 2)
    box = random_box(rng, shape, (0.5, 4))
    angle = rng.uniform(-400, 400)
    assert_close(crop(image, box, shape, angle), naive_images.turned_crop(image, box, shape, angle), 1e-5)


@pytest.mark.parametrize("angle", [0, 17, -100])
@pytest.mark.parametrize("shape", [(90, 120), (12, 16), (8, 70)])
def test_each_pixel_comes_from_its_place(angle, shape):
    y, x = np.mgrid[:150, :190] + 0.5
    box = (50.3, 40.1, 130.3, 100.1)
    seen = crop(np.dstack([x, y, x]), box, shape, angle)
    assert_allclose(seen.transpose(2, 0, 1)[:2], naive_images.turned_centres(box, shape, angle), atol=0.1)


@pytest.mark.parametrize("turns", [1, 2, 3, 4])
@pytest.mark.parametrize("side", [12, 30])
def test_an_object_turned_anticlockwise_comes_out_upright(rng, turns, side):
    image = rng.random((30, 30))
    box = (0, 0, 30, 30)
    upright = crop(image, box, (side, side))
    assert_close(crop(np.rot90(image, turns), box, (side, side), 90 * turns), upright, 1e-5)


@pytest.mark.parametrize("angle", [0, 0.01])
def test_each_axis_is_smoothed_only_as_much_as_it_shrinks(angle):
    y, x = np.mgrid[:12, :800]
    stripes = (x % 2 + y % 2) / 2
    assert_allclose(crop(stripes, (0, 0, 800, 12), (12, 50), angle), 0.25 + y[:, :50] % 2 / 2, atol=0.04)


def test_the_shape_of_the_result_follows_the_arguments():
    box = (0, 0, 5, 4)
    assert crop(np.zeros((4, 5)), box, (2, 3)).shape == (2, 3)
    assert crop(np.zeros((4, 5, 4)), box, (2, 3)).shape == (2, 3, 3)
    assert crop(np.zeros((4, 5, 1)), [box], (2, 3)).shape == (1, 2, 3, 1)
    assert crop(np.zeros((4, 5)), [box] * 4, (2, 3)).shape == (4, 2, 3)
    assert crop(np.zeros((4, 5, 3)), [], (2, 3)).shape == (0, 2, 3, 3)


def test_many_boxes_equal_one_at_a_time(set_threads, rng):
    set_threads(3)
    image = rng.random((70, 90, 3))
    boxes = [random_box(rng, (30, 40), (0.3, 3)) for _ in range(300)]
    angles = rng.choice([0, 45.0], 300)
    expected = [crop(image, box, (30, 40), angle) for box, angle in zip(boxes, angles, strict=True)]
    assert_array_equal(crop(image, boxes, (30, 40), angles), expected)


@pytest.mark.parametrize("angle", [0, 30])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_only_pixels_near_the_box_are_read(simd, angle, dtype):
    image = np.full((200, 300, 3), np.nan, dtype)
    image[80:130, 130:180] = 0.5
    assert_allclose(crop(image, (140, 90, 170, 120), (12, 14), angle), 0.5, atol=1e-6)


@pytest.mark.parametrize("angle", [0, 30])
def test_far_outside_the_image_lies_its_nearest_corner(rng, angle):
    image = rng.random((9, 14))
    assert_allclose(crop(image, (1e8, -2e8, 1.1e8, -1.9e8), (3, 4), angle), image[0, -1], atol=1e-6)


@pytest.mark.parametrize("angle", [0, 30])
def test_layout_and_threads_are_irrelevant(rng, tmp_path, angle):
    def cropped(image):
        return crop(image, (-2.5, 3, 30, 21.2), (9, 14), angle)

    assert_layout_is_irrelevant(cropped, [rng.random((29, 43, 3))], tmp_path, 1e-6)
    assert_threads_equal_serial(cropped, rng.random((4, 29, 43, 3)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((8, 9), int)}, "np.uint8"),
        ({"image": np.zeros((3, 8, 9))}, "transpose"),
        ({"image": np.zeros((8, 9, 0))}, "non-empty"),
        ({"image": spoiled(np.zeros((8, 9, 5)))}, "image must be finite"),
        ({"image": np.zeros((8, 9, 3000)), "shape": (1000, 1000)}, "GiB"),
        ({"image": np.ma.masked_all((8, 9))}, "mask"),
        ({"image": spoiled(np.zeros((8, 9)))}, "image must be finite"),
        ({"image": spoiled(np.zeros((8, 9)), np.inf), "angle": 5}, "image must be finite"),
        ({"box": (5, 5, 2, 9)}, "x0 < x1"),
        ({"box": (0, 0, 1e12, 9)}, "box.*within"),
        ({"box": (0, 0, 1e8, 1), "angle": 5}, "too long and thin"),
        ({"box": np.ma.masked_array([0, 0, 9, 8], mask=True)}, "mask"),
        ({"shape": (0, 4)}, "shape"),
        ({"shape": 4}, r"\(rows, columns\)"),
        ({"shape": (10**6, 10**6)}, "GiB"),
        ({"angle": np.nan}, "angle"),
        ({"angle": "left"}, "angle"),
        ({"angle": [1, 2]}, "one value a box"),
    ],
)
def test_crop_refuses(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        crop(**{"image": np.zeros((8, 9)), "box": (0, 0, 9, 8), "shape": (4, 5), **change})


@pytest.mark.parametrize("bands", [2, 5, 31])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
def test_any_number_of_bands(simd, rng, bands, dtype):
    cube = (rng.random((19, 23, bands)) * WHITES[dtype]).astype(dtype)
    planes = cube.transpose(2, 0, 1)
    boxes = [(-2.5, 3, 20, 17.25), (4, 5, 16, 14)]
    upright = np.dstack([naive_images.crop(plane, boxes[0], (3, 4)) for plane in planes])
    turned = np.dstack([naive_images.turned_crop(plane, boxes[1], (3, 4), 25) for plane in planes])
    assert_close(crop(cube, boxes[0], (3, 4)), upright, 1e-5)
    assert_close(crop(cube, boxes[:1], (3, 4)), [upright], 1e-5)
    assert_close(crop(cube, boxes, (3, 4), [0, 25]), [upright, turned], 1e-5)
    assert crop(cube, np.empty((0, 4)), (3, 4)).shape == (0, 3, 4, bands)
