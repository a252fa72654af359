"""A detector's settings, once they are checked."""

from typing import TYPE_CHECKING, Any, NamedTuple

from fastcf._runtime import flag, same_features
from fastcf.features import CELL_SIZE, FHOG_CHANNELS, Extractor, Features, as_extractor
from fastcf.models.detector._methods import Method

if TYPE_CHECKING:
    from fastcf.solvers import StationaryStats

MAX_ROTATIONS = 72


class Options(NamedTuple):
    """None leaves a choice to training."""

    method: Method
    extractor: Extractor
    shape: tuple[int, int] | None
    reg: float | None
    refine: bool | None
    mirror: bool | None
    partial: bool | None
    rotations: int
    seed: int

    @property
    def angle_reach(self) -> float:
        """The degrees by which an object may be turned from the nearest template. No template serves many more."""
        return 0 if self.rotations == 1 else min(180 / self.rotations, 22.5)


def auto_flag(name: str, value: Any) -> bool | None:
    """True, False, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    try:
        return flag(name, value)
    except TypeError:
        raise TypeError(f"{name} must be True, False or 'auto', got {value!r}") from None


def extractor_for(features: Features, cell_size: int | None, stats: "StationaryStats | None") -> Extractor:
    """The extractor to train with, which must be the one that made any background statistics."""
    if cell_size is None:
        recorded = stats.features if stats is not None else None
        cell_size = (recorded or {}).get("cell_size", CELL_SIZE)
    extractor = as_extractor(features, cell_size)
    if stats is not None:
        _check_background(stats, extractor)
    return extractor


def _check_background(stats: "StationaryStats", extractor: Extractor) -> None:
    if not stats.count:
        raise ValueError("background holds empty statistics; call update first")
    if stats.features is not None and not same_features(stats.features, extractor.settings):
        theirs, ours = _without_fingerprint(stats.features), _without_fingerprint(extractor.settings)
        if theirs == ours:
            raise ValueError(
                f"background was made with other features: its {ours['name']!r} has the same name as this "
                "detector's, but gave other channels"
            )
        raise ValueError(f"background has the features {theirs}, but this detector uses {ours}")
    if extractor.is_fhog and len(stats.mean) != FHOG_CHANNELS:
        raise ValueError(f"background must have the {FHOG_CHANNELS} channels of FHOG, got {len(stats.mean)}")


def _without_fingerprint(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "fingerprint"}
