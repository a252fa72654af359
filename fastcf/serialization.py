"""Models and statistics as versioned `.npz` files: a JSON header and plain arrays, never a pickle."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

import fastcf
from fastcf._runtime import MAX_BYTES, check_memory, whole_number
from fastcf.features import extractor_name, fhog
from fastcf.io import replacing
from fastcf.models import Model, check_spectral_state, check_stationary_state

FORMAT_VERSION = 1  # docs/model-files.md says when it must rise
KINDS = ("Detector", "LandmarkLocalizer", "PatchClassifier", "SpectralStats", "StationaryStats")
_MOST_FILE_BYTES = MAX_BYTES + 2**24  # room for the headers too
_STATE_CHECKS = {"SpectralStats": check_spectral_state, "StationaryStats": check_stationary_state}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError)
_DAMAGE += (ArithmeticError, RuntimeError, OSError)  # type: ignore[assignment]


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write a model or statistics to exactly `path`. If that fails, any earlier file is left whole.

    A feature extractor of your own is stored by name only; hand it back with ``load(path, features=...)``.
    """
    kind = type(obj).__name__
    if kind not in KINDS or type(obj) is not getattr(fastcf, kind):
        raise TypeError(f"obj must be one of {', '.join(KINDS)}, got {kind}")
    if isinstance(obj, Model) and obj._fitted:
        obj._check_learned()  # settings may have been assigned since, and the file would then not load
    if kind == "StationaryStats":
        _check_plain(obj.features)  # type: ignore[attr-defined]
    arrays: dict[str, Any] = {}
    state = _without_arrays(obj.__getstate__(), "state", arrays)
    header = {"format": "fastcf", "version": FORMAT_VERSION, "written_by": fastcf.__version__, "kind": kind}
    text = json.dumps(header | {"state": state}, allow_nan=False)
    check_memory("this file", sum(array.nbytes for array in arrays.values()))
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def load(path: str | os.PathLike[str], features: Callable[[np.ndarray], np.ndarray] | None = None) -> Any:
    """Read what `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
    features : callable, optional
        The extractor that the model was trained with, if it was your own.

    Raises
    ------
    ValueError
        If the file is damaged, is not from fastcf, or is from a newer fastcf.
    """
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a fastcf file")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                return _restore(archive, features)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except MemoryError as error:
            raise ValueError(f"{path} needs more memory than there is, or is damaged ({error})") from None
        except _DAMAGE as error:
            raise ValueError(f"{path} is truncated or damaged ({type(error).__name__}: {error})") from None


class _Refusal(Exception):
    """Why a whole, readable file cannot be loaded."""


def _restore(archive: Any, features: Callable | None) -> Any:
    if (size := sum(member.file_size for member in archive.zip.infolist())) > _MOST_FILE_BYTES:
        raise _Refusal(f"would need {size / 2**30:,.1f} GiB; the limit is {_MOST_FILE_BYTES >> 30} GiB")
    text = archive["header"].tobytes() if "header" in archive.files else b""
    if (
        not text.startswith(b"{")
        or (header := json.loads(text, parse_constant=_finite, parse_float=_finite)).get("format") != "fastcf"
    ):
        raise _Refusal("is not a fastcf file")
    if whole_number("version", header["version"]) > FORMAT_VERSION or header["kind"] not in KINDS:
        raise _Refusal(
            f"was written by a newer fastcf (a {header.get('kind')} in format version {header['version']}; this one "
            f"reads up to version {FORMAT_VERSION}); upgrade fastcf"
        )
    state = _with_arrays(header["state"], archive)
    _attach_extractor(state.get("settings", {}), features)
    if header["kind"] in _STATE_CHECKS:
        _STATE_CHECKS[header["kind"]](state)
    kind = getattr(fastcf, header["kind"])
    restored = kind.__new__(kind)
    restored.__setstate__(state)
    return restored


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"the header holds the number {text}")
    return value


def _check_plain(value: Any) -> None:
    """Refuse feature settings that would come back different, and so no longer match their like."""
    if isinstance(value, dict) and value.keys() != {"array"} and all(isinstance(key, str) for key in value):
        value = tuple(value.values())
    if isinstance(value, tuple):
        for item in value:
            _check_plain(item)
    elif not isinstance(value, str | int | float | np.number | np.bool_ | None):
        raise TypeError(f"features must hold only strings, numbers, None, tuples and such dicts, got {value!r}")


def _attach_extractor(settings: dict[str, Any], features: Callable | None) -> None:
    stored = settings.get("features")
    if not isinstance(stored, dict):
        if features not in (None, fhog):
            raise _Refusal("was not made with an extractor of your own; load it without features=")
    elif features is None or extractor_name(features) != stored["extractor"]:
        given = "" if features is None else f", not {extractor_name(features)!r}"
        raise _Refusal(f"needs the extractor {stored['extractor']!r}{given}; pass it as load(path, features=...)")
    else:
        settings["features"] = features


def _without_arrays(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    """JSON data in which each array is replaced by the name that it gets in `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[key] = value
        return {"array": key}
    if isinstance(value, dict):
        return {name: _without_arrays(item, f"{key}.{name}", arrays) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, f"{key}.{index}", arrays) for index, item in enumerate(value)]
    if callable(value):
        return "fhog" if value is fhog else {"extractor": extractor_name(value)}
    return value.item() if isinstance(value, np.generic) else value


def _with_arrays(value: Any, archive: Any) -> Any:
    if isinstance(value, list):
        return tuple(_with_arrays(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if value.keys() != {"array"}:
        return {name: _with_arrays(item, archive) for name, item in value.items()}
    array = archive[value["array"]]
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
