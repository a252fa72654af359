"""Python plans a job once, and compiled code runs it.

A function marked `compiled` is not run on its arrays. It is run once for each layout of them, on `Operand`s, to
record loops and calls of kernels. Each call then hands that record and the arrays to `_runner.pyx`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache, wraps
from typing import Any, TypeVar

import numpy as np

from fastcf._runtime import _runner
from fastcf._runtime.checks import check_memory
from fastcf._runtime.cores import usable_cores
from fastcf._runtime.forks import after_fork
from fastcf._runtime.memory import CACHE_LINE, ceil_div, round_up
from fastcf._runtime.operands import FIRST_ARGUMENT, NOWHERE, OWN_SCRATCH, SCRATCH, Operand, Part, numbers
from fastcf._runtime.threads import available_threads

Planner = TypeVar("Planner", bound=Callable)

_CALL, _LOOP, _SHARED_LOOP, _REPEAT = range(4)
_MOST_ARGUMENTS, _MOST_OPERANDS, _MOST_LOOPS = 24, 16, 8  # as in _runner.pyx
_UNKNOWN_LENGTH = 1 << 30
_MOST_PLANS = 256  # that one function keeps
_WORTH_A_THREAD = 15_000  # nanoseconds of work
_PIECES_A_THREAD = 8  # so that a thread which is held up costs the others little
_GUARD_BYTES = 4 * CACHE_LINE  # round each scratch array, for kernels that work in whole vectors

_forgetters: list[Callable[[], None]] = []
after_fork(_runner.forget_team)


class Outcome(IntEnum):
    """What a kernel returns."""

    GO_ON = 0
    STOP = 1  # leave the innermost `Job.repeat`
    REFUSE = 2  # end the job, whose call then returns False
    OUT_OF_BOUNDS = 3


class Job:
    """The record of one job."""

    def __init__(self, most_threads: int) -> None:
        self.threads = 1
        self._most_threads = most_threads
        self._nanoseconds = 0.0
        self._steps: list[list[int]] = []
        self._operands: list[list[int]] = []
        self._kept: list[object] = []
        self._depth = 0
        self._base = SCRATCH
        self._used = {SCRATCH: _GUARD_BYTES, OWN_SCRATCH: _GUARD_BYTES}
        self._most_used = dict(self._used)

    def expect(self, nanoseconds: float) -> None:
        """Add to the time that one thread would take, roughly. Steps are shared by what has been said before them."""
        self._nanoseconds += nanoseconds
        self.threads = int(min(self._most_threads, max(self._nanoseconds / _WORTH_A_THREAD, 1)))

    @property
    def sharers(self) -> int:
        """How many threads a loop begun here would be shared among."""
        return self.threads if self._base == SCRATCH else 1

    def scratch(self, shape: tuple[int, ...], dtype: Any) -> Operand:
        """An array that holds anything, and lasts until its block ends. In a shared loop each thread has its own."""
        array = Operand(self._base, self._used[self._base], shape, dtype)
        check_memory(f"a work array of shape {shape}", array.size * array.itemsize)
        self._used[self._base] += round_up(array.size * array.itemsize, CACHE_LINE) + _GUARD_BYTES
        self._most_used[self._base] = max(self._most_used[self._base], self._used[self._base])
        return array

    def scratch_for(self, part: Part, total: int, item: tuple[int, ...], dtype: Any) -> Operand:
        """Scratch with as many items as this part of `total` has, so fewer in a loop's last piece."""
        array = self.scratch((min(part.length, total), *item), dtype)
        return array.following(part, total)

    def call(self, kernel: Any, *operands: Operand | np.ndarray | float, keep: object = None) -> None:
        """Call a Cython kernel by its address, or a Numba kernel."""
        assert len(operands) <= _MOST_OPERANDS
        stand_ins = [self.operand(each) for each in operands]
        address = kernel if isinstance(kernel, int) else kernel.address(stand_ins)
        self._kept.append(keep)
        self._add_step(_CALL, address, stand_ins, (0, 0, 0, 0))

    def each(self, over: Operand | int, step: int = 1, axis: int = 0) -> Any:
        """A block that runs for each `step` items of an axis, in order. It gives their `Part`."""
        return self._block(_LOOP, over, step, axis)

    def shared(self, over: Operand | int, step: int | None = None) -> Any:
        """As `each`, but threads take the pieces in any order, unless this is inside such a loop already."""
        if step is None:
            pieces = 1 if self.sharers == 1 else _PIECES_A_THREAD * self.sharers
            step = ceil_div(over if isinstance(over, int) else len(over), pieces)
        return self._block(_SHARED_LOOP if self.sharers > 1 else _LOOP, over, step)

    def repeat(self) -> Any:
        """A block that runs until one of its own calls returns `Outcome.STOP`."""
        return self._block(_REPEAT, 1, 1)

    @contextmanager
    def _block(self, kind: int, over: Operand | int, step: int, axis: int = 0) -> Iterator[Part]:
        self._depth += 1
        assert self._depth < _MOST_LOOPS
        part = Part(self._depth, step, step)
        first, base, used = len(self._steps), self._base, dict(self._used)
        self._add_step(kind, 0, [self.operand(over)], (axis, *part))
        if kind == _SHARED_LOOP:
            self._base = OWN_SCRATCH
        yield part
        self._steps[first][1] = len(self._steps) - first
        self._depth, self._base, self._used = self._depth - 1, base, used

    def _add_step(self, kind: int, kernel: int, operands: list[Operand], cut: tuple[int, ...]) -> None:
        self._steps.append([kind, 1, kernel, len(self._operands), len(operands), *cut])
        self._operands += [operand.fields() for operand in operands]

    def operand(self, value: Operand | np.ndarray | float) -> Operand:
        """An array or a float becomes a constant of the job, and a whole number the `numbers` below it."""
        if isinstance(value, Operand):
            return value
        if isinstance(value, int):
            return numbers(value)
        array = np.asarray(value)
        self._kept.append(array)
        return Operand(NOWHERE, _runner.address(array), array.shape, array.dtype, array.strides)

    def program(self) -> _runner.Program:
        steps, operands = (np.array(table, np.intp) for table in (self._steps, self._operands))
        return _runner.Program(
            steps, operands, self.threads, self._most_used[SCRATCH], self._most_used[OWN_SCRATCH], self._kept
        )


