"""Ridge regression from sums, against least squares on the stacked rows."""

import numpy as np
import pytest

from fastcf.solvers import RidgeSums


def least_squares(x, y, weights, reg):
    """The weights, with the intercept as their last row."""
    roots = np.sqrt(weights / weights.sum())[:, None]
    rows = np.vstack([np.c_[x, np.ones(len(x))] * roots, np.sqrt(reg) * np.eye(x.shape[1], x.shape[1] + 1)])
    return np.linalg.lstsq(rows, np.vstack([y * roots, np.zeros((x.shape[1], y.shape[1]))]), rcond=None)[0]


def rows(seed, count=90, dtype=np.float64):
    rng = np.random.default_rng(seed)
    x = rng.normal(100, 1, (count, 7)).astype(dtype)  # a large mean would ruin uncentred float32 products
    return x, (x - 100) @ rng.normal(size=(7, 3)) + rng.normal(size=(count, 3)), rng.random(count)


@pytest.mark.parametrize("count", [4, 90])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 1e-3)])
def test_batches_give_the_least_squares_solution(count, dtype, tolerance):
    x, y, weights = rows(count, count, dtype)
    sums = sum(RidgeSums.of(x[part], y[part], weights[part]) for part in np.array_split(np.arange(count), 3))
    expected = least_squares(x, y, weights, 0.3)
    np.testing.assert_allclose(np.vstack(sums.solve(0.3)), expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(np.vstack(sums.solve(0.3, slice(1, 3))), expected[:, 1:], tolerance, tolerance)


def test_subtracting_a_fold_leaves_the_rest():
    x, y, _ = rows(0)
    rest = RidgeSums.of(x, y) - RidgeSums.of(x[:30], y[:30])
    np.testing.assert_allclose(np.vstack(rest.solve(0.1)), least_squares(x[30:], y[30:], np.ones(60), 0.1), 1e-7)


def test_bad_rows_are_refused():
    x, y, weights = rows(0)
    sums = RidgeSums.of(x, y)
    for message, call in {
        "y must have one entry": lambda: RidgeSums.of(x, y[1:]),
        "x must be finite": lambda: RidgeSums.of(x * np.nan, y),
        "not be negative": lambda: RidgeSums.of(x, y, -weights),
        "both sums": lambda: sums + RidgeSums.of(x[:, 1:], y),
        "no rows": lambda: (sums - sums).solve(1),
        "raise reg": lambda: RidgeSums.of(np.ones((5, 2)), y[:5]).solve(0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
