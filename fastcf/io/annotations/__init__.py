"""Labelling tools' exports to boxes and points: COCO, Pascal VOC, YOLO, imglab and CSV."""

from fastcf.io.annotations.dataset import Dataset
from fastcf.io.annotations.reader import read_annotations

__all__ = ["Dataset", "read_annotations"]
