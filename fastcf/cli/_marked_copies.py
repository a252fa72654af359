"""``predict --draw``: where each marked copy goes, and making it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fastcf.cli._drawing import as_picture, draw_boxes, draw_points, save_picture
from fastcf.cli._finders import Finder, Found
from fastcf.cli._messages import Failures

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


def plan_copies(photos: Sequence[Path], sources: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Mirror the photos' folders below `folder`, so that equal names never meet."""
    places = [Path(os.path.abspath(photo)) for photo in photos]
    homes = {place.parent for place in places}
    root = os.path.commonpath(list(homes))
    names = [str(place.relative_to(root)) + ".png" * (place.suffix.lower() not in _KEPT_SUFFIXES) for place in places]
    copies = {photo: folder / name for photo, name in zip(photos, names, strict=True)}
    written = {parent.resolve() for parent in {copy.parent for copy in copies.values()}}
    searched = [source.resolve() for source in sources if source.is_dir()]
    if written & {home.resolve() for home in homes} or any(w.is_relative_to(s) for w in written for s in searched):
        raise ValueError(f"--draw {folder} would put copies among the photos; choose a folder outside theirs")
    return copies


def drawing(find_objects: Finder, copies: Mapping[Path, Path], failures: Failures) -> Finder:
    def find(path: Path, pixels: np.ndarray) -> Found:
        found, picture = find_objects(path, pixels), as_picture(pixels)
        draw_boxes(picture, found.boxes, found.scores)
        if found.points is not None:
            draw_points(picture, found.points[..., :2].reshape(-1, 2))
        try:
            copies[path].parent.mkdir(parents=True, exist_ok=True)
            save_picture(picture, copies[path])
        except (OSError, ValueError) as error:  # the numbers are still good
            failures.report(error)
        return found

    return find
