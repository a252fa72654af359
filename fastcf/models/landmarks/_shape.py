"""A Gaussian model of where the points lie in their box, which mends wrong peaks and fills in missing labels.

Shapes are complex arrays (N, L) of ``x + iy``, so that a similarity transform is a product and a sum.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf.models.landmarks._crops import offsets_in_boxes


@dataclass(frozen=True)
class ShapeSettings:
    """Saved localisers rely on `spread_schedule`, so a change to it needs a new format version."""

    modes: int = 16  # only a start for the regressions; more would let wrong peaks bend the shape
    spread_schedule: tuple[float, ...] = (8, 4, 3, 2, 2)  # wide at first, so that no peak is disbelieved too early
    least_spread: float = 1e-3  # box sides; keeps the weights finite
    label_spread: float = 0.01  # box sides; how far labels lie from the model's shapes
    filling_rounds: int = 5  # the filled points hardly move after these


SHAPE = ShapeSettings()


class ShapeModel(NamedTuple):
    """Shapes, as `coordinates`, are ``mean + modes @ b`` with standard normal b."""

    mean: np.ndarray  # (2L,)
    modes: np.ndarray  # (2L, M)

    @classmethod
    def of(cls, shapes: np.ndarray) -> "ShapeModel":
        """The principal components of complete shapes."""
        rows = coordinates(shapes)
        mean = rows.mean(axis=0)
        variances, axes = np.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        modes = axes * np.sqrt(np.maximum(variances, 0))
        return cls(mean, np.ascontiguousarray(modes[:, -SHAPE.modes :]))

    def likeliest(self, points: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """The most probable shapes, given (N, L) points measured with these inverse variances."""
        weighted_modes = self.modes.T * precisions.repeat(2, axis=1)[:, None]
        matrices = weighted_modes @ self.modes + np.eye(self.modes.shape[1])
        rhs = weighted_modes @ (coordinates(points) - self.mean)[:, :, None]
        return as_shapes(self.mean + (self.modes @ np.linalg.solve(matrices, rhs))[:, :, 0])

    def robust_fit(self, peaks: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """The shapes that explain most of the peaks, whose errors have heavy tails and these (L,) usual sizes."""
        shapes = as_shapes(self.mean)
        for widening in SHAPE.spread_schedule:
            variances = (widening * np.maximum(spreads, SHAPE.least_spread)) ** 2
            shapes = self.likeliest(peaks, 1 / (variances + np.abs(peaks - shapes) ** 2 / 2))
        return shapes


def coordinates(shapes: np.ndarray) -> np.ndarray:
    """(..., 2L) reals: each point's x, then its y."""
    return np.ascontiguousarray(shapes, np.complex128).view(np.float64)


def as_shapes(rows: np.ndarray) -> np.ndarray:
    """The inverse of `coordinates`."""
    return np.ascontiguousarray(rows, np.float64).view(np.complex128)


def filled(shapes: np.ndarray) -> np.ndarray:
    """The shapes with each NaN replaced by where the other points suggest. Every point must be labelled once."""
    missing = np.isnan(shapes)
    if not missing.any():
        return shapes
    precisions = ~missing / SHAPE.label_spread**2
    complete = np.where(missing, np.nanmean(shapes, axis=0), shapes)
    for _ in range(SHAPE.filling_rounds):
        complete = np.where(missing, ShapeModel.of(complete).likeliest(complete, precisions), shapes)
    return complete


def into_boxes(shapes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """From pixels to box sides from the centre of each of (N, 4) boxes."""
    return as_shapes(offsets_in_boxes(coordinates(shapes).reshape(len(shapes), -1, 2), boxes))[:, :, 0]


def out_of_boxes(shapes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The inverse of `into_boxes`."""
    x0, y0, x1, y1 = boxes.T[:, :, None]
    x = x0 + (shapes.real + 0.5) * (x1 - x0) - 0.5
    y = y0 + (shapes.imag + 0.5) * (y1 - y0) - 0.5
    return np.asarray(x + 1j * y)


def reference_shape(shapes: np.ndarray) -> np.ndarray:
    """The shape nearest to all of these up to similarity: centred, of radius 1, and turned as they are on average."""
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    _, axes = np.linalg.eigh(units.T @ units.conj())
    reference = axes[:, -1] * np.exp(1j * np.angle(np.sum(units @ axes[:, -1].conj())))
    return np.asarray(reference * np.sqrt(len(reference)))


def poses(shapes: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (..., 1) centres and factors for which ``centre + factor * reference`` is nearest to each shape."""
    return shapes.mean(axis=-1, keepdims=True), (shapes * reference.conj()).mean(axis=-1, keepdims=True)
