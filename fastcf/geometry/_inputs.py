"""Turning arguments into arrays without losing a mask."""

import numpy as np
from numpy.typing import NDArray


def refuse_masked(name: str, value: object) -> None:
    """Converting a masked array, or a list of them, would bring the hidden values back."""
    for part in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(part, np.ndarray) and hasattr(part, "mask"):  # naming np.ma would import it
            raise TypeError(f"{name} is a masked array, whose mask would be lost; drop those values or use .filled()")


def as_floats(name: str, value: object, wanted: str = "an array of numbers") -> NDArray[np.float64]:
    """A C-contiguous float64 copy."""
    refuse_masked(name, value)
    try:
        return np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be {wanted}: {error}") from None
