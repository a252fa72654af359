"""pyFFTW plans in a bounded cache.

Every plan is a batch of complex 2-D transforms, each of which carries two real planes: FFTW runs those at
twice the speed of its real transforms.
"""

import math
import os
import threading
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from fastcf._runtime.checks import check_memory, number
from fastcf._runtime.memory import aligned, cached_property
from fastcf._runtime.simd import SimdModule

correlate_kernels = SimdModule("fastcf.correlation._correlate")

LANES = 16  # a kernel may read this far past either end of a buffer
_MAX_PLANS, _MAX_BYTES = 128, 64 << 20
# FFTW has straight-line code for these lengths. Down the rows, its estimated plans for others are 2-4x slower.
_CODELETS = (*range(1, 17), 20, 25, 32, 64, 128)

_lock = threading.Lock()
_idle: list["Plan"] = []  # least recently used first
_idle_bytes = 0
_planning_seconds = 0.0


def fast_length(least: int) -> int:
    """The smallest quick transform length of at least `least`."""
    if least <= 32:
        return next(length for length in _CODELETS if length >= least)
    unit = 1 << (least - 1).bit_length() - 3
    return next(unit * factor for factor in (5, 6, 8) if unit * factor >= least)


@cache
def _coprime_factors(length: int) -> tuple[int, int]:
    """Two codelet lengths whose 2-D transform is a permutation of this one (Good and Thomas), if any."""
    for a in _CODELETS:
        if length % a == 0 and length // a in _CODELETS and math.gcd(a, length // a) == 1:
            return a, length // a
    return 1, length


@cache
def fast_rows(least: int) -> int:
    """As `fast_length`, for rows: a plan may reorder them, which makes more lengths quick."""
    quick = (length for length in range(least, fast_length(least)) if _coprime_factors(length)[0] > 1)
    return next(quick, fast_length(least))


