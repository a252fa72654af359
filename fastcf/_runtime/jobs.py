"""Python plans a job once, and compiled code runs it.

A function marked `compiled` is not run on its arrays. It is run once for each layout of them, on `Operand`s, to
record loops and calls of kernels. Each call then hands that record and the arrays to `_runner.pyx`.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from fastcf._runtime import _runner
from fastcf._runtime._runner import Varying
from fastcf._runtime.checks import check_memory
from fastcf._runtime.cores import usable_cores
from fastcf._runtime.forks import after_fork
from fastcf._runtime.memory import CACHE_LINE, ceil_div, round_up
from fastcf._runtime.operands import FIRST_ARGUMENT, NOWHERE, OWN_SCRATCH, SCRATCH, Operand, Part, numbers, views
from fastcf._runtime.threads import available_threads

__all__ = ["Data", "Job", "Operand", "Part", "Varying", "compiled", "forget_plans", "numbers", "planner", "views"]

Planner = TypeVar("Planner", bound=Callable)
Data = Any  # a field that holds an array or a float, and its `Operand` while a job is recorded

# What a kernel returns. STOP leaves a `Job.repeat`, and REFUSE ends the job, whose call then returns False.
GO_ON, STOP, REFUSE, OUT_OF_BOUNDS = range(4)
_CALL, _LOOP, _REPEAT = range(3)
_MOST_ARGUMENTS, _MOST_OPERANDS, _MOST_LOOPS = 24, 16, 12  # as in _runner.pyx
_MOST_PLANS = 256  # that one function keeps
_WORTH_A_THREAD = 3000  # nanoseconds of a loop
_LONGEST_PIECE = 1e8  # nanoseconds; Ctrl-C is heard between pieces
_PIECES_A_THREAD = 8  # so that a thread which is held up costs the others little
_GUARD_BYTES = 4 * CACHE_LINE  # round each scratch array, for kernels that work in whole vectors

_forgetters: list[Callable[[], None]] = []
after_fork(_runner.forget_team)


class Job:
    """The record of one job."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._most_sharers = 1
        self._steps: list[list[int]] = []
        self._operands: list[list[int]] = []
        self._kept: list[object] = []
        self._depth = 0
        self._base = SCRATCH
        self._used = {SCRATCH: _GUARD_BYTES, OWN_SCRATCH: _GUARD_BYTES}
        self._most_used = dict(self._used)

    def threads_for(self, nanoseconds: float) -> int:
        """How many would share a loop of roughly this length. Inside a shared loop, one."""
        return int(min(self._threads, max(nanoseconds / _WORTH_A_THREAD, 1))) if self._base == SCRATCH else 1

    def scratch(self, shape: tuple[int, ...], dtype: Any) -> Operand:
        """An array that holds anything, and lasts until its block ends. In a shared loop each thread has its own."""
        array = Operand(self._base, self._used[self._base], shape, dtype)
        check_memory(f"a work array of shape {shape}", array.size * array.itemsize)
        self._used[self._base] += round_up(array.size * array.itemsize, CACHE_LINE) + _GUARD_BYTES
        self._most_used[self._base] = max(self._most_used[self._base], self._used[self._base])
        return array

    def operand(self, value: Operand | np.ndarray | float) -> Operand:
        """An array or a float becomes a constant of the job, and a whole number the `numbers` below it."""
        if isinstance(value, Operand | int):
            return numbers(int(value)) if isinstance(value, int) else value
        self._kept.append(array := np.asarray(value))
        return Operand(NOWHERE, _runner.address(array), array.shape, array.dtype, array.strides)

    def call(self, kernel: Any, *arguments: Operand | np.ndarray | float, keep: object = None) -> None:
        """Call a Cython kernel by its address, or a Numba kernel."""
        operands = [self.operand(each) for each in arguments]
        self._kept.append(keep)
        self._add_step(_CALL, kernel if isinstance(kernel, int) else kernel.address(operands), operands, (0, 0, 0, 0))

    def each(self, over: Operand | int, step: int = 1, axis: int = 0) -> Any:
        """A block that runs for each `step` items of an axis, in order. It gives their `Part`."""
        return self._block(_LOOP, 1, over, step, axis)

    def shared(self, over: Operand | int, nanoseconds: float, step: int | None = None, axis: int = 0) -> Any:
        """As `each`, but threads share the pieces if the whole would take one of them long enough."""
        threads = self.threads_for(nanoseconds)
        pieces = (_PIECES_A_THREAD * threads if threads > 1 else 1) + int(nanoseconds / _LONGEST_PIECE)
        length = self.operand(over).shape[axis]
        step = step or ceil_div(length, pieces)
        return self._block(_LOOP, min(threads, ceil_div(length, step)), over, step, axis)

    def scope(self) -> Any:
        """A block that runs once. Its scratch is free again afterwards, and `STOP` leaves it."""
        return self.each(1)

    def repeat(self) -> Any:
        """A block that runs until one of its own calls returns `STOP`."""
        return self._block(_REPEAT, 1, 1, 1, 0)

    @contextmanager
    def _block(self, kind: int, threads: int, over: Operand | int, step: int, axis: int) -> Iterator[Part]:
        self._depth += 1
        part = Part(self._depth, step, step)
        first, base, used = len(self._steps), self._base, dict(self._used)
        self._add_step(kind, threads, [self.operand(over)], (axis, *part))
        self._most_sharers = max(self._most_sharers, threads)
        self._base = OWN_SCRATCH if threads > 1 else base
        yield part
        self._steps[first][1] = len(self._steps) - first
        self._depth, self._base, self._used = self._depth - 1, base, used

    def _add_step(self, kind: int, target: int, operands: list[Operand], cut: tuple[int, ...]) -> None:
        assert len(operands) <= _MOST_OPERANDS and self._depth < _MOST_LOOPS
        self._steps.append([kind, 1, target, len(self._operands), len(operands), *cut])
        self._operands += [operand.fields() for operand in operands]

    def program(self) -> tuple:
        tables = [np.array(table, np.intp).tobytes() for table in (self._steps, self._operands)]
        return *tables, self._most_sharers, self._most_used[SCRATCH], self._most_used[OWN_SCRATCH], self._kept


