"""Refusing to read the training, validation and test parts of an export as one set."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fastcf.io.annotations.image_paths import common_folder, split_name, swap_folder
from fastcf.io.annotations.yolo_classes import Classes

_SPLIT = re.compile(r"(?i)(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_LIST_NAMES = ("train.txt", "val.txt", "valid.txt", "test.txt")


def check_split_folders(source: Path, files: Sequence[Path]) -> None:
    """Refuse label files that lie in folders such as ``train`` and ``val``."""
    root, groups = common_folder(files), dict[str, list[Path]]()
    for file in files:
        if name := _SPLIT.search("/".join(file.parent.parts[len(root.parts) :])):
            groups.setdefault(name[1].lower(), []).append(file)
    _refuse_several(source, map(common_folder, groups.values()))


def check_yolo_splits(source: Path, files: Sequence[Path], classes: Classes | None) -> None:
    """Also refuse the splits that ``data.yaml`` declares, or that lists of images make."""
    folder = source if source.is_dir() else source.parent
    if classes:
        places = (_locate(entry, classes.source.parent) for entry in classes.splits)
        inside = (place for place in places if place and place.is_relative_to(folder.resolve()))
        _refuse_several(source, (folder / place.relative_to(folder.resolve()) for place in inside))
    check_split_folders(source, files)
    if not (classes and classes.splits):
        lists = (folder / name for name in _LIST_NAMES)
        _refuse_several(
            source, (path for path in lists if path not in files and path.is_file() and path.stat().st_size)
        )


def _locate(entry: str, root: Path) -> Path | None:
    """Find a split's labels or its list of images, dropping ever more of another machine's leading folders."""
    parts = swap_folder(tuple(part for part in split_name(entry) if part != ".."), ("images",), "labels")
    places = (root.resolve().joinpath(*parts[start:]) for start in range(len(parts)))
    return next(filter(os.path.exists, places), None)


def _refuse_several(source: Path, places: Iterable[Path]) -> None:
    if len(names := list(dict.fromkeys(map(str, places)))) > 1:
        raise ValueError(f"{source}: it holds {len(names)} splits, so name one as the path: {'; '.join(names)}")
