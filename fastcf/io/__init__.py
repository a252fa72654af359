"""Files: images, annotations, and replacing a file safely."""

from fastcf.io._atomic import replacing
from fastcf.io.annotations import Dataset, read_annotations
from fastcf.io.annotations.text import fold
from fastcf.io.images import image_size, list_files, list_images, read_image

__all__ = ["Dataset", "fold", "image_size", "list_files", "list_images", "read_annotations", "read_image", "replacing"]