def _matrix_is_faster(length: int, itemsize: int) -> bool:
    """FFTW has no SIMD code for large prime factors, and little for short lengths without a codelet."""
    rest = length
    for prime in (2, 3, 5, 7, 11, 13):
        while rest % prime == 0:
            rest //= prime
    fftw = 0.2 * min(rest, 60) if rest > 1 else 1.2 * (length < 32 and length not in _CODELETS)  # ns a point
    lanes = 4 * correlate_kernels.TILE[1] // itemsize
    return 0.3 * -(-length // lanes) < fftw


def _dft_matrix(length: int, sign: int, real: np.dtype) -> np.ndarray:
    turns = np.outer(np.arange(length), np.arange(length)) % length / length
    return np.exp(sign * 2j * np.pi * turns).astype(np.result_type(real, np.complex64)).view(real)[None]


class Plan:
    """Transforms between its own two buffers. Use it in a ``with`` block, which returns it to the cache.

    `space` and `frequency` are (batch, rows, pitch) complex arrays; columns from ``shape[1]`` on are slack.
    Row y of a plane lives in row ``space_rows[y]``, and frequency k in row ``frequency_rows[k]``.
    Only the first `used` columns of `space` may be non-zero going in, and only they are right coming out.
    Either transform destroys its input, and neither is normalised.
    """

    def __init__(self, batch: int, shape: tuple[int, int], dtype: type, used: int) -> None:
        self.key, self.batch, self.shape = (batch, shape, dtype, used), batch, shape
        rows, columns = shape
        pitch = columns // 4 * 4 + 4  # room for one more column; it also keeps rows out of one cache set
        a, b = _coprime_factors(rows)
        index = np.arange(rows)
        self.space_rows = index % a * b + index % b
        self.frequency_rows = np.argsort((index // b * b + index % b * a) % rows)
        complex_type = np.result_type(dtype, np.complex64)
        check_memory(f"transforms of {shape}", 2 * batch * rows * pitch * complex_type.itemsize)
        memory = aligned((2, batch * rows * pitch + 2 * LANES), complex_type, zeroed=True)
        self.space, self.frequency = (half[LANES:-LANES].reshape(batch, rows, pitch) for half in memory)
        self.space_reals, self.frequency_reals = self.space.view(dtype), self.frequency.view(dtype)
        self.nbytes = memory.nbytes
        self._columns = self.space.reshape(batch, a, b, pitch)[..., :used]

    def _down(self, sign: int) -> Callable[[], None]:
        rows, used = self.shape[0], self._columns.shape[3]
        if self._columns.shape[1] == 1 and _matrix_is_faster(rows, self.space.itemsize):
            planes = self.space_reals
            return partial(correlate_kernels.matmul, _dft_matrix(rows, sign, planes.dtype), planes, planes, rows, used)
        return _plan(self._columns, self._columns, (1, 2), sign)

    def _across(self, source: np.ndarray, target: np.ndarray, sign: int) -> Callable[[], None]:
        columns, real = self.shape[1], self.space_reals.dtype
        if _matrix_is_faster(columns, self.space.itemsize):
            matrix = _dft_matrix(columns, sign, real)
            return partial(correlate_kernels.matmul, source.view(real), matrix, target.view(real), columns, columns)
        return _plan(source[..., :columns], target[..., :columns], (2,), sign)

    @cached_property
    def forward_down(self) -> Callable[[], None]:
        """Call it to transform `space` in place, down its columns only."""
        return self._down(-1)

    @cached_property
    def backward_down(self) -> Callable[[], None]:
        return self._down(1)

    @cached_property
    def _forward_across(self) -> Callable[[], None]:
        return self._across(self.space, self.frequency, -1)

    @cached_property
    def _backward_across(self) -> Callable[[], None]:
        return self._across(self.frequency, self.space, 1)

    def forward(self) -> None:
        """Transform `space` into `frequency`."""
        self.forward_down()
        self._forward_across()

    def backward(self) -> None:
        """Transform `frequency` into `space`."""
        self._backward_across()
        self.backward_down()

    def __enter__(self) -> "Plan":
        return self

    def __exit__(self, *error: object) -> None:
        global _idle_bytes
        if self.nbytes <= _MAX_BYTES:
            with _lock:
                _idle.append(self)
                _idle_bytes += self.nbytes
                while len(_idle) > _MAX_PLANS or _idle_bytes > _MAX_BYTES:
                    _idle_bytes -= _idle.pop(0).nbytes


def _plan(source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], sign: int) -> Callable[[], None]:
    import pyfftw  # slow to import, and detection never needs it

    direction = "FFTW_FORWARD" if sign < 0 else "FFTW_BACKWARD"
    effort = "FFTW_MEASURE" if _planning_seconds else "FFTW_ESTIMATE"
    saved = source.copy() if _planning_seconds else source  # measuring overwrites the arrays
    plan = pyfftw.FFTW(source, target, axes, direction, (effort,), 1, _planning_seconds or None)
    source[...] = saved
    return plan.execute


def borrow_plan(batch: int, shape: tuple[int, int], dtype: type, used: int | None = None) -> Plan:
    """A plan that no other thread holds."""
    global _idle_bytes
    key = (batch, shape, dtype, -(-min(used or shape[1], shape[1]) // 4) * 4)  # FFTW works on four at a time
    with _lock:
        for position in range(len(_idle) - 1, -1, -1):
            if _idle[position].key == key:
                _idle_bytes -= _idle[position].nbytes
                return _idle.pop(position)
    return Plan(*key)


def set_fft_planning(seconds: float) -> None:
    """Let FFTW measure for up to `seconds` a transform size; 0, the default, estimates at once.

    Measured plans can be faster, but they vary between runs, and with them the last bits of results.
    """
    global _planning_seconds, _idle_bytes
    _planning_seconds = number("seconds", seconds)
    with _lock:
        _idle.clear()
        _idle_bytes = 0


def export_wisdom() -> str:
    """Return FFTW's measured plans as text. Call it while no other thread is in fastcf."""
    import pyfftw

    return "\f".join(part.decode() for part in pyfftw.export_wisdom())


def import_wisdom(wisdom: str) -> None:
    """Restore what `export_wisdom` returned on this machine. Call it while no other thread is in fastcf."""
    import pyfftw

    parts = wisdom.encode().split(b"\f")
    if len(parts) != 3 or not all(pyfftw.import_wisdom(parts)[:2]):
        raise ValueError("wisdom must be text from export_wisdom(), made with this build of FFTW")
    set_fft_planning(_planning_seconds)


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
