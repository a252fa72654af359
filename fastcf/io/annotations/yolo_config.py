"""What a YOLO export declares: ``data.yaml``, Darknet's ``obj.data``, or only a list of class names."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastcf._dependencies import require
from fastcf.io.annotations.image_paths import absolute, labels_for, split_name
from fastcf.io.annotations.splits import split_in
from fastcf.io.annotations.text import clean, read_lines, read_text
from fastcf.io.images import IMAGE_SUFFIXES

YAML_SUFFIXES = (".yaml", ".yml")
CLASS_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NEAR_LEVELS = 2  # from labels/train up to the export's root
_FAR_LEVELS = 5  # for a YAML file whose paths lead back down
_MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Config:
    """`splits` holds each split's folders and lists of images, as written; `root` is the YAML's ``path``."""

    source: Path
    names: dict[int, str]
    keypoint_shape: tuple[int, int] = (0, 2)  # how many, and the numbers for each
    root: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)

    def base(self) -> Path | None:
        """Return the folder that `root` names, starting from the file, the working folder or the file's parent."""
        starts = (self.source.parent, Path(), self.source.parent / "..")
        folders = (os.path.normpath(start / self.root.replace("\\", "/")) for start in starts)
        return next(map(Path, filter(os.path.isdir, folders)), None)

    def locate(self, entry: str) -> Path | None:
        """Find a split's folder or list. Paths are often another machine's, so leading folders are dropped in turn."""
        base = self.base()
        parts = split_name(entry if base else f"{self.root}/{entry}")
        # valid/images stays whole, or a split that is missing would find another's images.
        n_kept = 2 if parts[-1:] == ("images",) and split_in(Path(*parts[-2:])) else 1
        tails = [entry, *("/".join(parts[start:]) for start in range(len(parts) - n_kept + 1))]
        places = (Path(os.path.normpath((base or self.source.parent) / tail)) for tail in tails)
        return next((place for place in places if os.path.exists(labels_for(place))), None)

    def places(self) -> list[Path]:
        return [place for entries in self.splits.values() for entry in entries if (place := self.locate(entry))]

    def leads_to(self, folder: Path) -> bool:
        """Whether a split's labels lie in or around `folder`. Those of a list may be anywhere below the list."""
        trees = (absolute(place.parent if place.is_file() else labels_for(place)) for place in self.places())
        return any(folder.is_relative_to(tree) or tree.is_relative_to(folder) for tree in trees)


def is_config(path: Path) -> bool:
    return path.suffix.lower() in (*YAML_SUFFIXES, ".data") or _is_class_list(path)


def read_config(path: Path) -> Config | None:
    """A file about something else gives None."""
    if not read_text(path).strip():
        raise ValueError(f"{path}: the file is empty; list the class names in it, or remove it")
    if _is_class_list(path):
        return Config(path, _read_names(path))
    return _from_yaml(path) if path.suffix.lower() in YAML_SUFFIXES else _from_darknet(path)


def find_config(folder: Path) -> Config | None:
    """Find what names the classes of the labels in `folder`: a YAML file that leads to them, else the nearest."""
    folder = absolute(folder)
    for level, place in enumerate([folder, *folder.parents[:_FAR_LEVELS]]):
        found = configs_among(sorted(place.glob("[!.]*.y*ml")))
        found = [config for config in found if config.leads_to(folder)]
        if not found and level <= _NEAR_LEVELS:
            files = [file for file in sorted(place.glob("[!.]*")) if is_config(file) and file.suffix != ".data"]
            found = [config for config in map(read_config, files) if config and not _is_for_other_data(config, folder)]
        if found:
            return _agreed(found)
    return None


def configs_among(files: list[Path]) -> list[Config]:
    """Return those that declare splits. A file that cannot be read may be another program's."""
    configs = []
    for file in files:
        with suppress(OSError, ValueError):
            configs.append(read_config(file) if is_config(file) else None)
    return [config for config in configs if config and config.splits]


