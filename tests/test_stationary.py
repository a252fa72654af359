import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import (
    SHAPES,
    assert_close,
    assert_layout_is_irrelevant,
    assert_threads_equal_serial,
    image_channels,
    spoiled,
)

import fastcf

WINDOW = (3, 4)


def stats_of(maps, max_shape=WINDOW):
    stats = fastcf.StationaryStats(max_shape)
    for each in maps:
        assert stats.update(each) is stats
    return stats


def assert_describes(stats, maps, max_shape=WINDOW, tolerance=1e-8):
    assert stats.count == sum(each[0].size for each in maps)
    assert_close(stats.mean, naive.stationary_mean(maps), tolerance)
    assert_close(stats.covariance(), naive.stationary_covariance(maps, max_shape), tolerance)
    by_pairs = naive.stationary_covariance(maps, max_shape, "pairs")
    assert_close(stats.covariance(normalize="pairs"), by_pairs, tolerance)


@pytest.fixture
def maps(rng):
    """Their means differ, so centring each alone would be wrong."""
    return [rng.normal(i, size=(3, *shape)) for i, shape in enumerate([(9, 14), (2, 3), (13, 5), (1, 17)])]


@pytest.mark.parametrize("shape", SHAPES)
def test_equals_loops_over_lags(rng, shape):
    maps = [rng.normal(1, size=(shape[0], *size)) for size in [(12, 9), (5, 13), (1, 1)]]
    assert_describes(stats_of(maps, shape[1:]), maps, shape[1:])


@pytest.mark.parametrize("seed", range(10))
def test_random_maps_give_a_semidefinite_matrix(seed):
    rng = np.random.default_rng(seed)
    channels, *window = rng.integers(1, 7, 3).tolist()
    maps = [rng.random((channels, *rng.integers(1, 40, 2))).cumsum(axis=2) for _ in range(5)]
    stats = stats_of(maps, tuple(window))
    assert_describes(stats, maps, window)
    assert np.linalg.eigvalsh(naive.toeplitz_matrix(stats.covariance(), window)).min() > -1e-9


def test_the_direction_of_lags(rng):
    first = rng.normal(size=(30, 40))
    g = stats_of([np.array([first, np.roll(first, (1, -2), axis=(0, 1))])]).covariance()
    assert np.unravel_index(g[0, 1].argmax(), (5, 7)) == (2 + 1, 3 - 2)


@pytest.mark.parametrize("normalize", ["cells", "pairs"])
def test_lags_without_pairs_are_zero(rng, normalize):
    g = stats_of([rng.normal(5, size=(2, 2, 3))], (4, 6)).covariance(normalize=normalize)
    assert g.shape == (2, 2, 7, 11)
    assert np.count_nonzero(np.abs(g) > 1e-10) == np.count_nonzero(g[:, :, 2:5, 3:8]) == 2 * 2 * 3 * 5


@pytest.mark.parametrize("size", [(300, 400), (2, 1031), (1031, 1)])
def test_large_maps_lose_no_pairs(rng, size):
    maps = [rng.normal(2, size=(2, *size))]
    assert_describes(stats_of(maps), maps)


def test_many_maps_of_many_sizes(rng):
    maps = [rng.normal(size=(2, *rng.integers(1, 50, 2))) for _ in range(150)]
    assert_describes(stats_of(maps, (2, 3)), maps, (2, 3))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-8)])
def test_a_large_mean_costs_no_precision(rng, dtype, tolerance):
    maps = [rng.normal(1000, size=(2, 20, width)).astype(dtype) for width in (31, 18, 25)]
    assert_describes(stats_of(maps[:1]) + stats_of(maps[1:]), maps, tolerance=tolerance)


def test_float32_on_real_channels():
    maps = image_channels()
    expected = stats_of([each.astype(float) for each in maps]).covariance()
    assert_close(stats_of(maps).covariance(), expected, 1e-4)


@pytest.mark.parametrize(
    ("dtypes", "result"), [("ff", np.float32), ("fd", np.float64), ("df", np.float64), ("lf", np.float64)]
)
def test_precision_is_kept(maps, dtypes, result):
    maps = [(4 * each).astype(dtype) for each, dtype in zip(maps[::2], dtypes, strict=True)]
    for stats in (stats_of(maps), stats_of(maps[:1]) + stats_of(maps[1:])):
        assert stats.covariance().dtype == result
        assert_describes(stats, maps, tolerance=1e-4)


def test_constant_maps_have_no_covariance():
    assert np.abs(stats_of([np.full((2, 9, 7), 0.3)] * 2).covariance()).max() < 1e-12


def test_reading_between_updates(maps):
    stats = fastcf.StationaryStats(WINDOW)
    for count, each in enumerate(maps, 1):
        assert_describes(stats.update(each), maps[:count])


def test_callers_may_reuse_their_arrays(maps):
    scratch = [each.copy() for each in maps]
    stats = stats_of(scratch)
    for each in scratch:
        each[:] = 0
    stats.covariance()[:] = 0
    assert_describes(stats, maps)


def test_merged_parts_equal_the_whole_and_stay_apart(maps):
    first, second, empty = stats_of(maps[:1]), stats_of(maps[1:]), stats_of([])
    for merged in (
        first + second,
        second + empty + first,
        (empty + first).update(maps[1]) + stats_of(maps[2:]),
    ):
        assert_describes(merged, maps)
    assert_describes(first, maps[:1])
    assert_describes(second, maps[1:])
    assert empty.count == 0


