"""Each model's calls, set against a peer, on made-up scenes."""

from functools import cache, partial

import numpy as np

import fastcf

from . import baselines, inputs, peers
from .answers import require, require_close, require_found
from .timing import Case

DLIB_WINDOW = 48 * 120


@cache
def trained_detector():
    return fastcf.Detector().fit(*inputs.scenes(8))


def _verify_detector(detector):
    image, boxes = inputs.image_with_faces(640, 480)
    require_found(detector.detect(image, min_size=96).boxes, boxes)


def fit_detector(count, refine="auto"):
    images, boxes = inputs.scenes(count)
    peer = partial(peers.train_dlib, images, boxes, DLIB_WINDOW, 110, threads=1)
    return Case(partial(fastcf.Detector(refine=refine).fit, images, boxes), {"dlib": peer}, None, _verify_detector)


def detect(width, height, peer):
    """Each peer's smallest object: dlib's window, and the person inside OpenCV's."""
    image = inputs.real_image(width, height)
    if peer == "dlib":
        smallest = 120
        find = cache(lambda: peers.train_dlib(*inputs.scenes(4), DLIB_WINDOW, 110))
        other = lambda: find()(image)  # noqa: E731
    else:
        smallest = 96
        other = partial(peers.opencv_people().detectMultiScale, image, 0, (8, 8), (0, 0), 1.2)
    search = partial(trained_detector().detect, min_size=smallest, scale_step=1.2)

    def verify(found):
        """The timed image shows none of the objects, so all that is found there must score below real ones."""
        with_faces, boxes = inputs.image_with_faces(width, height)
        real = search(with_faces)
        require_found(real.boxes, boxes)
        require((found.scores < real.scores[len(boxes) - 1]).all(), "fastcf is sure of an object where there is none")

    return Case(partial(search, image), {peer: other}, None, verify)


def _verify_localizer(localizer):
    images, points, boxes = inputs.landmark_samples(5, seed=1)
    found = [localizer.predict(image, box).points for image, box in zip(images, boxes, strict=True)]
    error = np.linalg.norm(found - points, axis=-1).mean()
    require(error < 0.5, f"fastcf's points are {error:.2f} pixels off on new faces")


def fit_landmarks(count):
    samples = inputs.landmark_samples(count)
    peer = partial(peers.train_dlib_landmarks, *samples, threads=1)
    return Case(partial(fastcf.LandmarkLocalizer().fit, *samples), {"dlib": peer}, None, _verify_localizer)


def predict_landmarks():
    images, points, boxes = inputs.landmark_samples(50)
    model = fastcf.LandmarkLocalizer(refine=False).fit(images, points, boxes)  # the baseline has only the filters
    peer = baselines.landmark_predictor(model)
    peers_by_name = {"NumPy + OpenCV": lambda: peer(images[0], boxes[0])[0]}
    return Case(lambda: model.predict(images[0], boxes[0]).points, peers_by_name)


def _verify_scores(scores, labels):
    ordered = np.mean(scores[labels == 1, None] > scores[labels == 0])
    require(ordered > 0.98, f"fastcf scores a face above another patch in only {ordered:.0%} of pairs")


def _verify_classifier(classifier):
    patches, labels = inputs.patches(200, seed=1)
    accuracy = np.mean(classifier.predict(patches) == labels)
    require(accuracy > 0.9, f"fastcf classifies only {accuracy:.0%} of new patches rightly")


def fit_patches(count):
    patches, labels = inputs.patches(count)
    peer = partial(peers.train_patch_svm, patches, labels)
    return Case(partial(fastcf.PatchClassifier().fit, patches, labels), {"liblinear": peer}, None, _verify_classifier)


def classify_patches(count):
    patches, labels = inputs.patches(count)
    ours = partial(fastcf.PatchClassifier().fit(patches, labels).decision_function, patches)
    return Case(ours, verify=partial(_verify_scores, labels=labels))


def background_stats(count):
    images = [inputs.varied_image(index) for index in range(count)]

    def verify(stats):
        maps = [fastcf.fhog(image, stats.features["cell_size"]) for image in images]
        require_close(stats.covariance(), baselines.stationary_covariance(maps, stats.max_shape), 1e-3, "NumPy")

    return Case(partial(fastcf.background_stats, images), verify=verify)


CASES = {
    "Detector.fit": {
        "8 images": partial(fit_detector, 8),
        "40 images": partial(fit_detector, 40),
        "40 images, refine=False": partial(fit_detector, 40, False),
    },
    "Detector.detect": {
        f"{width}x{height}, {peer}'s sizes": partial(detect, width, height, peer)
        for width, height in ((640, 480), (1920, 1080))
        for peer in ("dlib", "OpenCV")
    },
    "LandmarkLocalizer.fit": {f"{count} faces": partial(fit_landmarks, count) for count in (20, 200)},
    "LandmarkLocalizer.predict": {"5 points": predict_landmarks},
    "PatchClassifier.fit": {f"{count} of 36x18": partial(fit_patches, count) for count in (500, 8000)},
    "PatchClassifier.decision_function": {f"{n} of 36x18": partial(classify_patches, n) for n in (20, 2000)},
    "background_stats": {f"{count} images": partial(background_stats, count) for count in (4, 100)},
}
