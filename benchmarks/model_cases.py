"""Each model's calls, set against a peer, on made-up scenes."""

from functools import cache, partial

import fastcf

from . import baselines, inputs, peers
from .timing import Case

DLIB_WINDOW = 48 * 120


@cache
def trained_detector():
    return fastcf.Detector().fit(*inputs.scenes(8))


def fit_detector(count, refine="auto"):
    images, boxes = inputs.scenes(count)
    peer = partial(peers.train_dlib, images, boxes, DLIB_WINDOW, 110, threads=1)
    return Case(partial(fastcf.Detector(refine=refine).fit, images, boxes), {"dlib": peer}, tolerance=None)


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
    ours = partial(trained_detector().detect, image, min_size=smallest, scale_step=1.2)
    return Case(ours, {peer: other}, tolerance=None)


def fit_landmarks(count):
    samples = inputs.landmark_samples(count)
    peer = partial(peers.train_dlib_landmarks, *samples, threads=1)
    return Case(partial(fastcf.LandmarkLocalizer().fit, *samples), {"dlib": peer}, tolerance=None)


def predict_landmarks():
    images, points, boxes = inputs.landmark_samples(50)
    model = fastcf.LandmarkLocalizer(refine=False).fit(images, points, boxes)  # the baseline has only the filters
    peer = baselines.landmark_predictor(model)
    peers_by_name = {"NumPy + OpenCV": lambda: peer(images[0], boxes[0])[0]}
    return Case(lambda: model.predict(images[0], boxes[0]).points, peers_by_name)


def fit_patches(count):
    patches, labels = inputs.patches(count)
    peer = partial(peers.train_patch_svm, patches, labels)
    return Case(partial(fastcf.PatchClassifier().fit, patches, labels), {"liblinear": peer}, tolerance=None)


def classify_patches(count):
    patches, labels = inputs.patches(count)
    return Case(partial(fastcf.PatchClassifier().fit(patches, labels).decision_function, patches))


def background_stats(count):
    return Case(partial(fastcf.background_stats, [inputs.varied_image(index) for index in range(count)]))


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
