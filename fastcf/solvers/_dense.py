"""A dense Cholesky factor whose solves are matrix products, which are a fifth faster than LAPACK's substitution."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from fastcf._runtime import run_ranges, single_threaded_blas

_PANEL = 128
_LEAST_THREADED_SIZE = 5_000  # below this, BLAS's threads cost the solve more by spinning than they save the factor
_MOST_THREADED_SIZE = 12_500


def safe_blas(size: int) -> AbstractContextManager:
    """OpenBLAS crashes when it shares the symmetric product of a very large matrix among threads."""
    return single_threaded_blas() if size > _MOST_THREADED_SIZE else nullcontext()


class DenseFactor:
    def __init__(self, matrix: np.ndarray) -> None:
        """It takes the symmetric `matrix` for its own."""
        from scipy import linalg  # slow to import

        try:
            with single_threaded_blas() if len(matrix) < _LEAST_THREADED_SIZE else safe_blas(len(matrix)):
                lower, _ = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError("the system is not positive definite; raise reg") from None
        invert = linalg.get_lapack_funcs("trtri", (lower,))
        self._lower = lower
        self._panels = [slice(first, first + _PANEL) for first in range(0, len(lower), _PANEL)]
        self._inverses = [invert(np.tril(lower[panel, panel]), lower=True)[0] for panel in self._panels]

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """For each item of the first axis."""
        b = vectors.reshape(len(vectors), -1)
        x = np.empty_like(b)

        def substitute(start: int, stop: int) -> None:
            with np.errstate(all="ignore"):  # the caller checks the residual
                self._substitute(b[start:stop], x[start:stop])

        with single_threaded_blas():
            run_ranges(substitute, len(b), 0.02 * len(b) * self._lower.size)
        return x.reshape(vectors.shape)

    def _substitute(self, b: np.ndarray, x: np.ndarray) -> None:
        steps = list(zip(self._panels, self._inverses, strict=True))
        for panel, inverse in steps:
            known = x[:, : panel.start] @ self._lower[panel, : panel.start].T
            np.matmul(np.subtract(b[:, panel], known, out=known), inverse.T, out=x[:, panel])
        for panel, inverse in reversed(steps):
            known = x[:, panel.stop :] @ self._lower[panel.stop :, panel]
            np.matmul(np.subtract(x[:, panel], known, out=known), inverse, out=x[:, panel])
