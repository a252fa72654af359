"""What the algorithms for correlation share. Each is the fastest at some sizes, and estimates its own time."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastcf._runtime import SimdModule, check_memory, contiguous

correlate_kernels = SimdModule("fastcf.correlation._correlate")


class Sizes(NamedTuple):
    """Of a correlation of (N, K, H, W) channels with (R, K, m, n) filters, which gives (N, R, rows, columns)."""

    samples: int
    filters: int
    channels: int
    m: int
    n: int
    rows: int
    columns: int
    itemsize: int
    mode: str = "valid"

    @property
    def span(self) -> tuple[int, int]:
        """The rows and columns of the channels, padding included, that the responses cover."""
        return self.rows + self.m - 1, self.columns + self.n - 1

    @property
    def margin(self) -> tuple[int, int]:
        """The rows above the channels and the columns to their left that the first response covers."""
        return {"same": (self.m // 2, self.n // 2), "full": (self.m - 1, self.n - 1)}.get(self.mode, (0, 0))


class Algorithm(ABC):
    """Subclasses are frozen dataclasses of their settings, so that prepared filters can be kept under them."""

    def prepare(self, bank: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The filters in the form that `run` takes."""
        return contiguous(bank, dtype)

    def prepare_time(self, sizes: Sizes) -> float:
        """Roughly, in nanoseconds."""
        return 0

    @abstractmethod
    def run_time(self, sizes: Sizes) -> float: ...

    @abstractmethod
    def run(self, sizes: Sizes, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> bool:
        """Fill `out`, and say whether its values are finite."""


def padded(x: np.ndarray, sizes: Sizes) -> np.ndarray:
    """The channels whose valid responses are those of the mode."""
    if sizes.mode == "valid":
        return x
    height, width = x.shape[2:]
    shape = (sizes.samples, sizes.channels, *sizes.span)
    check_memory("the padded channels", sizes.itemsize * np.prod(shape, dtype=float))
    top, left = sizes.margin
    result = np.zeros(shape, x.dtype)
    result[:, :, top : top + height, left : left + width] = x
    if sizes.mode == "circular":
        result[:, :, height:, :width] = x[:, :, : sizes.m - 1]
        result[:, :, :, width:] = result[:, :, :, : sizes.n - 1]
    return result
