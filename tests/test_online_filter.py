"""The online filters, against dense oracles."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from support import TOLERANCE, assert_close, assert_layout_is_irrelevant, image_channels, spoiled

from fastcf import ConstrainedFilter, RunningFilter, Spectra, cosine_window, gaussian_response, solve_mccf

SHAPES = [(1, 6, 4), (2, 5, 7), (3, 4, 9), (4, 1, 9), (5, 11, 1), (17, 3, 4)]


def shifts(x):
    """The matrix whose product with a flat filter is its circular correlation with `x`."""
    return np.array([np.roll(x, (-i, -j), (1, 2)).ravel() for i, j in naive.cells(*x.shape[1:])], float)


def running_filter(samples, rates, reg):
    cross = power = 0
    for (x, y), rate in zip(samples, rates, strict=True):
        weighted = np.fft.fft2(x) / np.reshape(reg, (-1, 1, 1))
        cross = (1 - rate) * cross + rate * weighted * np.fft.fft2(y).conj()
        power = (1 - rate) * power + rate * (weighted * np.fft.fft2(x).conj()).real.sum(axis=0)
    return np.fft.ifft2(cross / (power + 1)).real


def random_region(rng, shape):
    """A support with holes that may wrap round, a penalty by channel, and a reg by channel."""
    support = np.zeros(shape[1:], bool)
    support[: shape[1] // 2 + 1, : shape[2] // 2 + 1] = True
    support &= rng.random(shape[1:]) < 0.8
    support[0, 0] = True
    return np.roll(support, rng.integers(9, size=2), (0, 1)), rng.uniform(0, 3, shape), rng.uniform(0.01, 1, shape[0])


def samples_of(rng, count, shape, dtype=np.float64):
    return [(rng.normal(size=shape).astype(dtype), rng.normal(size=shape[-2:]).astype(dtype)) for _ in range(count)]


@pytest.fixture(params=["running", "constrained"])
def make(request):
    support = np.roll(np.pad(np.ones((3, 4), bool), ((0, 3), (0, 5))), (-1, 2), (0, 1))
    return lambda: RunningFilter(0.1, 0.3) if request.param == "running" else ConstrainedFilter(support, inertia=5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("by_channel", [False, True])
def test_the_running_filter_is_a_ratio_of_means(rng, shape, dtype, by_channel):
    samples = samples_of(rng, 4, shape, dtype)
    reg = rng.uniform(0.1, 9, shape[0]) if by_channel else 0.5
    online = RunningFilter(reg, rate=0.2).update(*samples[0])
    assert_close(online.filter(), naive.mccf(samples[0][0][None], samples[0][1][None], reg), TOLERANCE[dtype])
    online.update(*samples[1]).update(*samples[2], rate=0.7)
    expected = running_filter(samples[:3], [1, 0.2, 0.7], reg)
    assert online.filter().dtype == dtype
    assert_close(online.filter(), expected, TOLERANCE[dtype])
    assert_close(
        online.correlate(samples[3][0]), naive.correlate(samples[3][0], expected, "circular"), TOLERANCE[dtype]
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("steps", [1, 2, 10])
def test_the_first_steps_are_those_of_textbook_admm(rng, shape, steps):
    support, penalty, reg = random_region(rng, shape)
    rho, inertia = 40.0, 30.0
    online = ConstrainedFilter(support, reg, penalty, inertia, rho=rho)
    h = np.zeros(shape)
    for x, y in samples_of(rng, 3, shape):
        a, before, u = shifts(x), h, np.zeros(shape)
        for _ in range(steps):
            f = naive.solve(a.T @ a, (a.T @ y.ravel()).reshape(shape) + rho * (h - u), rho)
            h = support * (rho * (f + u) + inertia * before) / (rho + inertia + penalty**2 + reg[:, None, None])
            u = u + f - h
        assert_close(online.update(x, y, steps).filter(), h)
        assert_close(online.correlate(x), naive.correlate(x, h, "circular"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_steps_reach_the_dense_minimiser(rng, shape, dtype):
    support, penalty, reg = random_region(rng, shape)
    online = ConstrainedFilter(support, reg, penalty)
    inside = np.broadcast_to(support, shape)
    h = np.zeros(shape)
    for inertia, (x, y) in zip((0, 30, 0.1), samples_of(rng, 3, shape, dtype), strict=True):
        a = shifts(x)[:, inside.ravel()]
        diagonal = (inertia + penalty**2 + reg[:, None, None])[inside]
        h[inside] = np.linalg.solve(a.T @ a + np.diag(diagonal), a.T @ y.ravel() + inertia * h[inside])
        assert_close(online.update(x, y, 500, inertia=inertia).filter(), h, 1e-8 if dtype is np.float64 else 1e-3)


@pytest.mark.parametrize("gain", [1e-5, 1, 1e5])
@pytest.mark.parametrize("reg", [0.01, 1, 1000])
def test_two_default_steps_make_most_of_the_gain_at_any_scale(gain, reg):
    x = image_channels()[0][:, 8:32, 15:39]
    x = gain * (x - x.mean(axis=(1, 2), keepdims=True)) * cosine_window((24, 24), float)
    y, support, reg = gaussian_response((24, 24), (0, 0), 1), np.pad(np.ones((8, 8), bool), 8), reg * gain**2

    def gained(h):
        return np.sum(y**2) - np.sum((naive.correlate(x, h, "circular") - y) ** 2) - reg * np.sum(h**2)

    best = gained(solve_mccf(x[None], y, reg, support=support))
    assert gained(ConstrainedFilter(support, reg).update(x, y).filter()) > 0.7 * best


def test_taps_are_the_box_round_the_support_and_can_be_taken_on(rng):
    support = np.zeros((6, 9), bool)
    support[2:5, 3:5] = True
    (x, y), (z, _) = samples_of(rng, 2, (2, 6, 9))
    online = ConstrainedFilter(support).update(x, y)
    np.testing.assert_array_equal(online.taps, online.filter()[:, 2:5, 3:5])
    h = z * support
    assert_close(online.restart_from(h[:, 2:5, 3:5]).correlate(x), naive.correlate(x, h, "circular"))
    for taps, message in [(z, "taps must have the shape"), (spoiled(h[:, 2:5, 3:5]), "taps must be finite")]:
        with pytest.raises(ValueError, match=message):
            online.restart_from(taps)


@pytest.mark.parametrize("shares_target", [False, True])
@pytest.mark.parametrize("wrap", [np.asarray, Spectra])
def test_a_batch_is_independent_filters(make, rng, set_threads, shares_target, wrap):
    set_threads(2)
    x, y = rng.normal(size=(3, 70, 2, 6, 9)) * 10 ** rng.uniform(-3, 3, (70, 1, 1, 1)), rng.normal(size=(3, 70, 6, 9))
    y = y[:, 0] if shares_target else y
    batch = make().update(wrap(x[0]), wrap(y[0])).update(wrap(x[1]), wrap(y[1]))
    for i in (0, 33, 69):
        targets = y if shares_target else y[:, i]
        alone = make().update(x[0, i], targets[0]).update(x[1, i], targets[1])
        assert_close(batch.filter()[i], alone.filter())
        assert_close(batch.correlate(wrap(x[2]))[i], alone.correlate(x[2, i]))
        assert_close(alone.correlate(wrap(x[:, i])), [alone.correlate(each) for each in x[:, i]])


def test_a_batch_converges_as_its_parts_do(rng):
    support, penalty, reg = random_region(rng, (2, 6, 9))
    x, y = rng.normal(size=(3, 2, 6, 9)), rng.normal(size=(6, 9))
    expected = [naive.mccf(each[None], y[None], reg, support=support, penalty=penalty) for each in x]
    assert_close(ConstrainedFilter(support, reg, penalty).update(x, y, 300).filter(), expected)


def test_copies_and_pickles_go_their_own_way(make, rng):
    first, second = samples_of(rng, 2, (2, 6, 9))
    online = pickle.loads(pickle.dumps(make())).update(*first)
    copies = [copy.copy(online), pickle.loads(pickle.dumps(online))]
    online.update(*second)
    for each in copies:
        np.testing.assert_array_equal(each.filter(), make().update(*first).filter())
        np.testing.assert_array_equal(each.update(*second).filter(), online.filter())


def test_updates_from_several_threads_all_count(rng):
    ((x, y),) = samples_of(rng, 1, (8, 32, 32))
    shared, alone = (RunningFilter(rate=0.001).update(x, 0 * y) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.update(x, y), range(300)))
    for _ in range(300):
        alone.update(x, y)
    assert_close(shared.filter(), alone.filter())


def test_float64_anywhere_gives_float64(make, rng):
    ((x, y),) = samples_of(rng, 1, (2, 6, 9), np.float32)
    online = make().update(x, y)
    assert (online.correlate(x).dtype, online.correlate(x.astype(float)).dtype) == (np.float32, np.float64)
    expected = make().update(x.astype(float), y).update(x, y).filter()
    assert online.update(Spectra(x), y.astype(float)).filter().dtype == expected.dtype == np.float64
    assert_close(online.filter(), expected, 1e-5)


def test_layouts(make, rng, tmp_path):
    sample = samples_of(rng, 1, (2, 6, 9))[0]
    assert_layout_is_irrelevant(lambda x, y: make().update(x, y).correlate(x), sample, tmp_path)


def test_a_blank_sample_gives_a_blank_filter(make):
    assert not make().update(np.zeros((2, 6, 9)), np.ones((6, 9))).filter().any()


def test_a_refused_call_changes_nothing(make, rng):
    ((x, y),) = samples_of(rng, 1, (2, 6, 9), np.float32)
    with pytest.raises(ValueError, match="call update first"):
        make().correlate(x)
    online = make().update(x, y)
    before = online.filter()
    for arguments, message in [
        ((spoiled(x), y), "x must be finite"),
        ((x, spoiled(y, np.inf)), "y must be finite"),
        ((1e25 * x, y), "overflows float32"),
        ((x[:1], y), "x must end in the filter's shape"),
        ((x[None], y), "x must end in the filter's shape"),
        ((x, y.T), "y must be one plane"),
        ((x[0], y), r"pass x\[None\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            online.update(*arguments)
    with pytest.raises(ValueError, match="x must be finite"):
        online.correlate(spoiled(x))
    np.testing.assert_array_equal(online.filter(), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: RunningFilter(rate=2), "rate must be"),
        (lambda x, y: RunningFilter([0, 1]), "all channels or for none"),
        (lambda x, y: RunningFilter([1, 1, 1]).update(x, y), "for each of the 2 channels"),
        (lambda x, y: ConstrainedFilter(0 * y), "at least one true value"),
        (lambda x, y: ConstrainedFilter(y.T > 0).update(x, y), "x must end in"),
        (lambda x, y: ConstrainedFilter(y > 0, penalty=[y] * 3).update(x, y), "for each of the 2 channels"),
        (lambda x, y: ConstrainedFilter(y > 0, inertia=-1), "inertia must be"),
        (lambda x, y: ConstrainedFilter(y > 0).update(x, y, 0), "steps must be"),
    ],
)
def test_bad_settings(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((2, 6, 9)), np.ones((6, 9)))
