"""The one layout of spectra.

Spectra are (blocks, planes, 2, BLOCK): the real parts of 16 frequencies, then their imaginary parts, so that SIMD
lanes run across frequencies on any CPU. About half of the frequencies are kept, and the others follow by symmetry.
Lanes past the last frequency repeat the first, so that every lane holds a system that can be solved.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import aligned, ceil_div, check_memory
from fastcf._runtime.jobs import Job, Operand

BLOCK = 16
_GROUP_BYTES = 100 << 10
Shape = tuple[int, int]
Blocks = np.ndarray


class Packing(NamedTuple):
    """How a real plane is read as a complex one, since FFTW's complex transforms are twice as fast as its real ones.

    Two neighbouring columns make one complex column, unless their number is odd. Planes are never mixed, so a
    faint one is as accurate beside a strong one as it is alone. A single column is read as a row.
    """

    rows: int
    columns: int
    width: int  # real columns in a complex one

    @classmethod
    def of(cls, shape: Shape) -> "Packing":
        rows, columns = shape[::-1] if shape[1] == 1 else shape
        return cls(rows, columns, 1) if columns % 2 else cls(rows, columns // 2, 2)

    @property
    def needed_rows(self) -> int:
        """Of the complex transform. Without pairs, the others follow by symmetry."""
        return self.rows if self.width == 2 else self.rows // 2 + 1

    @property
    def kept(self) -> int:
        """How many of the complex transform's first values give the spectrum. With pairs, each gives two."""
        last_row = self.columns if self.rows % 2 and self.rows > 1 else self.columns // 2 + 1
        return self.rows // 2 * self.columns + last_row


@lru_cache(1024)
def frequency_count(shape: Shape) -> int:
    return Packing.of(shape).kept * Packing.of(shape).width


@lru_cache(1024)
def _checked_shape(shape: Shape, planes: int, dtype: Any) -> tuple[int, ...]:
    size = 2 * planes * frequency_count(shape) * np.dtype(dtype).itemsize
    check_memory(f"the spectra of {planes:,} planes of {shape}", size)
    return ceil_div(frequency_count(shape), BLOCK), planes, 2, BLOCK


def new_spectra(shape: Shape, planes: int, dtype: Any) -> Blocks:
    return aligned(_checked_shape(shape, planes, dtype), dtype)


def scratch_spectra(job: Job, shape: Shape, planes: int, dtype: Any, problems: int = 1) -> Operand:
    """With `planes` for each problem."""
    if problems > 1:
        return job.scratch(_checked_shape(shape, problems * planes, dtype), dtype)
    # An odd number of planes keeps one plane's blocks from falling into a single cache set.
    return job.scratch(_checked_shape(shape, planes | 1, dtype), dtype)[:, :planes]


def by_problem(spectra: Operand, problems: int) -> Operand:
    """Independent problems as further blocks, so that a kernel for one problem serves them all."""
    blocks, planes, _, _ = spectra.shape
    return spectra if problems == 1 else spectra.view((blocks * problems, planes // problems, 2, BLOCK))


def problems_at_once(count: int, problem_bytes: int) -> int:
    """How many go through all their steps together, in cache. It is odd for the same reason as above."""
    return min(_GROUP_BYTES // problem_bytes | 1, count)


def by_frequency(values: np.ndarray, shape: Shape) -> np.ndarray:
    """From (blocks, planes, BLOCK) to (planes, frequencies), which start with 0."""
    return values.swapaxes(0, 1).reshape(values.shape[1], -1)[:, : frequency_count(shape)]
