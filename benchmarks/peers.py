"""Other people's detectors and landmark localisers, set up as their documentation advises."""

import cv2
import dlib
import numpy as np

import fastcf


def _rectangle(box):
    x0, y0, x1, y1 = box
    return dlib.rectangle(round(x0), round(y0), round(x1) - 1, round(y1) - 1)


def _as_uint8(image):
    return np.ascontiguousarray(image, np.uint8)


def train_dlib(images, boxes, window_area, least_height, threads=2):
    """dlib needs every box set to one aspect, and none much smaller than its window."""
    left, top, right, bottom = np.concatenate(boxes).T
    aspect = np.mean((right - left) / (bottom - top))

    def reshaped(x0, y0, x1, y1):
        half_width = aspect * (y1 - y0) / 2
        return _rectangle(((x0 + x1) / 2 - half_width, y0, (x0 + x1) / 2 + half_width, y1))

    options = dlib.simple_object_detector_training_options()
    options.C = 5
    options.add_left_right_image_flips = True
    options.upsample_limit = 2
    options.detection_window_size = window_area
    options.num_threads = threads
    rectangles = [[reshaped(x0, y0, x1, y1) for x0, y0, x1, y1 in found if y1 - y0 >= least_height] for found in boxes]
    return dlib.train_simple_object_detector([_as_uint8(image) for image in images], rectangles, options)


def dlib_detections(detector, image):
    """Everything down to a low score, as measuring AP needs."""
    found, scores, _ = dlib.simple_object_detector.run_multiple([detector], image, detector.upsampling_amount, -1.0)
    return np.reshape([[r.left(), r.top(), r.right() + 1, r.bottom() + 1] for r in found], (-1, 4)), np.array(scores)


def opencv_people():
    """OpenCV's pretrained people detector, with a window of 64x128."""
    hog = cv2.HOGDescriptor()
    hog.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    return hog


def opencv_detections(hog, image):
    """At its best on Penn-Fudan's training split: margins trimmed, suppression for grouping, people from 200 pixels."""
    found, scores = hog.detectMultiScale(image, -1.0, (8, 8), (16, 16), 1.05, 0)
    x, y, width, height = np.reshape(found, (-1, 4)).astype(float).T
    tall_enough = height >= 200 / 0.75
    corners = np.c_[x + 0.1875 * width, y + 0.125 * height][tall_enough]
    sizes = np.c_[0.625 * width, 0.75 * height][tall_enough]
    scores = np.ravel(scores)[tall_enough]
    kept = list(cv2.dnn.NMSBoxes(np.c_[corners, sizes].tolist(), (scores + 2).tolist(), 0, 0.3))
    return np.c_[corners, corners + sizes][kept], scores[kept]


class MinedSvmDetector(fastcf.Detector):
    """fastcf's own pipeline, with liblinear's SVM in place of every solve that has negatives."""

    def _method(self):
        from sklearn.svm import LinearSVC

        method = super()._method()

        def solve(background, positives, negatives):
            if negatives is None:
                return method.solve(background, positives, None)
            windows = np.concatenate([positives, negatives])
            labels = np.repeat([1, 0], [len(positives), len(negatives)])
            svm = LinearSVC(C=0.01, intercept_scaling=10, random_state=0).fit(windows.reshape(len(windows), -1), labels)
            return svm.coef_.reshape(positives.shape[1:])

        return method._replace(solve=solve)


def train_dlib_landmarks(images, points, boxes, threads=2, oversampling=5):
    options = dlib.shape_predictor_training_options()
    options.oversampling_amount = oversampling
    options.num_threads = threads
    shapes = [
        [dlib.full_object_detection(_rectangle(box), [dlib.point(round(x), round(y)) for x, y in found])]
        for found, box in zip(points, np.reshape(boxes, (-1, 4)), strict=True)
    ]
    return dlib.train_shape_predictor([_as_uint8(image) for image in images], shapes, options)


def dlib_landmarks(predictor, image, box):
    return np.array([(point.x, point.y) for point in predictor(image, _rectangle(np.ravel(box))).parts()], float)


def patch_features(patches):
    """The channels of the default `PatchClassifier`, as rows."""
    return np.array([fastcf.dense_hog(patch, 5, 3, 3).ravel() for patch in patches])


def train_patch_svm(patches, labels):
    from sklearn.svm import LinearSVC

    return LinearSVC(C=0.01, random_state=0).fit(patch_features(patches), labels)
