"""A few numbers that tell one feature function from another. Names cannot: all lambdas share one.

Files hold fingerprints, so a change to anything here needs a new format version.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Fingerprint = tuple[float, ...]


@dataclass(frozen=True)
class ProbeSettings:
    cells: tuple[int, int] = (12, 15)  # enough to leave some when a function drops two a side
    least_cell: int = 6  # pixels; functions with tiny cells may still need an image of some size
    tile_sides: tuple[int, ...] = (1, 5, 13)  # pixels, so that there is texture at several scales
    projections: int = 8  # two different outputs are very unlikely to agree in them all
    faint: float = 1e-3  # of the strongest channel; a fainter one may be rounding noise, so is not magnified


PROBE = ProbeSettings()


def fingerprint_of(channels_of: Callable[[np.ndarray], np.ndarray], cell_size: int) -> Fingerprint | None:
    """Summarise the channels of a fixed colour image and of a grey one. None if both are refused."""
    colour = _probe_image(max(cell_size, PROBE.least_cell))
    entries: list[float] = []
    for pixels in (colour, colour[:, :, :1]):
        try:
            channels = channels_of(pixels)
        except Exception:  # a function may serve only grey images or only colour, and fail in any way on the other
            entries += [0.0] * (2 + PROBE.projections)
        else:
            entries += _summary(channels)
    return tuple(round(entry, 4) for entry in entries) if any(entries) else None


def _probe_image(cell: int) -> np.ndarray:
    height, width = (cell * cells for cells in PROBE.cells)
    image = np.zeros((height, width, 3), np.float32)
    for side in PROBE.tile_sides:
        rows, columns = np.arange(height) // side, np.arange(width) // side
        tiles = _noise((rows[-1] + 1, columns[-1] + 1, 3))
        image += tiles[rows][:, columns]
    return image / len(PROBE.tile_sides)


def _summary(channels: np.ndarray) -> list[float]:
    """The number of channels, the log of their strength, and random projections at unit strength."""
    values = channels.reshape(len(channels), -1).astype(np.float64)
    strengths = np.sqrt(np.mean(values**2, axis=1, keepdims=True))
    strongest = float(strengths.max()) or 1.0
    values /= strengths + PROBE.faint * strongest
    signs = np.where(_noise((PROBE.projections, values.size)) < 0.5, -1.0, 1.0)
    projections = np.einsum("ij,j->i", signs, values.ravel()) / math.sqrt(values.size)
    return [float(len(channels)), math.log(strongest), *projections.tolist()]


def _noise(shape: tuple[int, ...]) -> np.ndarray:
    """Uniform values from 0 to 1, by hashing their indices. NumPy's generators may change between releases."""
    state = np.arange(1, math.prod(shape) + 1, dtype=np.uint32)
    for _ in range(3):
        state *= np.uint32(0x9E3779B1)
        state ^= state >> np.uint32(15)
    return (state / 2**32).reshape(shape)
