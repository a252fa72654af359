"""Checks on state that comes from a file, so that no kernel meets what training could not have made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcf._runtime import MAX_VALUE, check_magnitude, number, one_of, plane_shape, whole_number

_MAX_SUM = 1e250
_DTYPES = ("float32", "float64")


@dataclass(eq=False)
class UnreadArray:
    """What a file declares about an array. A small file can inflate to gigabytes, so checks come first."""

    member: str
    shape: tuple[int, ...]
    dtype: np.dtype
    approved: bool = False  # whether `check_array` has passed it, and so it may be read


def check_array(
    name: str, value: Any, dtype: type, shape: tuple[int | None, ...], limit: float = MAX_VALUE
) -> tuple[int, ...]:
    """Return the shape of an array that has this type, and this shape wherever that is not None.

    Its values must be within `limit`, unless they are still unread.
    """
    if not isinstance(value, np.ndarray | UnreadArray) or value.dtype != dtype:
        got = getattr(value, "dtype", type(value).__name__)
        raise ValueError(f"{name} must be an array of {np.dtype(dtype)}, got {got}")
    if not _shape_fits(value.shape, shape):
        raise ValueError(f"{name} must have shape {shape}, got {value.shape}")
    if isinstance(value, UnreadArray):
        value.approved = True
    else:
        check_magnitude(name, float(np.abs(value).max()), limit)
    return value.shape


def _shape_fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    if len(shape) != len(wanted):
        return False
    return all(side > 0 and needed in (None, side) for side, needed in zip(shape, wanted, strict=True))


def check_sums(name: str, value: Any, dtype: type, shape: tuple[int | None, ...]) -> tuple[int, ...]:
    """As `check_array`, for running sums, which may be far larger than any sample."""
    return check_array(name, value, dtype, shape, _MAX_SUM)


def check_spectral_state(state: dict[str, Any]) -> None:
    """Raise ValueError unless this could be the state of a `SpectralStats`."""
    number("count", state["count"], most=_MAX_SUM)
    if state == {"count": 0}:
        return
    channels = whole_number("channels", state["channels"])
    targets = whole_number("targets", state["targets"])
    rows, columns = plane_shape("shape", state["shape"])
    if not isinstance(state["bank"], bool) or (targets > 1 and not state["bank"]):
        raise ValueError(f"bank must be true, or false for one target; got {state['bank']!r} for {targets}")
    one_of("dtype", state["dtype"], _DTYPES)
    planes = channels * (channels + 1) // 2 + targets * channels
    check_sums("sums", state["sums"], np.complex128, (planes, rows // 2 + 1, columns))


def check_stationary_state(state: dict[str, Any]) -> None:
    """Raise ValueError unless this could be the state of a `StationaryStats`."""
    lags = tuple(2 * side - 1 for side in plane_shape("max_shape", state["max_shape"]))
    if not whole_number("count", state["count"], 0, 2**62):
        if "lags" in state:
            raise ValueError("count is 0, but there are sums")
        return
    (channels,) = check_array("shift", state["shift"], np.float64, (None,))
    check_sums("lags", state["lags"], np.float64, ((channels + 1) * (channels + 2) // 2, *lags))
    check_sums("pairs", state["pairs"], np.float64, lags)
    one_of("dtype", state["dtype"], _DTYPES)
    if isinstance(state["pairs"], np.ndarray) and state["pairs"].max() != state["count"]:
        raise ValueError("count does not fit pairs")
