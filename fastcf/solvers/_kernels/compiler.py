"""The decorators that compile kernels, and their disk cache.

With ``NUMBA_BOUNDSCHECK=1`` every index is checked, those of vector loads and stores included.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from fastcf._runtime import hold_across_forks
from fastcf._runtime.jobs import Job, Operand, compiled
from fastcf.solvers._kernels.adapter import adapter, numba_type
from fastcf.spectral import BLOCK

hold_across_forks(global_compiler_lock)

CHECK_BOUNDS = bool(config.BOUNDSCHECK)
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}


def _sources_digest() -> str:
    """Of all that a kernel's machine code depends on. Numba itself looks only at the kernel's own file."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((BLOCK, CHECK_BOUNDS, sources)).encode()).hexdigest()[:12]


_DIGEST = _sources_digest()


class _NamedBySources(CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{_DIGEST}", abiflags)


class _KernelCache(FunctionCache):
    """A cache only saves time, so a file that cannot be read or written must not stop the work."""

    _impl_class = _NamedBySources

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


class kernel:
    """A function for jobs to call. It is compiled on first use, with a disk cache wherever one can be written.

    It returns nothing or an outcome such as `REFUSE`, and cannot allocate. Called directly, it is a job of one step.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = function.__name__
        self._annotations = [kind for name, kind in function.__annotations__.items() if name != "return"]
        self._adapters: dict[tuple, tuple[int, object]] = {}
        self.dispatcher = njit(function, **_OPTIONS)
        with suppress(RuntimeError):  # no writable folder
            self.dispatcher._cache = _KernelCache(function)

    def address(self, operands: list[Operand]) -> int:
        """Of the machine code for these operands."""
        types = tuple(numba_type(*each) for each in zip(self._annotations, operands, strict=True))
        if types not in self._adapters:
            with global_compiler_lock:
                self.dispatcher.compile(types)
                self._adapters.setdefault(types, adapter(self.dispatcher.overloads[types], self._annotations))
        return self._adapters[types][0]

    def __call__(self, *arguments: Any) -> bool:
        return _call_once(self, *arguments)


@compiled
def _call_once(job: Job, function: kernel, *operands: Any) -> None:
    job.call(function, *operands)


def inlined(function: Callable[..., Any], *, reorder_sums: bool = False) -> Any:
    """Compile a helper into the kernels that call it. A sum vectorises only if its terms may be reordered."""
    return njit(function, forceinline=True, fastmath={"reassoc", "contract"} if reorder_sums else False, **_OPTIONS)
