"""Labelling tools' exports to boxes and points: COCO, Pascal VOC, YOLO, LabelMe, CVAT, imglab and CSV."""

from fastcf.io.annotations.dataset import Dataset
from fastcf.io.annotations.reader import parse_source, read_annotations, read_preferring

__all__ = ["Dataset", "parse_source", "read_annotations", "read_preferring"]
