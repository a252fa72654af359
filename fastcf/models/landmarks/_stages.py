"""The regressions that move all the points at once, from the gradients around each (Xiong and De la Torre 2013).

Each stage works in a frame in which the current shape is upright and has a fixed radius.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf.features import crop, dense_hog_of_each
from fastcf.models.landmarks._shape import as_shapes, coordinates, poses


class Scale(NamedTuple):
    """In pixels of a stage's frame."""

    radius: int  # the points' root mean square distance from their centre
    cell_size: int


@dataclass(frozen=True)
class StageSettings:
    """Saved localisers rely on these, so a change needs a new format version."""

    # Patches shrink from 0.9 of the shape's radius to a third of it.
    scales: tuple[Scale, ...] = (Scale(18, 4), Scale(26, 4), Scale(34, 4), Scale(44, 4))
    cells: int = 4  # along each side of a patch
    directions: int = 8  # signed; 12 cost more and gain nothing
    block_size: int = 5  # a little wider than a patch
    slack: float = 0.15  # radii by which a shape may overhang the reference and still have whole patches
    least_radius: float = 1.0  # pixels of the view; a collapsed shape still gets a frame

    @property
    def patch_length(self) -> int:
        return self.cells**2 * self.directions


STAGES = StageSettings()


class Patches(NamedTuple):
    """What a stage sees of N shapes. The point z of a frame lies at ``centre + step * z`` in the view."""

    centres: np.ndarray  # (N, 1) complex
    steps: np.ndarray  # (N, 1) complex
    anchors: np.ndarray  # (N, L) complex: the pixel of the frame that each patch is centred on
    deformations: np.ndarray  # (N, L) complex: the anchors less the reference shape
    gradients: np.ndarray  # (N, L, patch_length)

    def moves_to(self, shapes: np.ndarray) -> np.ndarray:
        """(N, 2L) offsets in the frames, from the anchors to these shapes."""
        return coordinates((shapes - self.centres) / self.steps - self.anchors)

    def moved(self, moves: np.ndarray) -> np.ndarray:
        """The inverse of `moves_to`."""
        return np.asarray(self.centres + self.steps * (self.anchors + as_shapes(moves)))


def projected(gradients: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """(N, L, P): each of (N, L, K) patches under its own point's part of an (L, K, P) projection."""
    return np.asarray(gradients.swapaxes(0, 1) @ projection).swapaxes(0, 1)


def features(gradients: np.ndarray, deformations: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """(N, D) inputs of a regression: the projected patches, then the deformations."""
    appearance = projected(gradients, projection).reshape(len(gradients), -1)
    return np.concatenate([appearance, coordinates(deformations)], axis=1, dtype=np.float32)


def patches_at(views: Sequence[np.ndarray], shapes: np.ndarray, reference: np.ndarray, scale: Scale) -> Patches:
    """Describe (V, G, L) shapes, as V * G rows. The G shapes in a view take the size and angle of the first."""
    centres, factors = poses(shapes[:, 0], reference)
    steps = np.where(np.abs(factors) < STAGES.least_radius, STAGES.least_radius, factors) / scale.radius
    in_frames = (shapes - centres[:, None]) / steps[:, None]
    anchors = np.round(in_frames)

    margin = STAGES.slack * scale.radius + STAGES.cells * scale.cell_size / 2
    outline = coordinates(reference).reshape(-1, 2) * scale.radius
    first = np.floor(outline.min(axis=0) - margin).astype(np.intp)
    last = np.ceil(outline.max(axis=0) + margin).astype(np.intp)
    frames = _frames(views, centres[:, 0], steps[:, 0], first, last)
    histograms = dense_hog_of_each(frames[..., None], STAGES.directions, scale.cell_size, STAGES.block_size, True)
    cells = _cells_around(histograms, anchors.reshape(len(views), -1) - complex(*first), scale.cell_size)

    deformations = anchors - np.round(in_frames.mean(axis=2, keepdims=True)) - scale.radius * reference
    _, per_view, n_points = shapes.shape
    return Patches(
        centres.repeat(per_view, axis=0),
        steps.repeat(per_view, axis=0),
        anchors.reshape(-1, n_points),
        deformations.reshape(-1, n_points),
        np.sqrt(cells, out=cells).reshape(-1, n_points, STAGES.patch_length),
    )


def _frames(
    views: Sequence[np.ndarray], centres: np.ndarray, steps: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """(N, rows, columns): the pixels of each frame from the (x, y) `first` to `last`."""
    columns, rows = (last - first + 1).tolist()
    middles = centres + steps * complex(*(first + last) / 2) + complex(0.5, 0.5)  # boxes are on pixel edges
    half_diagonals = np.abs(steps) * complex(columns, rows) / 2
    boxes = coordinates(np.column_stack([middles - half_diagonals, middles + half_diagonals]))
    angles = (-np.angle(steps, deg=True)).tolist()
    return np.array(
        [crop(view, box, (rows, columns), angle) for view, box, angle in zip(views, boxes, angles, strict=True)]
    )


def _cells_around(histograms: np.ndarray, anchors: np.ndarray, cell_size: int) -> np.ndarray:
    """(N, L, patch_length) values of (N, K, rows, columns) histograms, on a square lattice around each anchor."""
    count, directions, rows, columns = histograms.shape
    lattice = np.arange(STAGES.cells) * cell_size - (STAGES.cells - 1) * cell_size // 2
    x = (anchors.real.astype(np.intp)[:, :, None] + lattice).clip(0, columns - 1)
    y = (anchors.imag.astype(np.intp)[:, :, None] + lattice).clip(0, rows - 1)
    positions = (y[:, :, :, None] * columns + x[:, :, None, :]).reshape(count, -1)
    planes = histograms.reshape(count, directions, -1)
    cells = np.array([its_planes.take(at, axis=1).T for its_planes, at in zip(planes, positions, strict=True)])
    return cells.reshape(*anchors.shape, -1)
