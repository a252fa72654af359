import naive
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_close, assert_layout_is_irrelevant, assert_threads_equal_serial, spoiled

import fastcf
from fastcf.features import colour_cells

both_extractors = pytest.mark.parametrize("name", ["fhog", "dense_hog"])


def random_image(rng, shape, dtype=np.uint8):
    if np.dtype(dtype).kind == "u":
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype=dtype, endpoint=True)
    return rng.random(shape).astype(dtype)


def ramp(dx, dy):
    """A plane whose differences are exact in floating point."""
    y, x = np.mgrid[:40, :48]
    return (128 + dx * x + dy * y).astype(np.float32) / 256


def assert_equals_oracle(name, image, **settings):
    channels = getattr(fastcf, name)(image, **settings)
    expected = getattr(naive, name)(image, **settings)
    assert (channels.shape, channels.dtype) == (expected.shape, np.float32)
    assert_allclose(channels, expected, rtol=0, atol=1e-5 if name == "fhog" else 1e-4)


@pytest.mark.parametrize("cell_size", [4, 5, 6, 8])
def test_fhog_and_its_oracle_equal_dlib(simd, data, cell_size):
    with np.load(data / "fhog_reference.npz") as reference:
        image, expected = reference[f"image_{cell_size}"], reference[f"fhog_{cell_size}"]
    assert_allclose(naive.fhog(image, cell_size), expected, rtol=0, atol=1e-6)
    assert_allclose(fastcf.fhog(image, cell_size), expected, rtol=0, atol=1e-5)


@both_extractors
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.float32, np.float64])
@pytest.mark.parametrize("colours", [(), (1,), (3,), (4,)])
def test_every_kind_of_image_equals_the_oracle(simd, rng, name, dtype, colours):
    assert_equals_oracle(name, random_image(rng, (29, 43, *colours), dtype))


@both_extractors
def test_floats_beyond_the_range_are_not_clipped(simd, rng, name):
    assert_equals_oracle(name, rng.normal(0, 3, (29, 43)))


@pytest.mark.parametrize("cell_size", [1, 2, 3, 5, 7, 8, 11, 16])
def test_fhog_of_a_colour_image(simd, cell_size):
    height, width = 5 * cell_size + 7, 9 * cell_size + 4
    assert_equals_oracle("fhog", skimage.data.chelsea()[90 : 90 + height, 130 : 130 + width], cell_size=cell_size)


@pytest.mark.parametrize("cell_size", [3, 4])
def test_fhog_of_every_small_size(simd, rng, cell_size):
    for size in range((5 * cell_size + 1) // 2, 42):
        assert_equals_oracle("fhog", random_image(rng, (13, size, 3)), cell_size=cell_size)
        assert_equals_oracle("fhog", random_image(rng, (size, 11)), cell_size=cell_size)


def test_fhog_gives_ties_to_the_first_colour(simd, rng):
    grey = random_image(rng, (29, 43))
    assert_allclose(fastcf.fhog(np.dstack([grey, 255 - grey, 255 - grey])), fastcf.fhog(grey), atol=1e-6)


@pytest.mark.parametrize(("dx", "dy", "expected"), [(1, 0, 0), (1, 1, 2), (0, 1, 4), (-1, 0, 9), (0, -1, 13)])
def test_fhog_directions(simd, dx, dy, expected):
    assert np.flatnonzero(fastcf.fhog(ramp(dx, dy))[:27, 1, 1]).tolist() == [expected, 18 + expected % 9]


@pytest.mark.parametrize("shape", [(19, 40), (40, 19), (1, 1)])
def test_fhog_states_the_minimum_size(shape):
    with pytest.raises(ValueError, match="20"):
        fastcf.fhog(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("seed", range(16))
def test_dense_hog_with_random_settings(simd, seed):
    rng = np.random.default_rng(seed)
    orientations, cell_size, block_size = rng.integers(1, [19, 8, 5]).tolist()
    settings = {"orientations": orientations, "cell_size": cell_size, "block_size": block_size}
    image = random_image(rng, rng.integers(8, 42, 2), np.float32)
    assert_equals_oracle("dense_hog", image, signed=bool(seed % 2), **settings)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3), (5, 17)])
