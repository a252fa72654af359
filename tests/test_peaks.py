import naive_images
import numpy as np
import pytest
from support import assert_close, assert_layout_is_irrelevant, spoiled

import fastcf
from fastcf import find_peaks, gaussian_response
from fastcf.correlation import describe_peaks, local_maxima


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (8, 1), (13, 18)])
@pytest.mark.parametrize("levels", [1, 4, 10**6], ids=["flat", "ties", "distinct"])
def test_local_maxima(simd, rng, shape, levels):
    response = rng.integers(levels, size=shape).astype(np.float32)
    out = np.empty((np.prod(shape), 5))
    expected = naive_images.local_maxima(response, levels // 2)
    for start in (0, shape[0] // 2):
        count = local_maxima(response, levels // 2, start, shape[0], out)
        np.testing.assert_allclose(out[:count], expected[expected[:, 3] >= start], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_peak_of_a_parabola_is_exact(dtype):
    y, x = np.mgrid[:9, :14]
    response = -((x - 9.3) ** 2) - 2 * (y - 3.6) ** 2
    assert_close(describe_peaks(response[None].astype(dtype), 1)[0, :2], [9.3, 3.6], 1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (8, 1), (2, 2), (3, 3), (7, 2), (5, 17), (4, 18), (9, 37)])
@pytest.mark.parametrize("levels", [1, 3, 10**6], ids=["flat", "ties", "distinct"])
@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_find_peaks_equals_the_oracle(simd, rng, shape, levels, circular, dtype):
    response = rng.integers(levels, size=shape).astype(dtype) - 1
    for threshold, max_peaks in [(None, None), (levels // 2, None), (None, 3), (-1, 0), (0, 10**6)]:
        expected = naive_images.find_peaks(response, -np.inf if threshold is None else threshold, circular)[:max_peaks]
        peaks = find_peaks(response, threshold, max_peaks, circular)
        assert (peaks.points.shape, peaks.values.dtype) == ((len(expected), 2), dtype)
        np.testing.assert_allclose(peaks.points, expected[:, :2], rtol=0, atol=1e-8)
        np.testing.assert_array_equal(peaks.values, expected[:, 2])


@pytest.mark.parametrize(("offset", "scale"), [(1, 1e-12), (0, 1e200), (0, 1e-200)])
def test_find_peaks_tells_apart_doubles_that_are_equal_as_floats(simd, rng, offset, scale):
    response = offset + scale * rng.normal(size=(6, 41))
    np.testing.assert_array_equal(find_peaks(response, offset).values, naive_images.find_peaks(response, offset)[:, 2])


def test_a_peak_across_the_corner_is_one_circular_peak():
    response = gaussian_response((20, 31), (-0.3, 0.2))
    assert len(find_peaks(response, 0.5).values) == 4
    np.testing.assert_allclose(find_peaks(response, 0.5, circular=True).points, [[-0.3, 0.2]], atol=0.02)


def test_find_peaks_layout_is_irrelevant(rng, tmp_path):
    assert_layout_is_irrelevant(lambda response: find_peaks(response).points, [rng.normal(size=(13, 18))], tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"response": np.ones(9)}, r"response\[None\]"),
        ({"response": np.ones((0, 5))}, "response"),
        ({"response": np.ones((4, 5), complex)}, "response"),
        ({"response": spoiled(np.ones((4, 37), np.float32))}, "response must be finite"),
        ({"response": spoiled(np.ones((4, 5)), np.inf)}, "response must be finite"),
        ({"threshold": np.nan}, "threshold"),
        ({"max_peaks": -1}, "max_peaks"),
        ({"max_peaks": 1.5}, "max_peaks"),
        ({"circular": "yes"}, "circular"),
    ],
)
def test_find_peaks_refuses(simd, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        find_peaks(**{"response": np.eye(4), **change})


def test_peaks_print_in_one_line():
    assert repr(fastcf.find_peaks([[0, 0, 0], [0, 2, 0], [0, 0, 0]], 1)) == "Peaks(1, the best 2 at (1.0, 1.0))"
    assert repr(fastcf.find_peaks([[0, 1]], 5)) == "Peaks(none)"


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_psr_does_not_depend_on_scale(rng, scale):
    response = rng.normal(size=(20, 30))
    assert fastcf.psr(response * scale) == pytest.approx(naive_images.psr(response))
