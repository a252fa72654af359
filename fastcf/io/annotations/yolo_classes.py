"""What a YOLO export says about its classes: ``data.yaml``, ``obj.names`` or ``classes.txt``."""

import os
from dataclasses import dataclass
from pathlib import Path

from fastcf.io.annotations.text import clean, read_text

_YAML_SUFFIXES = (".yaml", ".yml")
_LIST_NAMES = ("classes.txt", "labels.txt", "_darknet.labels")
_LEVELS_UP = 2  # from labels/train to the export's root


@dataclass(frozen=True)
class Classes:
    """Names by index, the file they are from, and Ultralytics' keypoints: (how many, numbers for each).

    `splits` has the first folder or list of images of each split that a YAML file declares.
    """

    names: dict[int, str]
    source: Path
    keypoint_shape: tuple[int, int] = (0, 2)
    splits: tuple[str, ...] = ()

    @property
    def is_ultralytics(self) -> bool:
        return self.source.suffix.lower() in _YAML_SUFFIXES


def is_class_file(path: Path) -> bool:
    return path.suffix.lower() in (*_YAML_SUFFIXES, ".names") or path.name.lower() in _LIST_NAMES


def find_classes(folder: Path) -> Classes | None:
    """Read the class file nearest to the labels' `folder`, in it or above it."""
    folder = Path(os.path.abspath(folder))
    for place in [folder, *folder.parents[:_LEVELS_UP]]:
        files = [file for file in place.glob("[!.]*") if is_class_file(file)]
        found = sorted(filter(None, map(read_classes, sorted(files))), key=lambda c: not c.is_ultralytics)
        if rivals := [other for other in found if other.names != found[0].names]:
            raise ValueError(f"{found[0].source} and {rivals[0].source} name different classes; pass one as the path")
        if found:
            return found[0]
    return None


def read_classes(path: Path) -> Classes | None:
    """Read a class file; a YAML file about something else gives None."""
    text = read_text(path)
    if not text.strip():
        raise ValueError(f"{path}: the file is empty; list the class names in it, or remove it")
    if path.suffix.lower() in _YAML_SUFFIXES:
        return _from_yaml(text, path) if "names" in text else None
    names = [clean(line) for line in text.rstrip().split("\n")]
    if "" in names:
        raise ValueError(
            f"{path}, line {names.index('') + 1}: an empty line makes the class numbers after it "
            "ambiguous; remove it, or give that class a name"
        )
    return Classes(dict(enumerate(names)), path)


def _from_yaml(text: str, path: Path) -> Classes | None:
    import yaml  # type: ignore[import-untyped, unused-ignore]

    try:
        # BaseLoader builds only strings, lists and dicts, so a class named "no" does not become False.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise ValueError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from None
    if not isinstance(document, dict) or "names" not in document:
        return None
    listed, shape = document["names"], document.get("kpt_shape", ["0", "2"])
    names = {str(index): name for index, name in enumerate(listed)} if isinstance(listed, list) else listed
    if not isinstance(names, dict) or not all(i.isdecimal() and isinstance(n, str) for i, n in names.items()):
        raise ValueError(f"{path}: names must be a list of class names, or map class numbers to names")
    if not (isinstance(shape, list) and shape[1:] in (["2"], ["3"]) and str(shape[0]).isdecimal()):
        raise ValueError(f"{path}: kpt_shape must be [number of points, 2 or 3], got {shape!r}")
    by_index = {int(i): clean(name) for i, name in names.items()}
    return Classes(by_index, path, (int(shape[0]), int(shape[1])), _splits(document))


def _splits(document: dict[str, object]) -> tuple[str, ...]:
    entries = (document.get(key) for key in ("train", "val", "valid", "test"))
    firsts = (entry[0] if isinstance(entry, list) and entry else entry for entry in entries)
    return tuple(f"{document.get('path', '')}/{first}" for first in firsts if first and isinstance(first, str))
