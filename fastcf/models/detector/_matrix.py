"""Products with a fixed matrix. BLAS would start threads of its own, and takes a millisecond to hold back."""

import numpy as np

from fastcf._runtime import aligned, ceil_div
from fastcf.models.detector._dispatch import refine_kernels


class Matrix:
    """A float32 (depth, columns) matrix. A row's product does not depend on the rows that come with it."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        self._panels: dict[int, np.ndarray] = {}  # by width, which follows the instruction set

    def times(self, rows: np.ndarray) -> np.ndarray:
        """Return ``rows @ values``, for float32 rows that are each contiguous."""
        depth, columns = self._values.shape
        if rows.shape[1] != depth:
            raise ValueError(f"rows must have {depth} values, got {rows.shape[1]}")
        if rows.strides[1] != rows.itemsize:
            rows = np.ascontiguousarray(rows)
        out = np.empty((len(rows), columns), np.float32)
        refine_kernels.multiply(rows, self._packed(refine_kernels.PANEL), out)
        return out

    def _packed(self, width: int) -> np.ndarray:
        if width not in self._panels:
            depth, columns = self._values.shape
            count = ceil_div(columns, width)
            padded = np.pad(self._values, ((0, 0), (0, count * width - columns)))
            panels = aligned((count, depth, width), np.float32)
            panels[...] = padded.reshape(depth, count, width).transpose(1, 0, 2)
            self._panels[width] = panels
        return self._panels[width]
