"""Stand-ins for arrays while a job is recorded. Their addresses and their loops' counters come when it runs."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime._runner import address

NOWHERE, SCRATCH, OWN_SCRATCH, FIRST_ARGUMENT = range(4)  # what an address counts from, as in _runner.pyx
_AXES, _MOST_CUTS = 4, 6


class Part(NamedTuple):
    """The slice that a loop is at: `length` items from `step` times its counter on. Loop 0 stays at 1."""

    loop: int
    step: int
    length: int

    def times(self, items: int) -> "Part":
        """The same slice, of an axis that has this many items for each of the loop's."""
        return Part(self.loop, self.step * items, self.length * items)


class Operand:
    """Takes slices and `Part`s as an array takes slices. Its `shape` is the largest that it will have."""

    def __init__(
        self, base: int, offset: int, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...] | None = None
    ) -> None:
        self.base = base
        self.offset = offset
        self.shape = self._uncut_shape = shape
        self.dtype: np.dtype = np.dtype(dtype)
        self.itemsize = self.dtype.itemsize
        self.strides = strides or tuple(self.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self._cuts: tuple[tuple[int, ...], ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> "Operand":
        result = Operand(self.base, self.offset, self._uncut_shape, self.dtype, self.strides)
        result._cuts = self._cuts
        shape = list(self.shape)
        for axis, part in enumerate(key if type(key) is tuple else (key,)):
            if part == slice(None):
                continue
            if isinstance(part, slice):
                start, stop, _ = part.indices(shape[axis])
                part = Part(0, start, stop - start)
            shape[axis] = min(shape[axis], part.length)
            result._cuts += ((axis, *part),)
        result.shape = tuple(shape)
        return result

    @property
    def pitches(self) -> tuple[int, ...]:
        """The strides in items, of scratch. Those of a caller's array need not be whole."""
        assert self.base in (SCRATCH, OWN_SCRATCH)
        return tuple(stride // self.itemsize for stride in self.strides)

    def view(self, shape: tuple[int, ...], pitches: tuple[int, ...] | None = None, dtype: Any = None) -> "Operand":
        """The same memory in another shape, contiguous or with these pitches."""
        assert not self._cuts
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        return Operand(self.base, self.offset, shape, dtype, pitches and tuple(n * dtype.itemsize for n in pitches))

    def corner(self, rows: int, columns: int) -> "Operand":
        """Of each plane. Unlike a slice, it can be viewed in another shape."""
        return self.view((len(self), rows, columns), self.pitches)

    def rearranged(self, *axes: int | None) -> "Operand":
        """With its axes in this order, and a new one of length 1 for each None."""
        shape, uncut_shape, strides = (
            tuple(filler if axis is None else sizes[axis] for axis in axes)
            for sizes, filler in ((self.shape, 1), (self._uncut_shape, 1), (self.strides, 0))
        )
        result = Operand(self.base, self.offset, uncut_shape, self.dtype, strides)
        result.shape = shape
        result._cuts = tuple((axes.index(axis), *part) for axis, *part in self._cuts)
        return result

    def fields(self) -> list[int]:
        """As the runner's struct has them."""
        assert len(self.shape) <= _AXES and len(self._cuts) <= _MOST_CUTS
        unused = (0,) * (_AXES - len(self.shape))
        cuts = sum(self._cuts, ()) + (0, 0, 0, 0) * (_MOST_CUTS - len(self._cuts))
        view = (self.offset, self.itemsize, *self._uncut_shape, *unused, *self.strides, *unused)
        return [*view, self.base, len(self._cuts), *cuts]


def numbers(count: int) -> Operand:
    """Like ``range(count)``. A kernel finds the first number of a slice in place of its address."""
    return Operand(NOWHERE, 0, (count,), np.uint8)


def views(arrays: list[np.ndarray]) -> np.ndarray:
    """A table of the `View`s of arrays with four axes, for one job to read them all. The caller keeps them alive."""
    return np.array([(address(each), each.itemsize, *each.shape, *each.strides) for each in arrays], np.intp)
