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

from fastcf._runtime import BLOCK, hold_across_forks

hold_across_forks(global_compiler_lock)

CHECK_BOUNDS = bool(config.BOUNDSCHECK)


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


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, to run without the GIL, with a disk cache wherever one can be written."""
    dispatcher = njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no writable folder
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any], *, reorder_sums: bool = False) -> Any:
    """Compile a helper into the kernels that call it. A sum vectorises only if its terms may be reordered."""
    fastmath = {"reassoc", "contract"} if reorder_sums else False
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(function, error_model="numpy", fastmath=fastmath, **options)
