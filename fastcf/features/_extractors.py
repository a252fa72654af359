"""Channels on a grid of cells laid anywhere over an image, from FHOG or from the user's own function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastcf._runtime import cached_property, check_magnitude, check_memory, numeric, same_features, whole_number
from fastcf.features._fingerprint import Fingerprint, fingerprint_of
from fastcf.features._hog import FHOG_CHANNELS, FHOG_MIRROR, MAX_CELL_SIZE, fhog, fill_fhog
from fastcf.features._resampling import Octaves
from fastcf.geometry import Grid

Features = str | Callable[[np.ndarray], np.ndarray]

_BORDER_CELLS = 2  # a function may drop this many on each side; FHOG drops one


def extractor_name(function: Callable) -> str:
    """Its `__name__`; for an object, that of its class; for a partial, with its plain arguments too."""
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    if not isinstance(function, partial):
        return "own fhog" if name == "fhog" and function is not fhog else name
    given = [*enumerate(function.args), *sorted(function.keywords.items())]
    arguments = [f"{key}={value!r}" for key, value in given if isinstance(value, int | float | str)]
    return f"{name}({', '.join(arguments)})"


def plain_image(pixels: np.ndarray) -> np.ndarray:
    """A float32 (H, W) or (H, W, 3) copy from 0 to 1, as users' functions expect. They may overwrite it."""
    image = np.array(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels, np.float32, order="C")
    if pixels.dtype.kind == "u":
        image /= np.iinfo(pixels.dtype).max
    return image


class Extractor:
    """A user's function from an image to (K, rows, columns) channels, one value every `cell_size` pixels."""

    is_fhog = False
    border = _BORDER_CELLS  # that a crop needs round the cells that are wanted

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], cell_size: int) -> None:
        self.function = function
        self.cell_size = whole_number("cell_size", cell_size, most=MAX_CELL_SIZE)

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        """A summary of the function's output on fixed images. FHOG needs none."""
        return None if self.is_fhog else fingerprint_of(self.of_image, self.cell_size)

    @property
    def settings(self) -> dict[str, Any]:
        """What statistics record, so that they are never mixed with those of other channels."""
        settings: dict[str, Any] = {"name": extractor_name(self.function), "cell_size": self.cell_size}
        if self.fingerprint is not None:
            settings["fingerprint"] = self.fingerprint
        return settings

    def same_channels_as(self, other: "Extractor") -> bool:
        """Whether both have one function, or copies of it such as pickling makes, and one cell size."""
        if self.function == other.function:
            return self.cell_size == other.cell_size
        if self.fingerprint is None or other.fingerprint is None:
            return False
        return same_features(self.settings, other.settings)

    def of_image(self, pixels: np.ndarray) -> np.ndarray:
        """The checked channels of an image at its own size."""
        channels = numeric("the result of features", self.function(plain_image(pixels)), {3: "(K, rows, columns)"})
        check_magnitude("the result of features", max(float(channels.max()), -float(channels.min())))
        extra = np.subtract(channels.shape[1:], np.floor_divide(pixels.shape[:2], self.cell_size))
        if extra.min() < -2 * _BORDER_CELLS or extra.max() > 1:
            raise ValueError(
                f"features must give one value every cell_size={self.cell_size} pixels, but turned an image of "
                f"{pixels.shape[:2]} into channels of {channels.shape[1:]}; set cell_size to match it"
            )
        return channels

    def of_crops(self, crops: np.ndarray, shape: tuple[int, int], mean: np.ndarray) -> np.ndarray:
        """The float32 channels, less `mean`, of the middle `shape` cells of (n, H, W, 1 or 3) crops."""
        channels = _middle(self._of_batch(crops), *shape)
        check_channels(channels.shape[1], len(mean))
        return np.subtract(channels, mean[:, None, None], dtype=np.float32)

    def _of_batch(self, crops: np.ndarray) -> np.ndarray:
        return np.stack([self.of_image(pixels) for pixels in crops])

    def on_grid(self, image: Octaves, cells: Grid) -> np.ndarray:
        """Float32 channels with one value for each of `cells`."""
        seen = cells.grown(_BORDER_CELLS)
        check_memory("this pyramid level", 12 * seen.rows * seen.columns * self.cell_size**2)
        pixels = image.sample(seen.divided(self.cell_size))
        return _middle(self.of_image(pixels), cells.rows, cells.columns).astype(np.float32)

    def fill(self, image: Octaves, cells: Grid, out: np.ndarray) -> None:
        """Write `on_grid` into `out`, whose rows are contiguous."""
        copy_channels(self.on_grid(image, cells), out)


class _Fhog(Extractor):
    """FHOG resamples as it reads, and takes a batch at once."""

    is_fhog = True

    def of_image(self, pixels: np.ndarray) -> np.ndarray:
        return fhog(pixels, self.cell_size)

    def _of_batch(self, crops: np.ndarray) -> np.ndarray:
        return fhog(crops, self.cell_size)

    def on_grid(self, image: Octaves, cells: Grid) -> np.ndarray:
        check_memory("this pyramid level", 4 * FHOG_CHANNELS * cells.rows * cells.columns)
        channels = np.empty((FHOG_CHANNELS, cells.rows, cells.columns), np.float32)
        self.fill(image, cells, channels)
        return channels

    def fill(self, image: Octaves, cells: Grid, out: np.ndarray) -> None:
        check_channels(FHOG_CHANNELS, len(out))
        fill_fhog(*image.source(cells.grown(1).divided(self.cell_size)), self.cell_size, out)


def _middle(channels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    top = (channels.shape[-2] - rows) // 2
    left = (channels.shape[-1] - columns) // 2
    return channels[..., top : top + rows, left : left + columns]


def check_channels(given: int, wanted: int) -> None:
    """Refuse a number of channels that the model does not have."""
    if given != wanted:
        raise ValueError(f"features gave {given} channels for this image, but the model has {wanted}")


def copy_channels(channels: np.ndarray, out: np.ndarray) -> None:
    """Copy into `out`, without letting one channel broadcast to many."""
    check_channels(len(channels), len(out))
    out[...] = channels


def mirror_fhog(channels: np.ndarray) -> np.ndarray:
    """The (..., 31, rows, columns) channels that the mirrored image would have."""
    return channels[..., FHOG_MIRROR, :, ::-1]


def as_extractor(features: Features, cell_size: int) -> Extractor:
    """Check the `features` and `cell_size` that a user gave."""
    if features is fhog or (isinstance(features, str) and features == "fhog"):
        return _Fhog(fhog, cell_size)
    if not callable(features):
        raise ValueError(f"features must be 'fhog' or a function from an image to channels, got {features!r}")
    return Extractor(features, cell_size)
