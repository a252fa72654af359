"""Files: images, videos, annotations, and replacing a file safely."""

from fastcf.io._atomic import replacing
from fastcf.io._deep_grey import stretch_to_range
from fastcf.io.annotations import Dataset, parse_source, read_annotations, read_preferring
from fastcf.io.annotations.text import fold
from fastcf.io.images import image_size, list_files, list_images, read_frames, read_image
from fastcf.io.video import VideoInfo, check_video_output, is_video, read_video, video_info, writing_video

__all__ = [
    "Dataset",
    "VideoInfo",
    "check_video_output",
    "fold",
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
    "writing_video",
]
