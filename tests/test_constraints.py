"""Correlation filters with a support mask or a spatial penalty."""

import naive
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal
from support import assert_channels_close, assert_close, image_channels, spoiled

import fastcf


@pytest.mark.parametrize("seed", range(24))
def test_equals_dense_ridge_regression(seed):
    rng = np.random.default_rng(seed)
    count, channels = rng.integers(1, 6, 2)
    shape = [(6, 9), (7, 4), (1, 33), (34, 2)][seed % 4]
    x = rng.normal(size=(count, channels, *shape))
    y = rng.normal(size=(count, *[(), (2,)][seed // 12], *shape))
    box = np.zeros(shape, bool)
    box[: shape[0] // 2 + 1, : shape[1] // 2 + 1] = True
    support = np.roll(box, rng.integers(shape), axis=(0, 1)) & (rng.random(shape) < 0.9)
    penalty = rng.uniform(0, 5, shape)
    weights = rng.uniform(0, 2, count)
    keywords = [{"support": support}, {"penalty": penalty}, {"support": support, "penalty": penalty}][seed % 3]
    expected = naive.mccf(x, y, 0.05, weights, **keywords)
    h = fastcf.solve_mccf(x, y, 0.05, weights=weights, **keywords)
    assert_close(h, expected)
    assert_array_equal(h == 0, expected == 0)
    assert_close(fastcf.SpectralStats().update(x, y, weights).solve(0.05, **keywords), expected)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("brightness", [1, 255])
def test_float32_on_real_channels(count, brightness):
    maps = image_channels()
    x = brightness * np.array([maps[n % 5][:, n // 2 : n // 2 + 10, n // 3 : n // 3 + 12] for n in range(count)])
    y = fastcf.gaussian_response((10, 12), (0, 0), 1)
    support = np.pad(np.ones((4, 5), bool), ((3, 3), (3, 4)))
    h = fastcf.solve_mccf(x, y, 0.1 * brightness, support=support)
    expected = naive.mccf(x, y, 0.1 * brightness, support=support)
    assert h.dtype == np.float32
    assert_close(h, expected, 1e-2)


@pytest.mark.parametrize("count", [2, 12])
def test_faint_channels_converge_too(rng, count):
    x = (rng.normal(size=(count, 3, 8, 9)) * np.reshape([1e3, 1e-3, 1], (3, 1, 1))).astype(np.float32)
    y = rng.normal(size=(count, 8, 9)).astype(np.float32)
    support = np.pad(np.ones((4, 5), bool), 2)
    assert_channels_close(fastcf.solve_mccf(x, y, support=support), naive.mccf(x, y, 0.01, support=support), 1e-3)


@pytest.fixture
def problem(rng):
    support = np.pad(np.ones((3, 4), bool), 2)
    return {"x": rng.normal(size=(4, 2, 7, 8)), "y": rng.normal(size=(4, 7, 8)), "support": support}


def test_a_starting_point_is_used_and_too_few_iterations_warn(problem):
    exact = fastcf.solve_mccf(**problem)
    assert_close(fastcf.solve_mccf(**problem, x0=exact + ~problem["support"], rtol=1e-8, maxiter=0), exact)
    with pytest.warns(fastcf.ConvergenceWarning, match="maxiter") as caught:
        fastcf.solve_mccf(**problem, maxiter=1)
    assert caught[0].filename == __file__


def test_blank_samples_or_targets_give_a_blank_filter(problem):
    for name in "xy":
        assert not fastcf.solve_mccf(**problem | {name: 0 * problem[name]}).any()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("support", np.ones((8, 7), bool), r"support.transpose\(1, 0\)"),
        ("support", np.zeros((7, 8), bool), "at least one"),
        ("support", np.full((7, 8), 0.5), "as penalty"),
        ("penalty", np.ones((3, 7, 8)), "one for each of the 2 channels"),
        ("penalty", spoiled(np.ones((7, 8))), "penalty must be finite"),
        ("x0", np.ones((7, 8)), "x0 must have the shape"),
        ("x0", spoiled(np.ones((2, 7, 8))), "x0 must be finite"),
        ("rtol", -1, "rtol"),
        ("weights", [1, 1, 1], "one entry for each"),
        ("weights", [1, 1, -1, 1], "negative"),
        ("weights", [1, 1, np.nan, 1], "weights must be finite"),
        ("x", np.ones((2, 7, 8)), r"x\[None\]"),
        ("x", np.ones((4, 7, 8, 2)), r"x.transpose\(0, 3, 1, 2\)"),
    ],
)
def test_bad_arguments_are_explained(problem, name, value, message):
    with pytest.raises(ValueError, match=message):
        fastcf.solve_mccf(**problem | {name: value})


PATCH = skimage.data.astronaut()[None, 100:116, 200:220].transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("x", "tolerance"),
    [
        (PATCH, 1e-5),  # the condition number is 1e11, which leaves float64 no more digits
        (PATCH.astype(np.float32), 2e-3),
        (PATCH.astype(np.float32) / 255, 1e-3),
        (fastcf.dense_hog(skimage.data.camera(), 4)[None, :, 100:116, 200:220], 1e-3),
    ],
    ids=["uint8", "float32", "float32 from 0 to 1", "dense_hog"],
)
@pytest.mark.parametrize("border", [0, 5])
def test_a_strong_mean_does_not_hide_the_other_frequencies(x, tolerance, border):
    y = fastcf.gaussian_response((16, 20), (0, 0))
    support = np.pad(np.ones((16 - 2 * border, 20 - 2 * border), bool), border)
    expected = naive.mccf(x, y, 0.01, support=support) if border else naive.mccf_by_frequency(x, y, 0.01)
    assert_close(fastcf.solve_mccf(x, y, support=support), expected, tolerance)


@pytest.mark.parametrize("scale", [1e-25, 1e22])
def test_float32_samples_of_extreme_sizes(problem, scale):
    x, y = ((problem[name] * scale).astype(np.float32) for name in "xy")
    for count, support in ((1, None), (4, problem["support"])):
        h = fastcf.solve_mccf(x[:count], y[:count], 0.01 * scale**2, support=support)
        assert_close(h, naive.mccf(x[:count], y[:count], 0.01 * scale**2, support=support), 1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.filterwarnings("error")
def test_a_blank_channel_forgets_its_start(seed):
    rng = np.random.default_rng(seed)
    x, y, penalty = rng.normal(size=(2, 4, 2, 4)), rng.normal(size=(2, 4)), rng.normal(size=(2, 4))
    x[:, 1] = 0
    h = fastcf.solve_mccf(x, y, 2.4, penalty=penalty, x0=rng.normal(size=x.shape[1:]))
    assert not h[1].any()
    assert_close(h, fastcf.solve_mccf(x, y, 2.4, penalty=penalty), 1e-7)


def test_a_hopeless_start_is_dropped(problem):
    assert_close(fastcf.solve_mccf(**problem, x0=np.full((2, 7, 8), 1e200)), fastcf.solve_mccf(**problem))
