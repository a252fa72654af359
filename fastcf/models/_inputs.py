"""Images given as arrays or paths, the boxes that go with them, and progress over them."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastcf._boxes import as_boxes
from fastcf._checks import as_image
from fastcf._threads import stream

Image = ArrayLike | str | os.PathLike
Item = TypeVar("Item")
Result = TypeVar("Result")

LEAST_SIDE, MOST_SIDE = 1e-3, 1e9  # of a box, in pixels; far past these, the geometry overflows


def is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def pixels_of(image: Any, name: str = "image") -> np.ndarray:
    """The checked (H, W, 1 or 3) pixels of an array or a file."""
    if is_path(image):
        from fastcf.io.images import read_image  # Pillow is slow to import, and arrays do not need it

        image = read_image(image)
    return as_image(image, name)


class Images:
    """A sequence of arrays or paths. Files are read each time they are needed, and never kept."""

    def __init__(self, images: Iterable[Image], name: str = "images") -> None:
        if is_path(images) or not isinstance(images, Iterable):
            raise TypeError(f"{name} must be a sequence of arrays or paths, got {images!r}; put one in a list")
        if isinstance(images, set | frozenset):
            raise TypeError(f"{name} must be in a fixed order, got a set; pass sorted({name})")
        if (
            isinstance(images, np.ndarray)
            and images.dtype.kind in "ufb"
            and (images.ndim == 2 or images.shape[2:] in ((1,), (3,), (4,)))
        ):
            raise ValueError(f"{name} must be a sequence of images, got one of shape {images.shape}; put it in a list")
        indexable = isinstance(images, Sequence | np.ndarray)
        self._images: Any = images if indexable else list(images)
        self._name = name
        if not len(self):
            raise ValueError(f"{name} is empty")

    def __len__(self) -> int:
        return len(self._images)

    def name(self, index: int) -> str:
        image = self._images[index]
        return f"{self._name}[{index}]" + (f" ({os.fspath(image)})" if is_path(image) else "")

    def pixels(self, index: int) -> np.ndarray:
        return pixels_of(self._images[index], f"{self._name}[{index}]")

    def shape(self, index: int) -> tuple[int, int]:
        """Rows and columns, without decoding a file."""
        if not is_path(self._images[index]):
            rows, columns, _ = self.pixels(index).shape
            return rows, columns
        from fastcf.io.images import image_size

        return image_size(self._images[index])[::-1]

    def boxes(self, value: Iterable[ArrayLike | None] | None, name: str) -> list[np.ndarray]:
        """One checked (n, 4) array an image."""
        if not (value is None or isinstance(value, Iterable)):
            raise TypeError(f"{name} must be a sequence with one (n, 4) array an image, got {value!r}")
        entries = [None] * len(self) if value is None else list(value)
        if len(entries) != len(self):
            raise ValueError(f"{name} must have one entry for each of the {len(self)} images, got {len(entries)}")
        return [as_boxes(entry, f"{name} of {self.name(index)}") for index, entry in enumerate(entries)]


def check_inside(boxes: np.ndarray, shape: tuple[int, ...], image_name: str) -> None:
    for index, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
        if x1 <= 0 or y1 <= 0 or x0 >= shape[1] or y0 >= shape[0]:
            raise ValueError(
                f"box {index}, {(x0, y0, x1, y1)}, lies outside {image_name}, which is "
                f"{shape[1]} pixels wide and {shape[0]} tall"
            )
        if not (LEAST_SIDE <= x1 - x0 <= MOST_SIDE and LEAST_SIDE <= y1 - y0 <= MOST_SIDE):
            raise ValueError(
                f"box {index} of {image_name}, {(x0, y0, x1, y1)}, must have sides from {LEAST_SIDE:g} to "
                f"{MOST_SIDE:g} pixels"
            )


def check_in_pixels(coordinates: np.ndarray, name: str = "boxes") -> None:
    """Refuse boxes or points given as shares of the image, from which a model would learn or find nothing."""
    if len(coordinates) and coordinates.max() < 1.5 and coordinates.min() > -0.5:
        raise ValueError(f"{name} must be in pixels, but reach only {coordinates.max():g}; scale by the image's size")


def listed(values: Any) -> Any:
    """NumPy does not unpack generators."""
    return list(values) if isinstance(values, Iterator) else values


def progress(results: Iterable[Result], total: int, task: str) -> Iterator[Result]:
    """Show a bar on stderr once the work has lasted a second, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield from results
        return
    from tqdm import tqdm

    yield from tqdm(results, task, total, leave=False, delay=1, unit="")


def batches(count: int, size: int) -> list[range]:
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def over(function: Callable[[Item], Result], items: Sequence[Item] | np.ndarray, task: str) -> Iterator[Result]:
    """Map in parallel, lazily and in order, showing progress."""
    return progress(stream(function, items), len(items), task)
