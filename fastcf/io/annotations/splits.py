"""The subsets that an export offers, such as its training and test splits, and choosing one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastcf.io.annotations.image_paths import common_folder
from fastcf.io.annotations.records import Export
from fastcf.io.annotations.text import fold

_SPLIT = re.compile(r"(?i)(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")
_MAX_LISTED = 8


@dataclass(frozen=True)
class Subset:
    """What can be read as one data set. `path` leads to it; `read` takes the user's folder of images."""

    format: str
    path: Path
    split: str | None
    read: Callable[[Path | None], Export]
    is_whole: bool = False  # the other splits at `path` hold the same images
    is_part: bool = False  # a folder of another subset, read alone only if the user names it


def split_in(path: Path) -> str | None:
    """Return the innermost word such as ``train`` in a path that is relative to the export."""
    words = [match[0].lower() for match in _SPLIT.finditer(str(path))]
    return words[-1] if words else None


def subsets_by_folder(format: str, root: Path, files: list[Path], read: Callable[..., Export]) -> list[Subset]:
    """Group one-per-image files by folders such as ``train`` and ``valid``. A folder beside those is a split too."""
    if not files:
        return []
    folder = common_folder(files)
    by_split: dict[str, list[Path]] = {}
    by_top: dict[str, list[Path]] = {}
    for file in files:
        inner = file.parent.relative_to(folder)
        by_top.setdefault(top := inner.parts[0] if inner.parts else "default", []).append(file)
        by_split.setdefault(split_in(inner) or top, []).append(file)
    # One folder such as "test tubes" is not enough.
    has_splits = len([name for name in by_split if _SPLIT.fullmatch(name)]) > 1 or any(map(_SPLIT.fullmatch, by_top))
    if len(by_split) > 1 and has_splits:
        return [Subset(format, common_folder(group), name, partial(read, group)) for name, group in by_split.items()]
    parts = [Subset(format, folder / top, top, partial(read, group), is_part=True) for top, group in by_top.items()]
    whole = Subset(format, folder, split_in(folder.relative_to(root)), partial(read, files))
    return [whole, *parts] if len(parts) > 1 else [whole]


def choose(subsets: list[Subset], source: Path, split: str | None, preferred: Sequence[str]) -> Subset:
    """Take the subset of `split`, else of the first `preferred` split that exists, else the only one."""
    subsets = [subset for subset in subsets if split is not None or not subset.is_part]
    for name in preferred if split is None else [split]:
        if matching := _with_split(subsets, name):
            subsets = matching
            break
    else:
        if split is not None:
            advice = _offer_splits(subsets) or "it declares none, so leave the split out"
            raise ValueError(f"{source}: no split {split!r}; {advice}")
    if len(subsets) == 1:
        return subsets[0]
    if all(subset.is_whole and subset.path == subsets[0].path for subset in subsets):
        return subsets[0]
    offers = [_offer_splits(subsets)] if len({subset.split for subset in subsets}) > 1 else []
    offer = ", or ".join(filter(None, [*offers, _offer_paths(subsets)]))
    raise ValueError(f"{source}: it holds {len(subsets)} sets of annotations; {offer}")


def _with_split(subsets: list[Subset], name: str) -> list[Subset]:
    exact = [subset for subset in subsets if subset.split == name]
    return exact or [subset for subset in subsets if subset.split and _usual_name(subset.split) == _usual_name(name)]


def _usual_name(split: str) -> str:
    """``val``, ``valid`` and ``Validation`` are one name."""
    match = _SPLIT.fullmatch(split)
    return fold(match[1] if match else split)


def _offer_splits(subsets: list[Subset]) -> str:
    names = ", ".join(dict.fromkeys(subset.split for subset in subsets if subset.split))
    return f"choose a split with split= or --split: {names}" if names else ""


def _offer_paths(subsets: list[Subset]) -> str:
    """A folder may hold several formats, so it is then offered as ``voc:folder``."""
    is_mixed = len({subset.format for subset in subsets}) > 1
    paths = [f"{each.format}:{each.path}" if is_mixed and each.path.is_dir() else str(each.path) for each in subsets]
    paths = list(dict.fromkeys(paths))
    return f"name one: {'; '.join(paths[:_MAX_LISTED])}" if len(paths) > 1 else ""
