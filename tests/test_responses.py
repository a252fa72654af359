import naive
import naive_images
import numpy as np
import pytest
from scipy.signal.windows import tukey
from support import assert_close, assert_layout_is_irrelevant, spoiled

import fastcf
from fastcf.correlation import describe_peaks


@pytest.mark.parametrize("shape", [(9, 14), (8, 5), (1, 7)])
@pytest.mark.parametrize("center", [(0, 0), (4, 0), (2.25, 0.5), (-1, 20)])
def test_gaussian_response_wraps_around(shape, center):
    expected = np.zeros(shape)
    for y, x in naive.cells(*shape):
        dx = min(abs(x - center[0] + turns * shape[1]) for turns in range(-30, 30))
        dy = min(abs(y - center[1] + turns * shape[0]) for turns in range(-30, 30))
        expected[y, x] = np.exp(-(dx**2 + dy**2) / (2 * 1.5**2))
    assert_close(fastcf.gaussian_response(shape, center, sigma=1.5, dtype=np.float64), expected)


def test_gaussian_response_defaults():
    response = fastcf.gaussian_response((9, 14), (10, 3))
    assert response.dtype == np.float32
    assert response[3, 10] == response.max() == 1
    assert response[3, 12] == pytest.approx(np.exp(-0.5))


@pytest.mark.parametrize("pair", [tuple, list, np.array])
def test_gaussian_response_has_a_sigma_for_x_and_one_for_y(pair):
    y, x = np.indices((9, 15))
    expected = np.exp(-((x - 7) ** 2) / (2 * 3**2) - (y - 4) ** 2 / (2 * 1.5**2))
    responses = fastcf.gaussian_response((9, 15), [(7, 4), (9, 4)], pair([3, 1.5]), np.float64)
    assert_close(responses, [expected, np.roll(expected, 2, axis=1)])


def test_gaussian_responses_of_many_centres(rng):
    centers = rng.uniform(0, 9, (4, 3, 2))
    expected = [[fastcf.gaussian_response((9, 14), center) for center in row] for row in centers]
    assert_close(fastcf.gaussian_response((9, 14), centers), expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("shape", (0, 4)),
        ("shape", (3, 4, 5)),
        ("center", (1, 2, 3)),
        ("center", (1, np.nan)),
        ("sigma", 0),
        ("sigma", np.nan),
        ("sigma", (2, 0)),
        ("sigma", (2,)),
        ("sigma", (1, 2, 3)),
    ],
)
def test_gaussian_response_names_bad_arguments(name, value):
    with pytest.raises(ValueError, match=name):
        fastcf.gaussian_response(**{"shape": (9, 14), "center": (1, 2), name: value})


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (7, 2), (8, 13)])
def test_cosine_window(shape):
    expected = np.outer(*(np.hanning(n + 2)[1:-1] for n in shape))
    assert fastcf.cosine_window(shape).dtype == np.float32
    assert_close(fastcf.cosine_window(shape), expected, 1e-6)
    assert_close(fastcf.cosine_window(shape, dtype=np.float64), expected)


def test_cosine_window_names_a_bad_shape():
    with pytest.raises(ValueError, match="shape"):
        fastcf.cosine_window((4, 0))


@pytest.mark.parametrize("exclude", [0, 2, 5])
@pytest.mark.parametrize("shape", [(17, 22), (1, 15), (12, 11)])
def test_psr_wherever_the_peak_lies(simd, rng, shape, exclude):
    for index in (0, shape[1] - 1, shape[0] // 2 * shape[1] + shape[1] // 2, -1):
        response = rng.normal(size=shape)
        response.flat[index] = 9
        assert fastcf.psr(response, exclude=exclude) == pytest.approx(naive_images.psr(response, exclude), rel=1e-8)


def test_psr_is_the_same_after_a_circular_shift(simd, rng):
    response = fastcf.gaussian_response((40, 53), (0, 0), dtype=np.float64) + rng.normal(0, 0.01, (40, 53))
    shifted = [np.roll(response, shift, (0, 1)) for shift in naive.cells(40, 53)]
    assert_close(fastcf.psr(shifted), np.full(40 * 53, naive_images.psr(response)))


def test_the_models_sidelobe_stops_at_the_borders(simd, rng):
    responses = rng.normal(size=(40, 9, 14))
    expected = [naive_images.psr(response, 3, wrap=False) for response in responses]
    assert_close(describe_peaks(responses, 3)[:, 2], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_psr_of_rounding_noise_is_zero(rng, dtype):
    scene = np.full((1, 150, 200), 255, dtype)
    assert [fastcf.psr(fastcf.correlate(scene, scene[:, :n, :n])) for n in (16, 24, 32, 40)] == [0] * 4
    noise = rng.integers(-2, 3, (13, 16)).astype(dtype) * np.finfo(dtype).eps
    assert fastcf.psr(noise - 1) == 0
    assert fastcf.psr(noise) == pytest.approx(naive_images.psr(noise), rel=1e-6)


def test_psr_of_a_stack(rng):
    responses = rng.normal(size=(2, 3, 13, 16))
    assert_close(fastcf.psr(responses), [[naive_images.psr(each) for each in row] for row in responses])


def test_psr_ignores_gain_and_a_large_offset(rng):
    response = rng.normal(size=(13, 16))
    assert fastcf.psr((3 * response + 1000).astype(np.float32)) == pytest.approx(naive_images.psr(response), rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [0, 0.1, -1e6 / 3])
def test_psr_of_a_constant_is_zero(dtype, value):
    assert fastcf.psr(np.full((13, 16), value, dtype)) == 0


def test_psr_of_a_lone_spike_is_large():
    assert fastcf.psr(spoiled(np.zeros((13, 16)), 1)) > 100


def test_psr_layout_is_irrelevant(rng, tmp_path):
    assert_layout_is_irrelevant(fastcf.psr, [rng.normal(size=(2, 13, 16))], tmp_path)


@pytest.mark.parametrize(
    ("response", "exclude", "name"),
    [
        (np.eye(11), 5, "exclude"),
        (np.eye(13), -1, "exclude"),
        (np.ones(40), 5, "response"),
        (spoiled(np.eye(13)), 5, "response"),
    ],
)
def test_psr_names_bad_arguments(response, exclude, name):
    with pytest.raises(ValueError, match=name):
        fastcf.psr(response, exclude=exclude)


@pytest.mark.parametrize("taper", [0.1, 0.5, 1.0])
def test_a_tapered_window_is_tukeys(taper):
    expected = np.outer(tukey(22, taper)[1:-1], tukey(33, taper)[1:-1])
    np.testing.assert_allclose(fastcf.cosine_window((20, 31), np.float64, taper=taper), expected, atol=1e-12)
