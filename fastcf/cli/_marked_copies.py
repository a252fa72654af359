"""``predict --draw``: where each marked copy goes, and making it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fastcf.cli._drawing import as_picture, draw_boxes, draw_points, save_picture
from fastcf.cli._finders import Finder, Found
from fastcf.cli._messages import Failures

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


def plan_copies(images: Sequence[Path], sources: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Mirror the images' folders below `folder`, so that equal names never meet."""
    image_folders = {Path(os.path.abspath(image)).parent for image in images}
    root = os.path.commonpath(list(image_folders))
    copies = {image: folder / _copy_name(image, root) for image in images}
    written = {parent.resolve() for parent in {copy.parent for copy in copies.values()}}
    searched = [source.resolve() for source in sources if source.is_dir()]
    beside_images = written & {each.resolve() for each in image_folders}
    below_sources = any(each.is_relative_to(source) for each in written for source in searched)
    if beside_images or below_sources:
        raise ValueError(f"--draw {folder} would put copies among the images; choose a folder outside theirs")
    return copies


def _copy_name(image: Path, root: str) -> str:
    name = os.path.relpath(image, root)
    return name if image.suffix.lower() in _KEPT_SUFFIXES else f"{name}.png"


def drawing(find_objects: Finder, copies: Mapping[Path, Path], failures: Failures) -> Finder:
    def find(path: Path, pixels: np.ndarray) -> Found:
        found = find_objects(path, pixels)
        picture = as_picture(pixels)
        draw_boxes(picture, found.boxes, found.scores)
        if found.points is not None:
            draw_points(picture, found.points.reshape(-1, 2))
        try:
            copies[path].parent.mkdir(parents=True, exist_ok=True)
            save_picture(picture, copies[path])
        except (OSError, ValueError) as error:  # the numbers are still good
            failures.report(error)
        return found

    return find