def test_dense_hog_of_images_smaller_than_its_windows(simd, rng, shape):
    assert_equals_oracle("dense_hog", random_image(rng, shape))


@pytest.mark.parametrize(
    ("dx", "dy", "orientations", "signed", "expected"),
    [
        (1, 1, 4, False, 1),
        (-1, -1, 8, True, 5),
        (0, 1, 9, False, 4),
        (0, -1, 9, False, 4),
        (0, -1, 18, True, 13),
        (-1, 0, 9, True, 4),
        (1, 1, 6, False, 1),
        (-1, 1, 2, False, 1),
        (1, -1, 4, True, 3),
    ],
)
def test_dense_hog_directions_and_ties(simd, dx, dy, orientations, signed, expected):
    for dense_hog in (naive.dense_hog, fastcf.dense_hog):
        assert dense_hog(ramp(dx, dy), orientations, signed=signed)[:, 20, 24].argmax() == expected


def test_dense_hog_of_flat_ground_beside_strong_texture(simd, rng):
    # A running sum leaves a residue here, and the root of a negative one is NaN.
    image = np.zeros((70, 90), np.float32)
    image[:12, :15] = 1000 * rng.random((12, 15))
    assert_equals_oracle("dense_hog", image)
    assert fastcf.dense_hog(image).min() >= 0


@both_extractors
@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(255), np.uint16(1234), np.float32(0.3)])
def test_a_constant_image_gives_zeros(simd, name, value):
    assert_array_equal(getattr(fastcf, name)(np.full((29, 43, 3), value)), 0)


@both_extractors
def test_copies_of_one_image_nearly_agree(simd, name):
    extract = getattr(fastcf, name)
    image = skimage.data.camera()[100:190, 200:310]
    for copy in (image.astype(np.uint16) * 257, image / 255, np.dstack([image] * 3)):
        assert np.abs(extract(copy) - extract(image)).mean() < 1e-3


@both_extractors
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_layout_is_irrelevant(simd, rng, tmp_path, name, dtype):
    extract = getattr(fastcf, name)
    rgba = random_image(rng, (29, 43, 4), dtype)
    for view in (rgba[..., :3], rgba[..., 2::-1], rgba[..., 0]):
        assert_array_equal(extract(view), extract(view.copy()))
        assert_layout_is_irrelevant(extract, [view], tmp_path)


@both_extractors
def test_threads_equal_serial(rng, name):
    assert_threads_equal_serial(getattr(fastcf, name), random_image(rng, (4, 120, 170, 3)))


@both_extractors
@pytest.mark.parametrize(
    ("image", "error"),
    [
        (np.zeros((30, 40), np.int64), TypeError),
        (np.zeros((30, 40), np.int8), TypeError),
        (np.zeros((30, 40), complex), TypeError),
        (np.zeros(40), ValueError),
        (np.zeros((0, 40)), ValueError),
        (np.zeros((30, 40, 2)), ValueError),
        (np.zeros((3, 30, 40)), ValueError),
        (np.zeros((2, 30, 40, 3, 1)), ValueError),
        (spoiled(np.zeros((2, 30, 41, 1))), ValueError),
        ([np.zeros((30, 40, 3)), np.zeros((30, 41, 3))], ValueError),
        (spoiled(np.zeros((30, 41))), ValueError),
        (spoiled(np.zeros((33, 41, 3), np.float32), np.inf), ValueError),
    ],
)
def test_bad_images_are_refused(name, image, error):
    with pytest.raises(error, match="image"):
        getattr(fastcf, name)(image)


@pytest.mark.parametrize("value", [0, -2, 2.5])
@pytest.mark.parametrize(
    ("name", "setting"),
    [("fhog", "cell_size"), *(("dense_hog", each) for each in ("orientations", "cell_size", "block_size"))],
)
def test_bad_settings_are_refused(name, setting, value):
    with pytest.raises((TypeError, ValueError), match=setting):
        getattr(fastcf, name)(np.zeros((30, 40)), **{setting: value})


