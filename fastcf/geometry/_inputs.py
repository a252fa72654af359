"""Turning arguments into arrays without losing a mask."""

import numpy as np
from numpy.typing import NDArray

from fastcf._runtime import refuse_masked


def as_floats(name: str, value: object, wanted: str = "an array of numbers") -> NDArray[np.float64]:
    """A C-contiguous float64 copy."""
    refuse_masked(name, value)
    try:
        if np.asarray(value).dtype.kind == "c":
            raise TypeError("it is complex")
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be {wanted}: {error}") from None
