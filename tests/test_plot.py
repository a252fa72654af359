import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from fastcf import metrics, plot

IMAGE = np.arange(12 * 20, dtype=np.uint8).reshape(12, 20)


@pytest.fixture
def ax():
    """Axes that must also survive being rendered."""
    figure = Figure(figsize=(3, 2))
    yield figure.subplots()
    figure.draw_without_rendering()


def legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_box_of_the_whole_image_lies_on_its_edges(ax):
    found = SimpleNamespace(boxes=[[0, 0, 20, 12], [-5, -5, 40, 6]], scores=[0.9, 0.25])
    assert plot.detections(IMAGE, found, truth=[2, 3, 4, 5], ax=ax) is ax
    assert_allclose(ax.patches[0].get_bbox().extents, [1.5, 2.5, 3.5, 4.5])
    assert_allclose(ax.patches[1].get_bbox().extents, [-0.5, -0.5, 19.5, 11.5])
    assert ax.axis() == (-0.5, 19.5, 11.5, -0.5)
    assert [text.get_text() for text in ax.texts] == ["0.90", "0.25"]


@pytest.mark.parametrize(
    "image",
    [
        IMAGE,
        IMAGE[..., None],
        np.dstack([IMAGE] * 3 + [0 * IMAGE]),
    ],
)
def test_every_layout_of_image_looks_the_same(ax, image):
    plot.detections(image, ([], []), ax=ax)
    assert_allclose(ax.images[0].get_array(), np.dstack([IMAGE / 255] * 3))


@pytest.mark.parametrize("image", [[[-1.0, 0.0, 3.0]], [[0, 0.001, 0.004]], np.uint16([[100, 200, 500]])])
def test_deep_images_are_stretched_to_their_range(ax, image):
    plot.detections(image, ([], []), ax=ax)
    assert_allclose(ax.images[0].get_array()[0, :, 0], [0, 0.25, 1])


@pytest.mark.parametrize("points", [[[0, 0], [50, 3]], SimpleNamespace(points=[[0, 0], [50, 3]])])
def test_landmarks_lie_on_pixel_centres(ax, points):
    plot.landmarks(IMAGE, points, ax=ax)
    assert_array_equal(ax.collections[0].get_offsets(), [[0, 0], [50, 3]])
    assert ax.axis() == (-0.5, 19.5, 11.5, -0.5)


def test_response_marks_its_peak_on_a_new_figure():
    pyplot.switch_backend("agg")
    ax = plot.response(IMAGE)
    pyplot.close(ax.figure)
    assert_array_equal(ax.lines[0].get_xydata(), [[19, 11]])


@pytest.mark.parametrize("channel", [0, 2, 11, 20, 26])
def test_glyphs_cross_the_gradient(ax, channel):
    weights = np.full((31, 4, 3), -1.0)
    weights[channel, 3, 1] = 1
    ((start, end),) = plot.template(weights, ax=ax).collections[0].get_segments()
    angle = np.radians(20 * channel)
    assert (end - start) @ [np.cos(angle), np.sin(angle)] == pytest.approx(0)
    assert_allclose((start + end) / 2, [1, 3])
    assert ax.yaxis_inverted()


def test_a_template_without_positive_weights_is_blank(ax):
    assert plot.template(np.zeros((31, 4, 3)), ax=ax).collections[0].get_segments() == []


def test_other_templates_are_a_grid_of_channels(ax, rng):
    weights = rng.normal(size=(5, 4, 3))
    grid = plot.template(weights, ax=ax).images[0].get_array()
    assert grid.count() == weights.size
    assert_array_equal(grid[5:9, 4:7], weights[4])


def test_labels_are_shown_as_written(ax):
    labels = ["_first", r"$\nonsense$", 0.01]
    plot.curves(dict.fromkeys(labels, ([1, 2], [3, 4])), xlabel="$^$", ylabel="$_$", logy=True, ax=ax)
    assert legend_labels(ax) == ["_first", r"$\nonsense$", "0.01"]
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")


def test_precision_recall_curves_add_up(ax):
    curve = metrics.PrecisionRecall(np.array([1, 0.5]), np.array([0.2, 0.3]), np.array([2, 1]))
    plot.precision_recall(curve, ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), [[0.2, 1], [0.3, 0.5]])
    assert ax.get_legend() is None
    plot.precision_recall({"a": curve}, ax=ax)
    plot.precision_recall({"b": curve}, ax=ax)
    assert legend_labels(ax) == ["a", "b"]


@pytest.mark.parametrize(
    ("function", "arguments", "error", "name"),
    [
        (plot.landmarks, (IMAGE.astype(int), [0, 0]), TypeError, "image"),
        (plot.landmarks, (np.zeros((3, 8, 9)), [0, 0]), ValueError, "image"),
        (plot.landmarks, (IMAGE, [0, 0, 0]), ValueError, "points"),
        (plot.response, ([[np.nan]],), ValueError, "response"),
        (plot.template, (IMAGE,), ValueError, "template"),
        (plot.curves, ([1, 2],), TypeError, "curves"),
    ],
)
def test_bad_arguments_are_named(function, arguments, error, name):
    with pytest.raises(error, match=f"^{name}"):
        function(*arguments)


def test_without_matplotlib_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "fastcf.plot")
    with pytest.raises(ImportError, match="pip install matplotlib"):
        importlib.import_module("fastcf.plot")


def test_classes_are_named_as_written_and_coloured(ax):
    boxes = np.array([[0, 0, 5, 5], [5, 5, 9, 9], [2, 2, 7, 7]])
    plot.detections(IMAGE, SimpleNamespace(boxes=boxes, scores=[0.9, 0.8, 0.7], labels=["$a^$", "b", "$a^$"]), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["$a^$ 0.90", "b 0.80", "$a^$ 0.70"]
    first, second, third = (patch.get_edgecolor() for patch in ax.patches)
    assert first == third != second
