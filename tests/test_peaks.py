import naive_images
import numpy as np
import pytest
from support import assert_close

from fastcf.correlation import _peaks
from fastcf.correlation._responses import describe_peaks
from fastcf.geometry import suppress


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (8, 1), (13, 18)])
@pytest.mark.parametrize("levels", [1, 4, 10**6], ids=["flat", "ties", "distinct"])
def test_local_maxima(rng, shape, levels):
    response, out = rng.integers(levels, size=shape).astype(np.float32), np.empty((np.prod(shape), 5))
    expected = naive_images.local_maxima(response, levels // 2)
    for start in (0, shape[0] // 2):
        count = _peaks.local_maxima(response, levels // 2, start, shape[0], out)
        np.testing.assert_allclose(out[:count], expected[expected[:, 3] >= start], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_peak_of_a_parabola_is_exact(dtype):
    y, x = np.mgrid[:9, :14]
    response = -((x - 9.3) ** 2) - 2 * (y - 3.6) ** 2
    assert_close(describe_peaks(response[None].astype(dtype), 1)[0, :2], [9.3, 3.6], 1e-6)


@pytest.mark.parametrize("most", [3, 200])
def test_suppression(rng, most):
    corners, scores = rng.uniform(0, 100, (200, 2)), np.sort(rng.uniform(0, 5, 200))[::-1].copy()
    boxes = np.hstack([corners, corners + rng.uniform(5, 45, (200, 2))])
    arguments, out = (boxes, scores, scores + rng.normal(size=200), 1.0, 0.4, 0.75, 0.5, 1.5), np.empty((most, 5))
    count = suppress(*arguments, np.zeros(200, np.uint8), out)
    assert_close(out[:count], naive_images.suppress(*arguments)[:most])
