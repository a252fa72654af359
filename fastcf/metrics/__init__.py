"""Accuracy of detectors, landmark localizers, patch classifiers and trackers."""

from fastcf.metrics._classes import match_classes
from fastcf.metrics._classification import RocCurve, detection_rate, roc_curve
from fastcf.metrics._detection import (
    BestF1,
    PrecisionRecall,
    average_precision,
    best_f1,
    box_iou,
    count_error,
    precision_recall,
)
from fastcf.metrics._evaluation import Evaluation, ImageResult, evaluate_detector, evaluate_localizer
from fastcf.metrics._landmarks import landmark_errors, landmark_rate
from fastcf.metrics._tracking import SuccessCurve, center_precision, success_auc, success_curve, track_iou

__all__ = [
    "BestF1",
    "Evaluation",
    "ImageResult",
    "PrecisionRecall",
    "RocCurve",
    "SuccessCurve",
    "average_precision",
    "best_f1",
    "box_iou",
    "center_precision",
    "count_error",
    "detection_rate",
    "evaluate_detector",
    "evaluate_localizer",
    "landmark_errors",
    "landmark_rate",
    "match_classes",
    "precision_recall",
    "roc_curve",
    "success_auc",
    "success_curve",
    "track_iou",
]