def compiled(record: Callable[..., None]) -> Callable[..., bool]:
    """Turn ``record(job, *arguments)`` into a function of the arguments, which is False if a kernel refused them.

    Arrays, floats and `Varying` values reach `record` as operands. It may depend on the values of all others.
    """
    programs: dict[tuple, _runner.Program] = {}
    _forgetters.append(programs.clear)

    @wraps(record)
    def run(*arguments: Any) -> bool:
        key = (available_threads(), _runner.signature(arguments))
        program = programs.get(key)
        if program is None:
            program = _recorded(record, arguments, key[0])
            for oldest in list(programs)[:-_MOST_PLANS]:
                programs.pop(oldest, None)
            programs[key] = program
        return program.run(arguments, threading.main_thread().ident)

    return run


def _recorded(record: Callable[..., None], arguments: tuple, threads: int) -> _runner.Program:
    assert len(arguments) <= _MOST_ARGUMENTS
    cores = _cores()
    _runner.allow_cores(cores)
    job = Job(min(threads, cores))
    record(job, *(_argument(FIRST_ARGUMENT + index, value) for index, value in enumerate(arguments)))
    return job.program()


def _argument(base: int, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return Operand(base, 0, value.shape, value.dtype, None if value.flags.c_contiguous else value.strides)
    if isinstance(value, _runner.Varying):
        axes, dtype = (1, np.uint8) if type(value.value) is int else (value.value.ndim, value.value.dtype)
        return Operand(base + _MOST_ARGUMENTS, 0, (_UNKNOWN_LENGTH,) * axes, dtype, (0,) * axes)
    return Operand(base, 0, (), np.float64) if type(value) is float else value


def planner(function: Planner) -> Planner:
    """Keep the results until `forget_plans`."""
    cached = lru_cache(_MOST_PLANS)(function)
    _forgetters.append(cached.cache_clear)
    return cached  # type: ignore[return-value]


def forget_plans() -> None:
    for forget in _forgetters:
        forget()


_cores = planner(usable_cores)
