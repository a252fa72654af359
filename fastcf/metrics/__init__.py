"""Accuracy of detectors, landmark localizers, patch classifiers and trackers."""

from fastcf.metrics._classification import RocCurve, as_positive as as_positive, detection_rate, roc_curve
from fastcf.metrics._detection import PrecisionRecall, average_precision, box_iou, precision_recall
from fastcf.metrics._landmarks import landmark_errors, landmark_rate
from fastcf.metrics._tracking import SuccessCurve, center_precision, success_auc, success_curve, track_iou

__all__ = [
    "PrecisionRecall",
    "RocCurve",
    "SuccessCurve",
    "average_precision",
    "box_iou",
    "center_precision",
    "detection_rate",
    "landmark_errors",
    "landmark_rate",
    "precision_recall",
    "roc_curve",
    "success_auc",
    "success_curve",
    "track_iou",
]
