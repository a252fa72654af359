import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import (
    DTYPES,
    SHAPES,
    TOLERANCE,
    assert_close,
    assert_layout_is_irrelevant,
    assert_threads_equal_serial,
    image_channels,
    spoiled,
)

import fastcf

both_solvers = pytest.mark.parametrize("name", ["mccf", "asef"])


def solver(name):
    return getattr(fastcf, f"solve_{name}")


def stats_of(x, y):
    return fastcf.SpectralStats().update(x, y)


@pytest.fixture
def x(rng):
    return rng.normal(size=(7, 3, 5, 6))


@pytest.fixture
def y(rng):
    return rng.normal(size=(7, 5, 6))


@both_solvers
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("targets", [(), (3,), (3, 1), (3, 4)])
def test_equals_dense_ridge_regression(rng, name, shape, targets):
    x, y = rng.normal(size=(3, *shape)), rng.normal(size=(*targets, *shape[1:]))
    assert_close(solver(name)(x, y, reg=0.7), getattr(naive, name)(x, y, 0.7))


@pytest.mark.parametrize("count", [1, 2, 33, 130])
def test_any_number_of_samples(rng, count):
    x, y = rng.normal(size=(count, 2, 3, 4)), rng.normal(size=(count, 3, 4))
    assert_close(fastcf.solve_mccf(x, y, reg=0.1), naive.mccf(x, y, 0.1))


@pytest.mark.parametrize("seed", range(10))
def test_a_planted_filter_is_recovered(seed):
    rng = np.random.default_rng(seed)
    h = rng.normal(size=rng.integers(1, 14, 3))
    x = rng.normal(size=(2 * len(h) + 3, *h.shape))
    y = np.array([naive.correlate(sample, h, "circular") for sample in x])
    assert_close(fastcf.solve_mccf(x, y, reg=0), h)


@both_solvers
@pytest.mark.parametrize(("first", "second", "result"), DTYPES)
def test_precision_is_kept(x, y, name, first, second, result):
    x, y = (4 * x).astype(first), y.astype(second)
    h = solver(name)(x, y, reg=0.5)
    assert h.dtype == result
    assert_close(h, getattr(naive, name)(x, y, 0.5), TOLERANCE[result])


@both_solvers
def test_float32_on_real_channels(name):
    corners = [(top, left) for top in (0, 8, 16) for left in (0, 11, 22, 33)]
    x = np.array([each[:, v : v + 16, u : u + 12] for each in image_channels() for v, u in corners])
    y = fastcf.gaussian_response((16, 12), (6, 8))
    expected = solver(name)(x.astype(float), y.astype(float), reg=0.1)
    assert_close(solver(name)(x, y, reg=0.1), expected, 1e-3)


@both_solvers
def test_constant_samples_need_reg(y, name):
    x = np.ones((7, 3, 5, 6))
    assert_close(solver(name)(x, y, reg=0.1), getattr(naive, name)(x, y, 0.1))
    with pytest.raises(np.linalg.LinAlgError, match="reg"):
        solver(name)(0 * x, y, reg=0)


@both_solvers
def test_layout_is_irrelevant(x, y, tmp_path, name):
    assert_layout_is_irrelevant(solver(name), [x, y], tmp_path)


@both_solvers
def test_threads_equal_serial(rng, name):
    y = rng.normal(size=(24, 30))
    assert_threads_equal_serial(lambda x: solver(name)(x, y), rng.normal(size=(4, 9, 5, 24, 30)))


@both_solvers
@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("x", np.ones((4, 5)), ValueError),
        ("x", np.ones((0, 3, 4, 5)), ValueError),
        ("x", np.ones((2, 3, 4, 5), complex), TypeError),
        ("x", spoiled(np.ones((2, 3, 4, 5))), ValueError),
        ("y", np.ones((5, 4)), ValueError),
        ("y", np.ones((3, 4, 5)), ValueError),
        ("y", spoiled(np.ones((4, 5)), np.inf), ValueError),
        ("reg", -1, ValueError),
        ("reg", np.nan, ValueError),
    ],
)
def test_bad_arguments_are_named(name, argument, value, error):
    with pytest.raises(error, match=rf"\b{argument}\b") as caught:
        solver(name)(**{"x": np.ones((2, 3, 4, 5)), "y": np.ones((4, 5)), argument: value})
    assert not isinstance(caught.value, np.linalg.LinAlgError)


