"""Files: images, annotations, and replacing a file safely."""

from fastcf.io._atomic import replacing
from fastcf.io._deep_grey import stretch_to_range
from fastcf.io.annotations import Dataset, parse_source, read_annotations, read_preferring
from fastcf.io.annotations.text import fold
from fastcf.io.images import image_size, list_files, list_images, read_image

__all__ = [
    "Dataset",
    "fold",
    "image_size",
    "list_files",
    "list_images",
    "parse_source",
    "read_annotations",
    "read_image",
    "read_preferring",
    "replacing",
    "stretch_to_range",
]
