import naive
import naive_images
import numpy as np
import pytest
import scenes
from PIL import Image
from support import assert_close

from fastcf import PatchClassifier, cosine_window

PATCHES, LABELS = scenes.patches(40, seed=1)


def test_new_patches_are_classified():
    np.testing.assert_array_equal(scenes.classifier().predict(PATCHES), LABELS)


def test_the_score_is_the_ratio_of_the_central_peak():
    classifier = scenes.classifier()
    patch = PATCHES[0] / 255
    channels = (naive.dense_hog(patch, 5, 3, 3) - classifier.mean_) * cosine_window((28, 22), taper=0.3)
    response = np.fft.fftshift(naive.correlate(channels, classifier.filter_, "circular"))
    assert_close(classifier.decision_function([patch]), [naive_images.psr(response, 3)], 1e-2)


def test_rare_positives():
    kept = ~LABELS | (np.arange(40) < 8)
    patches, labels = scenes.patches(60)
    assert (PatchClassifier().fit(PATCHES[kept], LABELS[kept]).predict(patches) == labels).mean() > 0.9


def test_paths_generators_and_signed_labels(tmp_path):
    for index, patch in enumerate(PATCHES):
        Image.fromarray(patch).save(tmp_path / f"{index:02}.png")
    other = PatchClassifier().fit(iter(sorted(tmp_path.iterdir())), (1 if label else -1 for label in LABELS))
    np.testing.assert_array_equal(other.filter_, PatchClassifier().fit(PATCHES, LABELS).filter_)


@pytest.mark.parametrize(
    ("patches", "labels", "words"),
    [
        (PATCHES, LABELS[1:], "one entry for each"),
        (PATCHES, LABELS[:, None], r"shape \(N,\)"),
        (PATCHES, np.arange(40) % 3, "both classes"),
        (PATCHES, np.where(LABELS, 1, np.nan), "finite"),
        (PATCHES[:3], LABELS[:3], "at least two"),
        (PATCHES[:, :7], LABELS, "at least 8"),
        ([*PATCHES[:-1], PATCHES[0, 1:]], LABELS, r"patches\[39\]"),
    ],
)
def test_bad_training_data_is_explained(patches, labels, words):
    with pytest.raises(ValueError, match=words):
        PatchClassifier().fit(patches, labels)


def test_bad_calls_are_explained():
    with pytest.raises(ValueError, match="sigma"):
        PatchClassifier(sigma=1e308).fit(PATCHES, LABELS)
    with pytest.raises(ValueError, match="call fit"):
        PatchClassifier().predict(PATCHES)
    with pytest.raises(ValueError, match="put it in a list"):
        scenes.classifier().predict(PATCHES[0])
    with pytest.raises(ValueError, match=r"\(28, 22\)"):
        scenes.classifier().predict(PATCHES[:, 1:])
