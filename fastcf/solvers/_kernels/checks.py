"""Checks that NumPy would need several passes for. Comparisons with NaN are false, so NaN always fails."""

import numpy as np

from fastcf.solvers._kernels.compiler import kernel
from fastcf.solvers._kernels.vector import Array


@kernel
def is_within(values: Array, limit: float) -> bool:
    bound = values.dtype.type(limit)
    valid = True
    for i in range(len(values)):
        valid &= abs(values[i]) <= bound
    return valid


@kernel
def is_symmetric(lags: Array, tolerances: Array) -> bool:
    """Whether each flat plane [p, q] is finite, and within its tolerance of plane [q, p] reversed."""
    last = lags.shape[2] - 1
    valid = True
    for p in range(len(lags)):
        for q in range(p + 1):
            direct = lags[p, q]
            mirrored = lags[q, p]
            tolerance = lags.dtype.type(tolerances[p, q])
            for d in range(last + 1):
                valid &= abs(direct[d] - mirrored[np.uint64(last - d)]) <= tolerance
    return valid
