"""How the second stage sees a window: a crop, its channels, and their projection to a short vector."""

from dataclasses import dataclass

import numpy as np

from fastcf._runtime import cached_property
from fastcf.features import FHOG_CHANNELS, FHOG_MIRROR, crop, fhog
from fastcf.models.detector._dispatch import refine_kernels
from fastcf.models.detector._matrix import Matrix
from fastcf.models.detector._poses import box_centres, box_sides, box_sizes, boxes_around, log_aspects

BRIGHTNESS = FHOG_CHANNELS
CONTRAST = FHOG_CHANNELS + 1
GREY_CHANNELS = FHOG_CHANNELS + 2
CHANNELS = GREY_CHANNELS + 2  # the last two are chroma
GEOMETRY = 2  # values at the start of a vector: the box's log size and log aspect
_MIRROR = np.concatenate([FHOG_MIRROR, np.arange(FHOG_CHANNELS, CHANNELS)])
_PROBED_SIDE = 32  # pixels that show whether an image has colour


@dataclass(frozen=True)
class DescriptorSettings:
    """Saved detectors rely on these, so a change needs a new format version."""

    cells: int = 10  # a side; every box is stretched to the same square
    cell_size: int = 4
    size_weight: float = 0.15  # of the log of a box's size, in kernel widths
    aspect_weight: float = 0.3


DESCRIPTOR = DescriptorSettings()


def describe(pixels: np.ndarray, boxes: np.ndarray, angles: np.ndarray, context: float) -> np.ndarray:
    """The (n, CHANNELS, cells, cells) channels of windows `context` times as large as these boxes."""
    cells = DESCRIPTOR.cells
    side = (cells + 2) * DESCRIPTOR.cell_size  # FHOG drops a ring of cells
    seen = boxes_around(box_centres(boxes), box_sides(boxes) * (context * (cells + 2) / cells))
    crops = crop(pixels, seen, (side, side), angles if angles.any() else 0)
    channels = np.empty((len(boxes), CHANNELS, cells, cells), np.float32)
    refine_kernels.describe(crops, fhog(crops, DESCRIPTOR.cell_size), channels)
    return channels


def mirrored(channels: np.ndarray) -> np.ndarray:
    """What `describe` would give for the windows' mirror images."""
    return channels[:, _MIRROR, :, ::-1]


def has_colour(pixels: np.ndarray) -> bool:
    """False for a grey image, even if it is stored in three channels."""
    height, width, _ = pixels.shape

    def differs(part: np.ndarray) -> bool:
        return bool((part[:, :, 1:] != part[:, :, :1]).any())

    return differs(pixels[:: height // _PROBED_SIDE + 1, :: width // _PROBED_SIDE + 1]) or differs(pixels)


@dataclass(frozen=True, eq=False)
class Embedding:
    """Maps windows to vectors whose distances are in kernel widths: geometry, then shape, then colour."""

    context: float
    size_range: tuple[float, float]  # sizes beyond those of training count as the nearest that it saw
    shape_axes: np.ndarray  # float32 (GREY_CHANNELS * cells**2, d)
    colour_axes: np.ndarray  # float32 (2 * cells**2, d)
    mean: np.ndarray  # float32, of the projections

    @property
    def grey_length(self) -> int:
        """How much of a vector a grey image fills."""
        return GEOMETRY + self.shape_axes.shape[1]

    @cached_property
    def _projections(self) -> tuple[Matrix, Matrix]:
        return Matrix(self.shape_axes), Matrix(self.colour_axes)

    def of_channels(self, channels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Float32 vectors, from what `describe` gave for these boxes."""
        shape, colour = self._projections
        split = len(self.shape_axes)
        flat = channels.reshape(len(channels), split + len(self.colour_axes))
        vectors = np.empty((len(flat), GEOMETRY + len(self.mean)), np.float32)
        smallest, largest = self.size_range
        vectors[:, 0] = DESCRIPTOR.size_weight * np.log(np.clip(box_sizes(boxes), smallest, largest) / smallest)
        vectors[:, 1] = DESCRIPTOR.aspect_weight * log_aspects(boxes)
        vectors[:, GEOMETRY : self.grey_length] = shape.times(flat[:, :split])
        vectors[:, self.grey_length :] = colour.times(flat[:, split:])
        vectors[:, GEOMETRY:] -= self.mean
        return vectors

    def of_windows(self, pixels: np.ndarray, boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Float32 vectors for turned boxes of an image."""
        return self.of_channels(describe(pixels, boxes, angles, self.context), boxes)
