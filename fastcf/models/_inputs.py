"""Images given as arrays or paths, and the boxes that go with them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcf.features import as_image
from fastcf.geometry import as_boxes

Image = ArrayLike | str | os.PathLike


def is_path(image: object) -> bool:
    """Whether an image is given as a file name."""
    return isinstance(image, str | os.PathLike)


def pixels_of(image: Any, name: str = "image") -> np.ndarray:
    """The checked (H, W, 1 or 3) pixels of an array or a file."""
    if is_path(image):
        from fastcf.io import read_image  # Pillow is slow to import, and arrays do not need it

        image = read_image(image)
    return as_image(image, name)


class Images:
    """A sequence of arrays or paths. Files are read each time they are needed, and never kept."""

    def __init__(self, images: Iterable[Image], name: str = "images") -> None:
        if is_path(images) or not isinstance(images, Iterable):
            raise TypeError(f"{name} must be a sequence of arrays or paths, got {images!r}; put one in a list")
        if isinstance(images, set | frozenset):
            raise TypeError(f"{name} must be in a fixed order, got a set; pass sorted({name})")
        if isinstance(images, np.ndarray) and _is_one_image(images):
            raise ValueError(f"{name} must be a sequence of images, got one of shape {images.shape}; put it in a list")
        indexable = isinstance(images, Sequence | np.ndarray)
        self._images: Any = images if indexable else list(images)
        self._name = name
        if not len(self):
            raise ValueError(f"{name} is empty")

    def __len__(self) -> int:
        return len(self._images)

    def name(self, index: int) -> str:
        """What errors call this image."""
        image = self._images[index]
        if is_path(image):
            return f"{self._name}[{index}] ({os.fspath(image)})"
        return f"{self._name}[{index}]"

    def pixels(self, index: int) -> np.ndarray:
        """The checked (H, W, 1 or 3) pixels."""
        return pixels_of(self._images[index], f"{self._name}[{index}]")

    def shape(self, index: int) -> tuple[int, int]:
        """Rows and columns, without decoding a file."""
        if not is_path(self._images[index]):
            rows, columns, _ = self.pixels(index).shape
            return rows, columns
        from fastcf.io import image_size

        width, height = image_size(self._images[index])
        return height, width

    def boxes(self, value: Iterable[ArrayLike | None] | None, name: str) -> list[np.ndarray]:
        """One checked (n, 4) array an image."""
        if not (value is None or isinstance(value, Iterable)):
            raise TypeError(f"{name} must be a sequence with one (n, 4) array an image, got {value!r}")
        entries = [None] * len(self) if value is None else list(value)
        if len(entries) != len(self):
            raise ValueError(f"{name} must have one entry for each of the {len(self)} images, got {len(entries)}")
        return [as_boxes(entry, f"{name} of {self.name(index)}") for index, entry in enumerate(entries)]


def _is_one_image(array: np.ndarray) -> bool:
    return array.dtype.kind in "ufb" and (array.ndim == 2 or array.shape[2:] in ((1,), (3,), (4,)))


def listed(values: Any) -> Any:
    """NumPy does not unpack generators."""
    return list(values) if isinstance(values, Iterator) else values
