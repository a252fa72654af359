"""Files: images, videos, annotations, and replacing a file safely."""

from fastcf.io._atomic import replacing
from fastcf.io._export import LabelledImage, check_new_folder, coco_geometry, write_coco_dataset, write_yolo_dataset
from fastcf.io._pixels import stretch_to_range
from fastcf.io.annotations import Dataset, parse_source, read_annotations, read_preferring
from fastcf.io.annotations.text import escape_formula, fold
from fastcf.io.images import IMAGE_SUFFIXES, has_frames, image_size, list_files, list_images, read_frames, read_image
from fastcf.io.video import (
    VIDEO_SUFFIXES,
    VideoInfo,
    check_video_output,
    is_video,
    read_video,
    video_info,
    writing_video,
)

__all__ = [
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Dataset",
    "LabelledImage",
    "VideoInfo",
    "check_new_folder",
    "check_video_output",
    "coco_geometry",
    "escape_formula",
    "fold",
    "has_frames",
    "image_size",
    "is_video",
    "list_files",
    "list_images",
    "parse_source",
    "read_annotations",
    "read_frames",
    "read_image",
    "read_preferring",
    "read_video",
    "replacing",
    "stretch_to_range",
    "video_info",
    "write_coco_dataset",
    "write_yolo_dataset",
    "writing_video",
]