def compiled(record: Callable[..., None]) -> Callable[..., bool]:
    """Turn ``record(job, *arguments)`` into a function of the arguments, which is False if a kernel refused them.

    Arrays, floats and `Varying` values, within tuples too, reach `record` as operands. It may depend on all others.
    """
    programs: dict[tuple, Any] = {}
    _forgetters.append(programs.clear)

    def plan(key: tuple, arguments: tuple) -> tuple:
        _runner.configure(_cores(), threading.main_thread().ident)
        job = Job(min(available_threads(), _cores()))
        record(job, *_with_operands(arguments, itertools.count(FIRST_ARGUMENT)))
        for oldest in list(programs)[:-_MOST_PLANS]:
            programs.pop(oldest, None)
        program = programs[key] = job.program()
        return program

    return lambda *arguments: _runner.run_job(programs, plan, available_threads(), arguments)


def _with_operands(value: Any, bases: Iterator[int]) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_with_operands(each, bases) for each in value])
    if isinstance(value, np.ndarray):
        return Operand(next(bases), 0, value.shape, value.dtype, None if value.flags.c_contiguous else value.strides)
    if isinstance(value, Varying):
        axes, dtype = (1, np.uint8) if type(value.value) is int else (value.value.ndim, value.value.dtype)
        return Operand(next(bases) + _MOST_ARGUMENTS, 0, (1 << 30,) * axes, dtype, (0,) * axes)
    return Operand(next(bases), 0, (), np.float64) if isinstance(value, float) else value


def planner(function: Planner) -> Planner:
    """Keep the results until `forget_plans`."""
    cached = lru_cache(_MOST_PLANS)(function)
    _forgetters.append(cached.cache_clear)
    return cached  # type: ignore[return-value]


def forget_plans() -> None:
    for forget in _forgetters:
        forget()


_cores = planner(usable_cores)
