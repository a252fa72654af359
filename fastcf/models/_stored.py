"""Checks on state that comes from a file, so that no kernel meets what training could not have made."""

from typing import Any

import numpy as np

from fastcf._runtime import MAX_VALUE, check_magnitude, number, one_of, plane_shape, whole_number

_MAX_SUM = 1e250
_DTYPES = ("float32", "float64")


def check_array(
    name: str, value: Any, dtype: type, shape: tuple[int | None, ...], limit: float = MAX_VALUE
) -> tuple[int, ...]:
    """Return the shape of a finite array that has this type, and this shape wherever that is not None."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype:
        got = getattr(value, "dtype", type(value).__name__)
        raise ValueError(f"{name} must be an array of {np.dtype(dtype)}, got {got}")
    if (
        value.ndim != len(shape)
        or not value.size
        or any(a not in (None, b) for a, b in zip(shape, value.shape, strict=True))
    ):
        raise ValueError(f"{name} must have shape {shape}, got {value.shape}")
    check_magnitude(name, float(np.abs(value).max()), limit)
    return value.shape


def check_sums(name: str, value: Any, dtype: type, shape: tuple[int | None, ...]) -> tuple[int, ...]:
    return check_array(name, value, dtype, shape, _MAX_SUM)


def check_spectral_state(state: dict[str, Any]) -> None:
    number("count", state["count"], most=_MAX_SUM)
    if state == {"count": 0}:
        return
    channels, targets = whole_number("channels", state["channels"]), whole_number("targets", state["targets"])
    rows, columns = plane_shape("shape", state["shape"])
    if not isinstance(state["bank"], bool) or (targets > 1 and not state["bank"]):
        raise ValueError(f"bank must be true, or false for one target; got {state['bank']!r} for {targets}")
    one_of("dtype", state["dtype"], _DTYPES)
    planes = channels * (channels + 1) // 2 + targets * channels
    check_sums("sums", state["sums"], np.complex128, (planes, rows // 2 + 1, columns))


def check_stationary_state(state: dict[str, Any]) -> None:
    lags = tuple(2 * side - 1 for side in plane_shape("max_shape", state["max_shape"]))
    if not whole_number("count", state["count"], 0, 2**62):
        if "lags" in state:
            raise ValueError("count is 0, but there are sums")
        return
    (channels,) = check_array("shift", state["shift"], np.float64, (None,))
    check_sums("lags", state["lags"], np.float64, ((channels + 1) * (channels + 2) // 2, *lags))
    check_sums("pairs", state["pairs"], np.float64, lags)
    one_of("dtype", state["dtype"], _DTYPES)
    if state["pairs"].max() != state["count"]:
        raise ValueError("count does not fit pairs")
