"""Finding the image files that annotations name."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fastcf.io.annotations.text import fold
from fastcf.io.images import IMAGE_SUFFIXES, list_images

Parts = tuple[str, ...]

_IMAGE_FOLDERS = ("images", "JPEGImages", "img", "imgs", "photos")
_LABEL_FOLDERS = ("labels", "annotations")


def split_name(name: str) -> Parts:
    """Split a path written on any system into its folders and file name."""
    return tuple(part for part in name.strip().replace("\\", "/").split("/") if part not in ("", "."))


def _swap_folder(parts: Parts, old: Sequence[str] = _LABEL_FOLDERS, new: str = "images") -> Parts:
    """Rename the innermost folder called one of `old`: ``labels/train`` mirrors ``images/train``."""
    for index in reversed(range(len(parts))):
        if parts[index].lower() in old:
            return (*parts[:index], new, *parts[index + 1 :])
    return parts


def labels_for(folder: Path) -> Path:
    """Return where YOLO keeps the labels of a folder of images: ``labels/train`` for ``images/train``."""
    parts = absolute(folder).parts
    mirrors = (Path(*_swap_folder(parts, ("images", "jpegimages"), name)) for name in ("labels", "Labels"))
    return next((mirror for mirror in mirrors if mirror.parts != parts and os.path.isdir(mirror)), folder)


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def common_folder(files: Sequence[Path]) -> Path:
    return Path(os.path.commonpath(list({file.parent for file in files})))


class ImageFinder:
    """Looks in `images` if given, else around the annotations' `folder`. Each folder is listed once.

    `splits` are names, such as ``train``, of subfolders to try first.
    """

    def __init__(self, folder: Path, images: Path | None, splits: Sequence[str] = ()) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._places: dict[str, list[Path]] = {}
        self._claims: dict[Path, Parts] = {}
        self._described_by: dict[Path, Path] = {}
        self._folder = folder
        self._images = images
        if images:
            self._trees = roots = [images]
        else:
            parent, grandparent = (Path(os.path.normpath(folder / up)) for up in ("..", "../.."))
            self._trees = self._below([folder, parent], _IMAGE_FOLDERS)
            self._trees = self._trees or self._below([grandparent], _IMAGE_FOLDERS)
            mirror = Path(*_swap_folder(absolute(folder).parts))
            roots = [folder, mirror, *self._trees, parent]
        self._roots = [roots[0], *self._below(roots, splits), *roots[1:]]

    def find(self, where: str, *names: str) -> Path:
        """Return the file of the first of `names` that exists. A name may lack its extension."""
        for name in names:
            if found := self._near(name, where) or self._deep(name, where):
                self._claim(found, name, where)
                return found
        searched = f"in {self._images}" if self._images else f"in or beside {self._folder}"
        raise FileNotFoundError(
            f"{where}: the image {names[0]!r} is not {searched}; give the images' folder as `images`"
        )

    def find_for(self, file: Path, *names: str) -> Path:
        """As `find`, for formats that have one annotation `file` per image."""
        image = self.find(str(file), *names)
        if (other := self._described_by.setdefault(image, file)) != file:
            raise ValueError(f"{file}: it describes {image}, and so does {other}; keep one of them")
        return image

    def _near(self, name: str, where: str) -> Path | None:
        for spelling in dict.fromkeys([name, name.replace("\\", "/")]):  # outside Windows, a name may hold backslashes
            folder, _, file = spelling.strip().rpartition("/")
            if folder not in self._places:
                self._places[folder] = self._places_for(folder)
            for place in self._places[folder]:
                if found := [path for path in self._match(place, file) if os.path.isfile(path)]:
                    return _only(found, name, where)
        return None

    def _places_for(self, folder: str) -> list[Path]:
        """List what `folder` may mean here, dropping ever more of another machine's leading folders."""
        parts = split_name(folder)
        tails = [tail for i in range(len(parts) + 1) for tail in (parts[i:], _swap_folder(parts[i:]))]
        places = [place for tail in tails for root in self._roots for place in self._enter(root, tail)]
        if os.path.isabs(folder):
            places.insert(len(places) if self._images else 0, Path(folder))
        return list(dict.fromkeys(places))

    def _deep(self, name: str, where: str) -> Path | None:
        found = self._by_ending.get(tuple(map(fold, split_name(name))))
        return _only(found, name, where) if found else None

    @cached_property
    def _by_ending(self) -> dict[Parts, list[Path]]:
        index = defaultdict(list)
        for path in dict.fromkeys(path for tree in self._trees for path in list_images(tree)):
            folders = tuple(map(fold, path.parent.parts))
            for start in range(len(folders) + 1):
                for name in (path.name, path.stem):
                    index[*folders[start:], fold(name)].append(path)
        return index

    def _claim(self, path: Path, name: str, where: str) -> None:
        """Refuse to give one image the boxes of both ``a/1.jpg`` and ``b/1.jpg``."""
        folders = split_name(name)[:-1]
        earlier = self._claims.setdefault(path, folders)
        if any(fold(a) != fold(b) for a, b in zip(reversed(folders), reversed(earlier), strict=False)):
            raise ValueError(
                f"{where}: {name!r} and its namesake in {'/'.join(earlier)!r} both lead to {path}; "
                "keep the images in the subfolders that the annotations name"
            )

    def _below(self, roots: Sequence[Path], names: Sequence[str]) -> list[Path]:
        return [place for root in roots for name in names for place in self._enter(root, (name,))]

    def _enter(self, root: Path, folders: Parts) -> list[Path]:
        places = [root]
        for name in folders:
            places = [path for place in places for path in self._match(place, name) if os.path.isdir(path)]
        return places

    def _match(self, folder: Path, name: str) -> list[Path]:
        """Return the entry of that exact name, else those that differ in case or by an image extension."""
        if name == "..":
            return [folder / name]
        if folder not in self._listings:
            self._listings[folder] = _listing(folder)
        entries = self._listings[folder].get(fold(name), [])
        return [folder / entry for entry in ([name] if name in entries else entries)]


def _listing(folder: Path) -> dict[str, list[str]]:
    try:
        entries = sorted(os.listdir(folder))
    except (OSError, ValueError):  # only a guess at where images are
        return {}
    listing = defaultdict(list)
    for entry in entries:
        listing[fold(entry)].append(entry)
        stem, suffix = os.path.splitext(entry)
        if suffix.lower() in IMAGE_SUFFIXES:
            listing[fold(stem)].append(entry)
    return listing


def _only(found: list[Path], name: str, where: str) -> Path:
    if len(found) > 1:
        raise ValueError(
            f"{where}: the image {name!r} could be {found[0]} or {found[1]}; "
            "give as `images` a folder that holds just one of them"
        )
    return found[0]
