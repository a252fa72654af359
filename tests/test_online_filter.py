"""The tracker's learning steps and colour features, against dense and slow oracles."""

import numpy as np
import pytest

from fastcf.features import colour_cells
from fastcf.solvers import OnlineFilter, RowFilter


def windows(x, taps):
    """The matrix whose product with a flat filter is its circular correlation with `x`."""
    places = np.ndindex(x.shape[1:])
    return np.array([np.roll(x, (-i, -j), (1, 2))[:, : taps[0], : taps[1]].ravel() for i, j in places], float)


def problem(seed):
    rng = np.random.default_rng(seed)
    channels = int(rng.integers(1, 5))
    shape = tuple(rng.integers(6, 14, 2).tolist())
    penalty = rng.uniform(0, 3, rng.integers(1, 6, 2))
    samples = rng.standard_normal((3, channels + 1, *shape), np.float32)
    return OnlineFilter(channels, shape, penalty, rho=40.0), penalty, [(each[1:], each[0]) for each in samples]


@pytest.mark.parametrize("seed", range(6))
def test_many_steps_reach_the_dense_minimiser(seed):
    online, penalty, samples = problem(seed)
    for inertia, (x, y) in zip((0.0, 30.0, 200.0), samples, strict=True):
        a = windows(x, penalty.shape)
        diagonal = inertia + np.tile(penalty.ravel() ** 2, len(x))
        expected = np.linalg.solve(a.T @ a + np.diag(diagonal), a.T @ y.ravel() + inertia * online.h.ravel())
        online.learn(online.transform(x), y, inertia, steps=500)
        np.testing.assert_allclose(online.h.ravel(), expected, atol=1e-4)
        np.testing.assert_allclose(online.respond(online.transform(x)).ravel(), a @ expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_two_steps_are_those_of_textbook_admm(seed):
    online, penalty, samples = problem(seed)
    rho, inertia = online.rho, 100.0
    taps = (slice(None), slice(penalty.shape[0]), slice(penalty.shape[1]))
    h = np.zeros(samples[0][0].shape)
    for x, y in samples:
        a = windows(x, y.shape)
        before = h[taps].copy()
        u = np.zeros_like(h)
        for _ in range(2):
            f = np.linalg.solve(a.T @ a + rho * np.eye(h.size), a.T @ y.ravel() + rho * (h - u).ravel()).reshape(
                h.shape
            )
            h[taps] = (rho * (f + u)[taps] + inertia * before) / (rho + inertia + penalty**2)
            u += f - h
        online.learn(online.transform(x), y, inertia, steps=2)
        np.testing.assert_allclose(online.h, h[taps], atol=1e-5)


def test_another_filter_can_be_tried_and_then_taken_on(rng):
    online, penalty, ((x, _), *_) = problem(0)
    h = rng.standard_normal(online.h.shape, np.float32)
    expected = windows(x, penalty.shape) @ h.ravel()
    np.testing.assert_allclose(online.respond(online.transform(x), h).ravel(), expected, atol=1e-4)
    assert not online.respond(online.transform(x)).any()
    online.restart_from(h)
    np.testing.assert_allclose(online.respond(online.transform(x)).ravel(), expected, atol=1e-4)


@pytest.mark.parametrize(("count", "channels"), [(5, 1), (9, 37), (13, 100)])
def test_the_row_filter_is_a_ratio_of_running_means(rng, count, channels):
    steps = np.arange(count) - count // 2
    window = np.sin(np.pi * np.arange(1, count + 1) / (count + 1))[:, None] ** 2
    label = np.fft.fft(np.fft.ifftshift(np.exp(-0.5 * (steps / 1.2) ** 2)))
    row_filter = RowFilter(count, channels, sigma=1.2, reg=0.01)
    numerator = denominator = 0
    for shift, rate in [(0.0, 1.0), (0.7, 0.3), (-1.4, 0.1)]:
        x, z = rng.random((2, count, channels), np.float32)
        x_hat, z_hat = (np.fft.fft(np.fft.ifftshift(window * (a - a.mean(axis=0)), axes=0), axis=0) for a in (x, z))
        shifted = label * np.exp(-2j * np.pi * np.fft.fftfreq(count) * shift)
        numerator = (1 - rate) * numerator + rate * shifted[:, None] * x_hat.conj()
        denominator = (1 - rate) * denominator + rate * (np.abs(x_hat) ** 2).sum(axis=1)
        expected = np.fft.fftshift(np.fft.ifft((numerator * z_hat).sum(axis=1) / (denominator + 0.01)).real)
        row_filter.learn(row_filter.transform(x), shift, rate)
        np.testing.assert_allclose(row_filter.respond(row_filter.transform(z)), expected, atol=1e-5)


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
