"""Files: images, videos, annotations, and replacing a file safely."""

from fastcf.io._atomic import naming_errors, real_path, replacing, replacing_together
from fastcf.io._export import LabelledImage, coco_geometry, write_coco_dataset, write_yolo_dataset
from fastcf.io._pixels import stretch_to_range
from fastcf.io.annotations import Dataset, parse_source, read_annotations, read_preferring
from fastcf.io.annotations.text import escape_formula, fold
from fastcf.io.images import IMAGE_SUFFIXES, has_frames, image_size, list_files, list_images, read_frames, read_image
from fastcf.io.video import (
    DEFAULT_RATE,
    VIDEO_SUFFIXES,
    TimedFrame,
    VideoInfo,
    is_video,
    read_timed_frames,
    read_video,
    video_info,
    writing_video,
)

__all__ = [
    "DEFAULT_RATE",
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Dataset",
    "LabelledImage",
    "TimedFrame",
    "VideoInfo",
    "coco_geometry",
    "escape_formula",
    "fold",
    "has_frames",
    "image_size",
    "is_video",
    "list_files",
    "list_images",
    "naming_errors",
    "parse_source",
    "read_annotations",
    "read_frames",
    "read_image",
    "read_preferring",
    "read_timed_frames",
    "read_video",
    "real_path",
    "replacing",
    "replacing_together",
    "stretch_to_range",
    "video_info",
    "write_coco_dataset",
    "write_yolo_dataset",
    "writing_video",
]
