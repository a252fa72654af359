"""Other people's detectors and landmark localisers, set up as their documentation advises."""

from unittest import mock

import cv2
import dlib
import numpy as np

import fastcf
from fastcf.models.detector._templates import Learner


def _rectangle(box):
    return dlib.rectangle(round(box[0]), round(box[1]), round(box[2]) - 1, round(box[3]) - 1)


def _as_uint8(image):
    return np.ascontiguousarray(image, np.uint8)


def train_dlib(images, boxes, window_area, least_height, threads=2):
    """dlib needs every box set to one aspect, and none much smaller than its window."""
    every = np.concatenate(boxes)
    aspect = np.mean((every[:, 2] - every[:, 0]) / (every[:, 3] - every[:, 1]))

    def reshaped(x0, y0, x1, y1):
        half_width = aspect * (y1 - y0) / 2
        return _rectangle(((x0 + x1) / 2 - half_width, y0, (x0 + x1) / 2 + half_width, y1))

    options = dlib.simple_object_detector_training_options()
    options.C, options.add_left_right_image_flips, options.upsample_limit = 5, True, 2
    options.detection_window_size, options.num_threads = window_area, threads
    rectangles = [[reshaped(*box) for box in found if box[3] - box[1] >= least_height] for found in boxes]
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
    windows = np.reshape(found, (-1, 4)).astype(float)
    windows, scores = windows[windows[:, 3] >= 200 / 0.75], np.ravel(scores)[windows[:, 3] >= 200 / 0.75]
    corners, sizes = windows[:, :2] + windows[:, 2:] * (0.1875, 0.125), windows[:, 2:] * (0.625, 0.75)
    kept = list(cv2.dnn.NMSBoxes(np.c_[corners, sizes].tolist(), (scores + 2).tolist(), 0, 0.3))
    return np.c_[corners, corners + sizes][kept], scores[kept]


def train_mined_svm(images, boxes, background=None):
    """fastcf's own pipeline, with liblinear's SVM in place of every solve that has negatives."""
    from sklearn.svm import LinearSVC

    discriminant = Learner._discriminant

    def svm(learner, classes):
        if len(classes) == 1:
            return discriminant(learner, classes)
        rows = np.concatenate(classes).reshape(sum(map(len, classes)), -1)
        labels = np.repeat([1, 0], [len(windows) for windows in classes])
        model = LinearSVC(C=0.01, intercept_scaling=10, random_state=0).fit(rows, labels)
        return model.coef_.reshape(classes[0].shape[1:]).astype(np.float32)

    with mock.patch.object(Learner, "_discriminant", svm):
        return fastcf.Detector().fit(images, boxes, background)


def train_dlib_landmarks(images, points, boxes, threads=2):
    options = dlib.shape_predictor_training_options()
    options.oversampling_amount, options.num_threads = 5, threads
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