@both_extractors
@pytest.mark.parametrize("seed", range(12))
def test_a_batch_equals_the_oracle(simd, name, seed):
    rng = np.random.default_rng(seed)
    cell_size = int(rng.integers(1, 9))
    shape = rng.integers(3 * cell_size, 5 * cell_size + 4, 2)
    batch = random_image(rng, (3, *shape, [1, 3, 4][seed % 3]), [np.uint8, np.uint16, np.float32, np.float64][seed % 4])
    expected = [getattr(naive, name)(image, cell_size=cell_size) for image in batch]
    assert_close(getattr(fastcf, name)(batch, cell_size=cell_size), expected, 1e-4)


@both_extractors
@pytest.mark.parametrize("shape", [(1, 20, 23, 3), (70, 21, 29, 3), (3, 20, 530, 1), (900, 32, 32, 1)])
def test_images_of_a_batch_leave_each_other_alone(simd, set_threads, rng, name, shape):
    set_threads(3)
    extract = getattr(fastcf, name)
    batch = rng.random(shape, np.float32)
    batch[::2] *= 1e9
    assert_allclose(extract(batch), [extract(image) for image in batch], rtol=0, atol=1e-6)


@both_extractors
def test_the_layout_of_a_batch_is_irrelevant(simd, rng, tmp_path, name):
    extract = getattr(fastcf, name)
    batch = random_image(rng, (3, 21, 29, 3))
    assert_layout_is_irrelevant(extract, [batch], tmp_path)
    assert_array_equal(extract(list(batch)), extract(batch))
    assert_array_equal(extract(np.broadcast_to(batch[0], batch.shape)), extract(batch[[0, 0, 0]]))


def test_an_empty_batch_gives_no_channels():
    assert fastcf.fhog(np.empty((0, 32, 40, 3))).shape == (0, 31, 2, 3)
    assert fastcf.dense_hog(np.empty((0, 32, 40, 3))).shape == (0, 9, 32, 40)


@both_extractors
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((5, 30, 40)), r"image\[..., None\]"),
        (np.zeros((3, 30, 40)), r"transpose\(1, 2, 0\)"),
        (np.zeros((5, 3, 30, 40)), r"transpose\(0, 2, 3, 1\)"),
        (np.broadcast_to(np.float32(0), (10**9, 32, 32, 3)), "GiB"),
        (np.ma.masked_all((30, 40)), "mask"),
        ([np.ma.masked_all((30, 40, 1))], "mask"),
    ],
)
def test_errors_say_what_to_change(name, image, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(fastcf, name)(image)


@pytest.mark.parametrize("shape", [(12, 12, 3), (21, 34, 3), (16, 27, 1)])
def test_colour_cells_are_block_means_and_their_bins(rng, shape):
    image = (rng.integers(-20, 300, shape) / 256).astype(np.float32)  # exact sums, some out of range
    rows, columns = shape[0] // 4 - 2, shape[1] // 4 - 2
    inner = np.broadcast_to(image, (*shape[:2], 3))[4 : 4 + 4 * rows, 4 : 4 + 4 * columns]
    red, green, blue = inner.reshape(rows, 4, columns, 4, 3).mean(axis=(1, 3)).transpose(2, 0, 1)
    quarters = inner.reshape(2 * rows, 2, 2 * columns, 2, 3).mean(axis=(1, 3))
    means, bins = cells = colour_cells(image, 16)
    table = rng.random(16**3, np.float32)
    np.testing.assert_allclose(cells.look_up(table), table[bins].reshape(rows, 2, -1, 2).mean(axis=(1, 3)), atol=1e-6)
    np.testing.assert_allclose(means, [(red + green + blue) / 3, red - green, (red + green) / 2 - blue], atol=1e-6)
    np.testing.assert_array_equal(bins, np.floor(16 * quarters).clip(0, 15) @ [256, 16, 1])
