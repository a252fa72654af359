"""Success, centre precision and the success plot."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from fastcf import metrics, plot

NO_BOX = [np.nan] * 4


def overlap(a, b):
    def pixels(box):
        return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}

    return len(pixels(a) & pixels(b)) / len(pixels(a) | pixels(b))


def test_they_equal_counts_of_pixels_and_frames(rng):
    corners = rng.integers(0, 8, (2, 150, 2))
    predicted, truth = np.concatenate([corners, corners + rng.integers(1, 12, corners.shape)], axis=2)
    overlaps = [overlap(a, b) for a, b in zip(predicted, truth, strict=True)]
    rates = [sum(each > step / 20 for each in overlaps) / 150 for step in range(21)]
    distances = np.hypot(*(predicted.reshape(-1, 2, 2).mean(axis=1) - truth.reshape(-1, 2, 2).mean(axis=1)).T)
    np.testing.assert_allclose(metrics.track_iou(predicted, truth), overlaps)
    np.testing.assert_allclose(metrics.success_curve(predicted, truth).success_rate, rates)
    assert metrics.success_auc(predicted, truth) == pytest.approx(np.mean(rates))
    assert metrics.center_precision(predicted, truth, 5) == np.mean(distances <= 5)


def test_a_missing_prediction_is_a_miss_and_a_missing_truth_is_left_out():
    box = [0.1, 0.2, 10.3, 10.7]
    predicted, truth = [box, NO_BOX, box], [box, box, NO_BOX]
    np.testing.assert_allclose(metrics.track_iou(predicted, truth), [1, 0, np.nan])
    assert metrics.success_auc(predicted, truth) == pytest.approx(10 / 21)
    assert metrics.center_precision(predicted, truth) == 0.5


@pytest.mark.parametrize(
    ("predicted", "truth", "message"),
    [
        ([[0, 0, 1, 1]], [[0, 0, 1, 1]] * 2, "each of the 2 frames"),
        ([0, 0, 1, 1], [[0, 0, 1, 1]], "predicted must have shape"),
        ([NO_BOX, [5, 5, 2, 2]], [[0, 0, 1, 1]] * 2, "predicted: box 1"),
        ([[0, 0, 1, 1]], [[0, 0, 1, np.nan]], "truth: box 0"),
        ([[0, 0, 1, 1]], [NO_BOX], "at least one box"),
    ],
)
def test_bad_tracks_are_refused(predicted, truth, message):
    for measure in (metrics.success_auc, metrics.center_precision):
        with pytest.raises(ValueError, match=message):
            measure(predicted, truth)


def test_the_plot_shows_each_curve_with_its_area():
    curve = metrics.success_curve([[0, 0, 10, 10]], [[0, 0, 10, 20]])
    for given, label in [(curve, "AUC 0.476"), ({"ours": curve}, "ours 0.476")]:
        ax = plot.success_curve(given, ax=Figure().subplots())
        np.testing.assert_array_equal(ax.lines[0].get_data(), curve)
        assert ax.get_legend().get_texts()[0].get_text() == label