def test_mismatched_statistics_do_not_merge(maps):
    for other in (stats_of(maps, WINDOW[::-1]), stats_of([maps[0][:2]])):
        with pytest.raises(ValueError):
            stats_of(maps) + other


def test_unpickled_statistics_carry_on(maps):
    stats = pickle.loads(pickle.dumps(stats_of(maps[:3])))
    assert_describes(stats.update(maps[3]), maps)


def test_state_does_not_grow_with_maps(maps):
    few, many = stats_of(maps), stats_of(maps * 50)
    assert_close(many.covariance(), few.covariance())
    assert len(pickle.dumps(many)) < 1.1 * len(pickle.dumps(few))


def test_layout_is_irrelevant(maps, tmp_path):
    assert_layout_is_irrelevant(lambda *each: stats_of(each).covariance(), maps, tmp_path)


def test_threads_equal_serial(rng):
    assert_threads_equal_serial(lambda maps: stats_of(maps).covariance(), rng.normal(size=(4, 3, 5, 30, 41)))


@pytest.mark.parametrize(
    ("channels", "error"),
    [
        (spoiled(np.ones((3, 6, 7))), ValueError),
        (spoiled(np.ones((3, 300, 400), np.float32), -np.inf), ValueError),
        (np.ones((2, 6, 7)), ValueError),
        (np.ones((3, 2, 6, 7)), ValueError),
        (np.array([np.ones((3, 6, 7)), spoiled(np.ones((3, 6, 7)))]), ValueError),
        (np.ones((6, 7)), ValueError),
        (np.ones((3, 6, 7), complex), TypeError),
    ],
)
def test_a_refused_update_changes_nothing(maps, channels, error):
    stats, untouched = stats_of(maps), stats_of(maps)
    with pytest.raises(error, match="channels"):
        stats.update(channels)
    assert stats.count == untouched.count
    assert_array_equal(stats.covariance(), untouched.covariance())


@pytest.mark.parametrize("max_shape", [(0, 3), (3, -1), (2.5, 3), (2, 3, 4)])
def test_bad_max_shape_is_refused(max_shape):
    with pytest.raises((TypeError, ValueError), match="max_shape"):
        fastcf.StationaryStats(max_shape)


def test_covariance_needs_maps_and_a_known_normalization(maps):
    with pytest.raises(ValueError):
        stats_of([]).covariance()
    with pytest.raises(ValueError, match="normalize"):
        stats_of(maps).covariance(normalize="lags")


def test_subtracting_maps_equals_leaving_them_out(maps):
    whole = stats_of(maps)
    assert_describes(whole - stats_of(maps[2:]), maps[:2])
    assert_describes(whole, maps)
    assert (whole - whole).count == 0
    with pytest.raises(ValueError, match="cannot take"):
        stats_of(maps[:1]) - whole
    with pytest.raises(ValueError, match="never added"):
        whole - stats_of([50 * maps[1]])


def test_a_long_stream_is_summed_in_parts(rng, monkeypatch):
    monkeypatch.setattr("fastcf.solvers.stationary.stationary_stats._MOST_WAITING_BYTES", 100_000)
    maps = [rng.normal(1, size=(2, *rng.integers(1, 200, 2))) for _ in range(25)]
    assert_describes(stats_of(maps), maps)


def test_channels_of_unlike_scales(rng):
    scales = np.array([1e4, 1e-4, 1])
    maps = [(rng.normal(3, size=(3, 20, 31)) * scales[:, None, None]).astype(np.float32)]
    units = np.outer(scales, scales)[:, :, None, None]
    assert_close(stats_of(maps).covariance() / units, naive.stationary_covariance(maps, WINDOW) / units, 1e-5)


def test_statistics_print_in_one_line(maps):
    assert repr(stats_of([])) == "StationaryStats(empty, max_shape=(3, 4))"
    assert repr(stats_of(maps)) == "StationaryStats(214 cells of 3 channels, float64, max_shape=(3, 4))"


def test_long_lags_of_a_signal_take_no_more_memory_than_they_need(rng):
    maps = [rng.normal(size=(48, 1, 30))]
    g = stats_of(maps, (1, 4000)).covariance()
    assert_close(g[..., 3970:4029], naive.stationary_covariance(maps, (1, 30)))


def test_a_batch_counts_as_its_maps(rng, maps):
    batch = rng.normal(np.arange(3)[:, None, None, None], size=(3, 3, 5, 8))
    assert_describes(stats_of([batch, *maps, batch[:1, :, ::2]]), [*batch, *maps, batch[0, :, ::2]])


def test_a_batch_of_fhog(rng):
    batch = fastcf.fhog(rng.random((4, 40, 56, 3)))
    assert_describes(stats_of([batch]), list(batch), tolerance=1e-4)


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_long_batch_refused_at_its_end_changes_nothing(rng, maps, earlier):
    batch = rng.normal(size=(1100, 3, 2, 2))  # enough that some are summed on the way
    batch[-1, 0, 0, 0] = np.nan
    stats = stats_of(maps[:earlier])
    with pytest.raises(ValueError, match="finite"):
        stats.update(batch)
    assert_describes(stats.update(maps[3]), [*maps[:earlier], maps[3]])
