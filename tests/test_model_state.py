"""What the models do with attributes: their own, their caches, and other people's."""

import copy

import numpy as np
import pytest
import scenes
from scenes import corners, flags

from fastcf import Detections, Detector, LandmarkLocalizer, Landmarks, PatchClassifier

IMAGES, BOXES = flags(4)
PATCHES, LABELS = scenes.patches(20)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (Detector("toeplitz"), (IMAGES, BOXES)),
        (LandmarkLocalizer(size=16), (IMAGES, corners(BOXES), BOXES)),
        (PatchClassifier(), (PATCHES, LABELS)),
    ],
    ids=["detector", "localizer", "classifier"],
)
def test_fit_and_set_params_keep_other_attributes(model, data):
    foreign = {"note": 1, "_private": 2, "history_": 3}
    vars(model).update(foreign)
    assert foreign.items() <= vars(model.fit(*data)).items()
    with pytest.raises(TypeError, match="nonsense"):
        model.set_params(reg=7, nonsense=1)
    assert model._fitted and model.reg != 7
    assert vars(model.set_params(reg=0.5)) == model.get_params() | foreign
    assert model.reg == 0.5 and not model._fitted


def test_a_subclass_keeps_what_its_constructor_made():
    class Logged(PatchClassifier):
        def __init__(self, tag, reg=0.01):
            super().__init__(reg=reg, sigma=2)
            self.tag = tag
            self.log = []

    model = Logged("a")
    model.log.append("made")
    model.set_params(reg=0.1).fit(PATCHES, LABELS)
    assert (model.log, model.sigma, repr(model)) == (["made"], 2, "Logged(tag='a', reg=0.1)")


def test_assigned_landmark_filters_are_used():
    localizer = LandmarkLocalizer(size=40, refine=False).fit(IMAGES, corners(BOXES), BOXES)
    before = localizer.predict(IMAGES[0], BOXES[0])
    localizer.filters_ = localizer.filters_[::-1]
    np.testing.assert_allclose(localizer.predict(IMAGES[0], BOXES[0]).points, before.points[::-1], atol=1e-4)


def test_an_assigned_patch_filter_is_used():
    classifier = copy.copy(scenes.classifier())
    before = classifier.decision_function(PATCHES)
    classifier.filter_ = -classifier.filter_
    after = classifier.decision_function(PATCHES)
    np.testing.assert_array_equal(after, copy.copy(classifier).decision_function(PATCHES))
    assert after[LABELS].max() < before[LABELS].min()


@pytest.mark.parametrize(("trained", "name"), [(scenes.localizer, "filters_"), (scenes.classifier, "filter_")])
def test_filters_cannot_change_behind_their_spectra(trained, name):
    model = copy.copy(trained())
    with pytest.raises(ValueError, match="read-only"):
        getattr(model, name)[0] = 0
    mine = np.ones_like(getattr(model, name))
    setattr(model, name, mine)
    mine[0] = 0
    assert getattr(model, name).all()


def test_a_template_edited_in_place_is_used():
    detector = copy.deepcopy(scenes.detector())
    assert len(detector.detect(IMAGES[0])) == 1
    detector.template_[...] = 0
    assert len(detector.detect(IMAGES[0])) == 0


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (Detections(np.empty((0, 4)), np.empty(0)), "<Detections: no boxes>"),
        (Detections(np.ones((1, 4)), np.array([0.75])), "<Detections: 1 box, score 0.750>"),
        (Detections(np.ones((2, 4)), np.array([0.75, 0.5])), "<Detections: 2 boxes, scores 0.750 to 0.500>"),
        (Landmarks(np.ones((1, 2)), np.array([8.5])), "<Landmarks: 1 point, score 8.5>"),
        (Landmarks(np.ones((2, 2)), np.array([12.34, 8.5])), "<Landmarks: 2 points, scores 8.5 to 12.3>"),
    ],
)
def test_results_print_in_one_line(result, text):
    assert repr(result) == text