@pytest.mark.parametrize("targets", [(), (2,)])
def test_streaming_one_sample_at_a_time(rng, x, targets):
    y = rng.normal(size=(7, *targets, 5, 6))
    stats = fastcf.SpectralStats()
    for count in range(1, 8):
        assert stats.update(x[count - 1], y[count - 1]) is stats
        assert stats.count == count
        assert_close(stats.solve(0.1 * count), naive.mccf(x[:count], y[:count], 0.1 * count))


def test_callers_may_reuse_their_arrays(x, y):
    expected, stats = naive.mccf(x, y, 0.1), stats_of(x, y)
    x[:], y[:] = 0, 0
    assert_close(stats.solve(0.1), expected)


def test_merged_parts_equal_the_whole_and_stay_apart(x, y):
    first, second = stats_of(x[:2], y[:2]), stats_of(x[2:], y[2:])
    for merged in (first + second, sum([second, first]), first + fastcf.SpectralStats() + second):
        assert merged.count == 7
        assert_close(merged.solve(0.1), naive.mccf(x, y, 0.1))
    (fastcf.SpectralStats() + first).update(x, y)
    assert first.count == 2
    assert_close(first.solve(0.1), naive.mccf(x[:2], y[:2], 0.1))


def test_decay_weighs_earlier_samples_down(x, y):
    stats = stats_of(x[:4], y[:4])
    stats.decay(0.25)
    stats.update(x[4:], y[4:])
    assert stats.count == 4
    assert_close(stats.solve(0.1), naive.mccf(x, y, 0.1, weights=[0.25] * 4 + [1] * 3))


@pytest.mark.parametrize("factor", [-0.5, np.nan])
def test_bad_decay_is_refused(x, y, factor):
    with pytest.raises(ValueError, match="factor"):
        stats_of(x, y).decay(factor)


def test_a_refused_update_changes_nothing(x, y):
    stats = stats_of(x, y)
    before = stats.solve(0.1)
    for bad in [(spoiled(x), y), (x, spoiled(y, np.inf)), (x[:, :2], y), (x[..., :5], y[..., :5]), (x, x)]:
        with pytest.raises(ValueError, match=r"\b[xy]\b"):
            stats.update(*bad)
    assert stats.count == 7
    assert_array_equal(stats.solve(0.1), before)


def test_mismatched_statistics_do_not_merge(rng):
    # Widths 6 and 7 have the same number of real-transform frequencies.
    even, odd = (stats_of(rng.normal(size=(2, 5, n)), np.ones((5, n))) for n in (6, 7))
    with pytest.raises(ValueError):
        even + odd


def test_empty_statistics_cannot_be_solved():
    assert fastcf.SpectralStats().count == 0
    with pytest.raises(ValueError) as caught:
        fastcf.SpectralStats().solve(0.1)
    assert not isinstance(caught.value, np.linalg.LinAlgError)


def test_unpickled_statistics_carry_on(x, y):
    stats = pickle.loads(pickle.dumps(stats_of(x[:3], y[:3])))
    assert_close(stats.update(x[3:], y[3:]).solve(0.1), naive.mccf(x, y, 0.1))


def test_state_does_not_grow_with_samples(x, y):
    stats = stats_of(x, y)
    size = len(pickle.dumps(stats))
    for _ in range(100):
        stats.update(x, y)
    assert len(pickle.dumps(stats)) < 1.1 * size


def test_one_set_of_statistics_serves_four_threads(x, y):
    assert_threads_equal_serial(stats_of(x, y).solve, [0.01, 0.1, 1, 10])


