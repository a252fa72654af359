"""Feature functions that share a name are told apart by their output."""

import copy

import numpy as np
import pytest
from scenes import assert_same, edges, flags

from fastcf import Detector, StationaryStats, background_stats, load, save
from fastcf._runtime import same_features
from fastcf.features import as_extractor

IMAGES, BOXES = flags(4)


def edges_then(change):
    return lambda image: change(edges(image))


ORIGINAL = edges_then(lambda x: x)
ROUNDED = edges_then(lambda x: x * (1 + 1e-5 * np.cos(1e4 * x)))
OTHERS = {
    "squared": edges_then(np.square),
    "scaled": edges_then(lambda x: 1.1 * x),
    "reordered": edges_then(lambda x: x[::-1]),
    "shifted": edges_then(lambda x: np.roll(x, 1, axis=2)),
    "one faint channel": edges_then(lambda x: x * [[[1]], [[1]], [[1e-4]]]),
    "fewer channels": edges_then(lambda x: x[:2]),
}
every_other = pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)


def settings(function):
    return as_extractor(function, 4).settings


@pytest.fixture(scope="module")
def detector():
    return Detector("toeplitz", features=ORIGINAL, cell_size=4).fit(IMAGES, BOXES)


@pytest.fixture(scope="module")
def stats():
    return background_stats(IMAGES, (16, 16), ORIGINAL, 4)


@every_other
def test_a_saved_detector_refuses_another_lambda(detector, other, tmp_path):
    save(detector, tmp_path / "model")
    with pytest.raises(ValueError, match="gives other channels"):
        load(tmp_path / "model", features=other)


def test_a_saved_detector_accepts_rounding(detector, tmp_path):
    save(detector, tmp_path / "model")
    assert_same(load(tmp_path / "model", features=ROUNDED).detect(IMAGES[0]), detector.detect(IMAGES[0]), 0.01)


def test_a_detector_whose_features_were_replaced_is_not_saved(detector, tmp_path):
    changed = copy.copy(detector)
    changed.features = OTHERS["squared"]
    with pytest.raises(ValueError, match="gave in training"):
        save(changed, tmp_path / "model")


@every_other
def test_statistics_refuse_another_lambda(stats, other):
    with pytest.raises(ValueError, match="gave other channels"):
        Detector(features=other).fit(IMAGES, BOXES, stats)
    with pytest.raises(ValueError, match="cannot merge"):
        stats + background_stats(IMAGES[:1], (16, 16), other, 4)


def test_statistics_serve_with_rounding_or_without_a_fingerprint(stats, tmp_path):
    save(stats, tmp_path / "stats")
    assert load(tmp_path / "stats").features == stats.features
    older = StationaryStats.from_state(stats.__getstate__() | {"features": {"name": "<lambda>", "cell_size": 4}})
    first, second = (Detector("toeplitz", features=ROUNDED).fit(IMAGES, BOXES, each) for each in (stats, older))
    np.testing.assert_allclose(first.template_, second.template_, atol=1e-4)


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_function_may_serve_only_grey_or_only_colour(ndim):
    def with_power(power):
        def channels(image):
            assert image.ndim == ndim
            return edges(image) ** power

        return channels

    assert same_features(settings(with_power(1)), settings(with_power(1)))
    assert not same_features(settings(with_power(1)), settings(with_power(2)))


def test_fhog_and_functions_that_refuse_both_probes_have_no_fingerprint():
    assert settings("fhog") == {"name": "fhog", "cell_size": 4}
    assert settings(lambda image: image[999]) == {"name": "<lambda>", "cell_size": 4}


def test_the_probe_never_changes():
    """Saved files hold these numbers."""
    np.testing.assert_allclose(
        settings(edges)["fingerprint"][::3], [3.0, -1.5034, 0.4931, 1.585, 1.0808, 0.0454, -1.3321], atol=1e-3
    )


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (None, None, True),
        (None, {}, False),
        ({"name": "a"}, {"name": "b"}, False),
        ({"name": "a"}, {"name": "a", "fingerprint": (1.0,)}, True),
        ({"name": "a", "fingerprint": (1.0,)}, {"name": "b", "fingerprint": (1.0,)}, False),
        ({"fingerprint": (1.0, 0.0)}, {"fingerprint": (1.001, -0.001)}, True),
        ({"fingerprint": (1.0, 0.0)}, {"fingerprint": (1.0, 0.1)}, False),
        ({"fingerprint": (1.0, 0.0)}, {"fingerprint": (1.0,)}, False),
        ({"fingerprint": "abc"}, {"fingerprint": "abc"}, True),
        ({"fingerprint": "abc"}, {"fingerprint": "abd"}, False),
    ],
)
def test_same_features(a, b, same):
    assert same_features(a, b) is same_features(b, a) is same
