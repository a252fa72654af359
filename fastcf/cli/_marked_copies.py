"""``predict --draw``: where each marked copy goes, and making it."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from fastcf.cli._drawing import as_picture, caption_fits, class_colour, draw_box, draw_points, save_picture
from fastcf.cli._finders import Finder, Found, Result
from fastcf.cli._frames import Frame
from fastcf.cli._messages import Failures

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


def plan_copies(
    images: Sequence[Path], sequences: Collection[Path], sources: Sequence[Path], folder: Path
) -> dict[Path, Path]:
    """Mirror the images' folders below `folder`, so that equal names never meet. A sequence gets a folder."""
    root = os.path.commonpath(list({Path(os.path.abspath(image)).parent for image in images}))
    names = {image: os.path.relpath(image, root) for image in images}
    copies = {
        image: folder / (f"{name}.frames" if image in sequences else copy_name(name)) for image, name in names.items()
    }
    check_apart(folder, {copy.parent for copy in copies.values()}, images, sources)
    return copies


def check_apart(folder: Path, subfolders: Iterable[Path], images: Iterable[Path], sources: Iterable[Path]) -> None:
    """Marked copies among the images would be taken for images by the next command."""
    written = {each.resolve() for each in subfolders}
    searched = [source.resolve() for source in sources if source.is_dir()]
    beside_images = written & {each.resolve() for each in {image.parent for image in images}}
    below_sources = any(each.is_relative_to(source) for each in written for source in searched)
    if beside_images or below_sources:
        raise ValueError(f"--draw {folder} would put copies among the images; choose a folder outside theirs")


def copy_name(name: str) -> str:
    return name if name.lower().endswith(_KEPT_SUFFIXES) else f"{name}.png"


def marked(pixels: np.ndarray, found: Found, classes: Sequence[str]) -> Image.Image:
    """Each class has its colour, and is named if there are several. Its best box has a caption however small."""
    picture = as_picture(pixels)
    _, best_of_class = np.unique(found.labels, return_index=True)
    for index in reversed(range(len(found.boxes))):  # the best goes on top
        one = found[index]
        words = [str(one.labels)] if len(classes) > 1 else []
        if one.scores is not None:
            words.append(f"{one.scores:.2f}")
        if one.angles is not None:
            words.append(f"{round(float(one.angles))}°")
        caption = " ".join(words)
        is_shown = index in best_of_class or caption_fits(picture, one.boxes, caption)
        draw_box(picture, one.boxes, class_colour(classes.index(str(one.labels))), caption if is_shown else "")
    if found.points is not None:
        draw_points(picture, found.points.reshape(-1, 2))
    return picture


def drawing(finder: Finder, copies: Mapping[Path, Path], failures: Failures) -> Finder:
    def find(frame: Frame, pixels: np.ndarray) -> Found:
        found = finder.find(frame, pixels)
        copy = copies[frame.path] if frame.number is None else copies[frame.path] / f"{frame.number:06d}.jpg"
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            save_picture(marked(pixels, found, finder.classes), copy)
        except (OSError, ValueError) as error:  # the numbers are still good
            failures.report(error)
        return found

    return replace(finder, find=find)


def filming(
    results: Iterable[Result], classes: Sequence[str], append_frame: Callable[[np.ndarray], None]
) -> Iterator[Result]:
    """Pass the results on, adding each to a video."""
    for result in results:
        append_frame(np.asarray(marked(result.pixels, result.found, classes)))
        yield result