def test_selected_targets_equal_training_on_them_alone(rng):
    x, y = rng.normal(size=(4, 2, 5, 7)), rng.normal(size=(4, 3, 5, 7))
    stats = fastcf.SpectralStats().update(x[:3], y[:3])
    chosen = stats.select([2, 0]).update(x[3], y[3, [2, 0]])
    assert_close(chosen.solve(0.1), naive.mccf(x, y[:, [2, 0]], 0.1))
    assert_close(stats.solve(0.1), naive.mccf(x[:3], y[:3], 0.1))
    for targets in ([], [3], [-1], 0):
        with pytest.raises(ValueError, match="targets"):
            stats.select(targets)


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("shared", [False, True])
def test_weights(rng, x, y, count, shared):
    weights = rng.uniform(0, 3, count) * (np.arange(count) != 1)
    x, y = x[:count], y[0] if shared else y[:count]
    expected = naive.mccf(x, y, 0.1, weights)
    assert_close(fastcf.solve_mccf(x, y, 0.1, weights=weights), expected)
    stats = fastcf.SpectralStats()
    for index, weight in enumerate(weights):
        stats.update(x[index], y if shared else y[index], weight)
    assert stats.count == pytest.approx(weights.sum())
    assert_close(stats.solve(0.1), expected)


def test_subtracting_a_fold_equals_leaving_it_out(x, y):
    whole, fold = stats_of(x, y), stats_of(x[:2], y[:2])
    rest = whole - fold
    assert (rest.count, whole.count, fold.count, (whole - whole).count) == (5, 7, 2, 0)
    assert_close(rest.solve(0.1), naive.mccf(x[2:], y[2:], 0.1))
    assert_close((whole - fastcf.SpectralStats()).solve(0.1), naive.mccf(x, y, 0.1))
    with pytest.raises(ValueError, match="cannot take 7 samples out of 2"):
        fold - whole
    with pytest.raises(ValueError, match="never added"):
        fold - stats_of(x[2:4], y[2:4])


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_an_online_filter_responds_as_its_solution_does(rng, channels, targets):
    x = rng.normal(size=(8, channels, 5, 6))
    y = rng.normal(size=(4, *targets, 5, 6)).repeat(2, axis=0)  # the targets change every other frame
    stats = fastcf.SpectralStats()
    for count in range(1, 9):
        stats.decay(0.8).update(x[count - 1], y[count - 1])
        h = naive.mccf(x[:count], y[:count], 0.1, 0.8 ** np.arange(count)[::-1])
        expected = np.array([naive.correlate(each, h, "circular") for each in x[:2]])
        assert_close(stats.correlate(x[0], 0.1), expected[0])
        assert_close(stats.correlate(x[:2], 0.1), expected)
    for bad in (spoiled(x[0]), x[0, :, :4]):
        with pytest.raises(ValueError, match="x must"):
            stats.correlate(bad)


@pytest.mark.parametrize("shape", [(1, 41), (40, 1), (3, 32), (33, 2)])
def test_long_thin_planes(rng, shape):
    x, y = rng.normal(size=(4, 2, *shape)), rng.normal(size=(4, *shape))
    expected = naive.mccf(x, y, 0.1)
    assert_close(fastcf.solve_mccf(x, y, 0.1), expected)
    assert_close(pickle.loads(pickle.dumps(stats_of(x, y))).solve(0.1), expected)


def test_masked_values_are_refused_and_an_empty_mask_is_not(x, y):
    for masked in (np.ma.masked_greater(x, 2), list(np.ma.masked_greater(x, 2))):
        with pytest.raises(TypeError, match="mask"):
            fastcf.solve_mccf(masked, y)
    assert_close(fastcf.solve_mccf(np.ma.masked_greater(x, 99), y), naive.mccf(x, y, 0.01))


def test_statistics_print_in_one_line(x, y):
    assert repr(fastcf.SpectralStats()) == "SpectralStats(empty)"
    assert repr(stats_of(x, y)) == "SpectralStats(7 samples of shape (3, 5, 6) with one target, float64)"