def _is_for_other_data(config: Config, folder: Path) -> bool:
    """A YAML file's names hold for an undeclared split, such as test/labels, but not for dogs/labels."""
    base = absolute(config.base() or config.source.parent)
    if not config.places() or folder == base:
        return False
    if not folder.is_relative_to(base):
        return True
    top = folder.relative_to(base).parts[0]
    return top != "labels" and not split_in(Path(top))


def _agreed(configs: list[Config]) -> Config:
    named = [config for config in configs if not all(map(str.isdecimal, config.names.values()))] or configs
    first = min(named, key=lambda config: config.source.suffix.lower() not in YAML_SUFFIXES)
    if rivals := [config for config in named if config.names != first.names]:
        raise ValueError(f"two files list different classes, so name one: {first.source}; {rivals[0].source}")
    return first


def _is_class_list(path: Path) -> bool:
    return path.suffix.lower() == ".names" or path.name.lower() in CLASS_LISTS


def _read_names(path: Path) -> dict[int, str]:
    names = [clean(line) for line in read_text(path).rstrip().split("\n")]
    if "" in names:
        raise ValueError(
            f"{path}, line {names.index('') + 1}: an empty line makes the class numbers after it "
            "ambiguous; remove it, or give that class a name"
        )
    return dict(enumerate(names))


def _from_darknet(path: Path) -> Config | None:
    pairs = (line.partition("=") for _, line in read_lines(path))
    settings = {key.strip(): value.strip() for key, _, value in pairs}
    if not settings.get("names") or not (names := Config(path, {}).locate(settings["names"])):
        return None
    return _with_splits(Config(path, _read_names(names)), settings)


def _from_yaml(path: Path) -> Config | None:
    yaml = require("yaml")
    text = read_text(path)
    if "names" not in text and "nc:" not in text:
        return None
    try:
        # BaseLoader builds only strings, lists and dicts, so a class named "no" does not become False.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise ValueError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from None
    # A file with a backbone describes a network.
    if not isinstance(document, dict) or not document.keys() & {"names", "nc"} or "backbone" in document:
        return None
    shape = document.get("kpt_shape", ["0", "2"])
    if not (isinstance(shape, list) and shape[1:] in (["2"], ["3"]) and str(shape[0]).isdecimal()):
        raise ValueError(f"{path}: kpt_shape must be [number of points, 2 or 3], got {shape!r}")
    config = Config(path, _names(document, path), (int(shape[0]), int(shape[1])), str(document.get("path", "")))
    return _with_splits(config, document)


def _names(document: dict[str, Any], path: Path) -> dict[int, str]:
    names = document.get("names")
    count = str(document.get("nc"))
    if not names and count.isdecimal() and int(count) <= _MAX_CLASSES:
        names = list(map(str, range(int(count))))
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(i.isdecimal() and isinstance(n, str) for i, n in names.items()):
        raise ValueError(f"{path}: names must be a list of class names, or map class numbers to names")
    return {int(index): clean(name) for index, name in names.items()}


def _with_splits(config: Config, settings: dict[str, Any]) -> Config:
    """A split is a key with a usual name, or any other that leads to a list of images or to a folder with labels."""
    for key, value in settings.items():
        if key in ("path", "names") or value in ("", "null", "~", []):
            continue
        entries = value if isinstance(value, list) else [value]
        is_text = all(isinstance(entry, str) for entry in entries)
        if key.lower() in _SPLIT_KEYS and not is_text:
            raise ValueError(f"{config.source}: {key} must be a folder, a .txt list of images, or a list of those")
        if key.lower() in _SPLIT_KEYS or (is_text and _is_labelled(config.locate(entries[0]))):
            config.splits[key] = entries
    return config


def _is_labelled(place: Path | None) -> bool:
    if place is None or place.is_file():
        return place is not None and is_image_list(place)
    images = (file for file in place.glob("*") if file.suffix.lower() in IMAGE_SUFFIXES)
    return labels_for(place) != place or any(image.with_suffix(".txt").exists() for image in images)


def is_image_list(path: Path) -> bool:
    lines = read_lines(path) if path.suffix.lower() == ".txt" and path.is_file() else []
    return any(os.path.splitext(line)[1].lower() in IMAGE_SUFFIXES for _, line in lines[:1])
