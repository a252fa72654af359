"""Models and statistics as versioned `.npz` files: a JSON header and plain arrays, never a pickle."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import numpy as np

import fastcf
from fastcf._runtime import MAX_BYTES, check_memory, flag, whole_number
from fastcf.features import extractor_name, fhog
from fastcf.io import replacing
from fastcf.models import Detector, Model, UnreadArray, check_spectral_state, check_stationary_state

State = dict[str, Any]


def _from_version_1(kind: str, state: State) -> None:
    if kind not in _STATISTICS_CHECKS:  # statistics have not changed
        getattr(fastcf, kind)._from_version_1(state)


# Each changes a state in place, from its version to the next. docs/model-files.md says when and how to add one.
MIGRATIONS: dict[int, Callable[[str, State], None]] = {
    1: _from_version_1,
}
FORMAT_VERSION = max(MIGRATIONS) + 1
KINDS = ("Detector", "LandmarkLocalizer", "PatchClassifier", "SpectralStats", "StationaryStats")

_MOST_HEADER_BYTES = 2**24
_MOST_FILE_BYTES = MAX_BYTES + _MOST_HEADER_BYTES
_STATISTICS_CHECKS = {"SpectralStats": check_spectral_state, "StationaryStats": check_stationary_state}
# What the readers of zip, JSON and NumPy, and our own checks, raise on nonsense.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(obj: object, path: str | os.PathLike[str], *, predict_only: bool = False) -> None:
    """Write a model or statistics to a file. If that fails, any earlier file is left whole.

    Parameters
    ----------
    obj : model or statistics
        Of an extractor of your own, only the name and a fingerprint are stored. Hand it back with
        ``load(path, features=...)``.
    path : str or path-like
        No suffix is added.
    predict_only : bool
        Leave out what only further training needs. A localiser's file is then far smaller, holds no part of its
        training images, and refuses `partial_fit`. The model in memory does not change.
    """
    kind = type(obj).__name__
    if kind not in KINDS or type(obj) is not getattr(fastcf, kind):
        raise TypeError(f"obj must be one of {', '.join(KINDS)}, got {kind}")
    # Attributes may have been assigned since training, and the file would then not load.
    if isinstance(obj, Model) and obj._fitted:
        obj._check_learned()
    if isinstance(obj, Detector) and obj._features_changed():
        raise ValueError("features must give the channels that it gave in training, or the file could not be loaded")
    if kind == "StationaryStats":
        _check_plain(obj.features)  # type: ignore[attr-defined]
    arrays: dict[str, Any] = {}
    state = _as_json(_state_of(obj, flag("predict_only", predict_only)), "state", arrays)
    header = {"format": "fastcf", "version": FORMAT_VERSION, "written_by": fastcf.__version__, "kind": kind}
    text = json.dumps(header | {"state": state}, allow_nan=False).encode()
    if len(text) > _MOST_HEADER_BYTES:
        raise ValueError(f"the settings must fit in {_MOST_HEADER_BYTES:,} bytes of JSON, but take {len(text):,}")
    check_memory("this file", sum(array.nbytes for array in arrays.values()))
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)


def _state_of(obj: Any, predict_only: bool) -> State:
    state: State = obj.__getstate__()
    if predict_only:
        if not isinstance(obj, Model):
            raise ValueError(f"predict_only is for models; a {type(obj).__name__} serves only for training")
        if obj._fitted:
            obj._drop_training_state(state["learned"])
    return state


def load(path: str | os.PathLike[str], features: Callable[[np.ndarray], np.ndarray] | None = None) -> Any:
    """Read what `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
    features : callable, optional
        The extractor that the model was trained with, if it was your own.

    Returns
    -------
    model or statistics

    Raises
    ------
    ValueError
        If the file is damaged, is not from fastcf, or is from a newer fastcf; or if `features` is not the
        extractor that it needs.
    """
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a fastcf file")
        file.seek(0)
        try:
            with zipfile.ZipFile(file) as archive:
                return _restore(archive, features)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except MemoryError as error:
            raise ValueError(f"{path} needs more memory than there is, or is damaged ({error})") from None
        except _DAMAGE as error:
            raise ValueError(f"{path} is truncated or damaged ({type(error).__name__}: {error})") from None


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file's header is one that `save` wrote, for a model or for statistics."""
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(_read_header(archive))
    except (_Refusal, *_DAMAGE):
        return False


class _Refusal(Exception):
    """Why a whole, readable file cannot be loaded."""


def _restore(archive: zipfile.ZipFile, features: Callable | None) -> Any:
    header = _read_header(archive)
    kind = header["kind"]
    cls = getattr(fastcf, kind)
    state = _from_json(header["state"], archive)
    for version in range(header["version"], FORMAT_VERSION):
        MIGRATIONS[version](kind, state)
    _attach_extractor(state.get("settings", {}), features)
    check_state = _STATISTICS_CHECKS.get(kind) or cls._check_stored
    check_state(state)
    state = _with_arrays_read(state, archive, set())
    if kind in _STATISTICS_CHECKS:  # now for the values; models check theirs as they take them
        check_state(state)
    restored = cls.__new__(cls)
    restored.__setstate__(state)
    if isinstance(restored, Detector) and restored._features_changed():
        raise _Refusal(
            f"needs the extractor that it was trained with; this {extractor_name(features or fhog)!r} has the "
            "same name but gives other channels"
        )
    return restored


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    """The header of a file that this release can read."""
    size = sum(member.file_size for member in archive.infolist())
    if size > _MOST_FILE_BYTES:
        raise _Refusal(f"would need {size / 2**30:,.1f} GiB; the limit is {_MOST_FILE_BYTES >> 30} GiB")
    text = b""
    if "header.npy" in archive.namelist():
        declared = _declared_array(archive, "header")
        if declared.dtype == np.uint8 and math.prod(declared.shape) <= _MOST_HEADER_BYTES:
            text = _read_array(archive, declared).tobytes()
    header = json.loads(text, parse_constant=_finite, parse_float=_finite) if text.startswith(b"{") else {}
    if header.get("format") != "fastcf":
        raise _Refusal("is not a fastcf file")
    if whole_number("version", header["version"]) > FORMAT_VERSION or header["kind"] not in KINDS:
        raise _Refusal(
            f"was written by a newer fastcf (a {header.get('kind')} in format version {header['version']}; this one "
            f"reads up to version {FORMAT_VERSION}); upgrade fastcf"
        )
    return header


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


def _as_json(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    """JSON data in which each array is replaced by the name that it gets in `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[key] = value
        return {"array": key}
    if isinstance(value, dict):
        return {name: _as_json(item, f"{key}.{name}", arrays) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, f"{key}.{index}", arrays) for index, item in enumerate(value)]
    if callable(value):
        return "fhog" if value is fhog else {"extractor": extractor_name(value)}
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any, archive: zipfile.ZipFile) -> Any:
    """A state with tuples for lists, and an `UnreadArray` for each array's name."""
    if isinstance(value, list):
        return tuple(_from_json(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array"}:
        return _declared_array(archive, value["array"])
    return {name: _from_json(item, archive) for name, item in value.items()}


def _with_arrays_read(value: Any, archive: zipfile.ZipFile, already_read: set[str]) -> Any:
    if isinstance(value, tuple):
        return tuple(_with_arrays_read(item, archive, already_read) for item in value)
    if isinstance(value, dict):
        return {name: _with_arrays_read(item, archive, already_read) for name, item in value.items()}
    if not isinstance(value, UnreadArray):
        return value
    if not value.approved or value.member in already_read:
        raise ValueError(f"the array {value.member} is where none belongs")
    already_read.add(value.member)
    return _read_array(archive, value)


def _declared_array(archive: zipfile.ZipFile, member: str) -> UnreadArray:
    with _open_member(archive, member) as file:
        # NumPy writes later versions only for record types, which no state holds.
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError(f"{member} is not a plain array")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return UnreadArray(member, shape, dtype.newbyteorder("="))


def _read_array(archive: zipfile.ZipFile, declared: UnreadArray) -> np.ndarray:
    with _open_member(archive, declared.member) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array.astype(declared.dtype, order="C", copy=False)


def _open_member(archive: zipfile.ZipFile, member: str) -> IO[bytes]:
    return archive.open(f"{member}.npy")
