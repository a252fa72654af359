"""The models inside scikit-learn."""

import pickle

import numpy as np
import pytest
import scenes
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import run_python

import fastcf
from fastcf import Detector, LandmarkLocalizer, PatchClassifier

PATCHES, LABELS = scenes.patches(40, seed=1)


@pytest.mark.parametrize(
    "classes",
    [[False, True], [-1, 1], [0.0, 2.5], ["clutter", "flag"], ["other", "flag"], np.array(["a", "b"], object)],
    ids=str,
)
def test_predict_returns_the_labels_that_fit_was_given(tmp_path, classes):
    labels = np.asarray(classes)[LABELS.astype(int)]
    classifier = PatchClassifier().fit(PATCHES, labels)
    fastcf.save(classifier, tmp_path / "model")
    for model in (classifier, fastcf.load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        assert model.classes_.tolist() == sorted(classes)
        assert model.classes_.dtype.kind == np.array(list(classes)).dtype.kind
        assert model.predict(PATCHES).tolist() == labels.tolist()


def test_score_is_the_weighted_accuracy():
    flipped = LABELS ^ (np.arange(40) < 10)
    assert scenes.classifier().score(PATCHES, flipped) == 0.75
    assert scenes.classifier().score(PATCHES, flipped, np.arange(40) < 20) == 0.5
    with pytest.raises(ValueError, match="among"):
        scenes.classifier().score(PATCHES, np.where(LABELS, "flag", "other"))


@pytest.mark.parametrize("scoring", [None, "roc_auc", "balanced_accuracy"])
def test_cross_validation(scoring):
    assert is_classifier(PatchClassifier())
    labels = np.where(LABELS, "flag", "other")
    assert cross_val_score(PatchClassifier(), list(PATCHES), labels, scoring=scoring, cv=2).min() > 0.85


def test_a_search_over_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(-1, 28, 22, 3)), PatchClassifier())
    search = GridSearchCV(pipeline, {"patchclassifier__orientations": np.array([4, 6])}, cv=2, error_score="raise")
    rows = PATCHES.reshape(40, -1)
    assert search.fit(rows, LABELS).score(rows, LABELS) > 0.9
    assert search.classes_.tolist() == [False, True]


def test_a_pipeline_routes_weights_to_score():
    flipped = LABELS ^ (np.arange(40) < 10)
    weights = np.arange(40) < 20
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(scenes.classifier())
        assert pipeline.score(PATCHES, flipped) == 0.75
        assert pipeline.score(PATCHES, flipped, sample_weight=weights) == 0.5
        undecided = clone(make_pipeline(PatchClassifier().set_score_request(sample_weight=None))).fit(PATCHES, LABELS)
        with pytest.raises(UnsetMetadataPassedError):
            undecided.score(PATCHES, flipped, sample_weight=weights)
        search = GridSearchCV(make_pipeline(PatchClassifier()), {"patchclassifier__reg": [0.1]}, cv=2)
        assert search.fit(PATCHES, LABELS).best_score_ > 0.85


@pytest.mark.parametrize("base", [Detector, LandmarkLocalizer, PatchClassifier])
def test_a_subclass_may_pass_settings_on(base):
    class Tagged(base):
        def __init__(self, tag="a", **settings):
            super().__init__(**settings)
            self.tag = tag

    copy = clone(Tagged("b", reg=0.5)).set_params(seed=3)
    assert type(copy) is Tagged
    assert copy.get_params() == base(reg=0.5, seed=3).get_params() | {"tag": "b"}


def test_a_clone_has_the_settings_and_nothing_learned():
    assert clone(LandmarkLocalizer(point_names=["a", "b"])).point_names == ("a", "b")
    for model in (scenes.detector(), scenes.localizer(), scenes.classifier()):
        assert vars(clone(model)) == model.get_params()


def test_scikit_learn_is_not_imported():
    code = "import sys, fastcf; fastcf.PatchClassifier().set_params(reg=1); print('sklearn' in sys.modules)"
    assert run_python(code) == "False"
