"""``evaluate --draw``: each image with its hits, misses and false boxes, named so that the worst comes first."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fastcf._runtime import map_with_progress
from fastcf.cli._drawing import (
    FOUND_COLOUR,
    as_picture,
    caption_fits,
    check_only_drawings,
    draw_box,
    draw_points,
    is_drawing,
    save_picture,
    with_legend,
)
from fastcf.cli._marked_copies import check_apart, copy_name
from fastcf.cli._matching import Matches
from fastcf.cli._outputs import check_writable
from fastcf.io import read_image

# Told apart also by those who confuse red and green.
_HIT_COLOUR = "#00e0a0"
_MISS_COLOUR = "#ffe000"
_FALSE_COLOUR = "#ff50c8"
_RANKED = re.compile(r"\d{4,}_.+")


class Review(NamedTuple):
    """What to draw on one image."""

    image: Path
    badness: float
    matches: dict[str, Matches]  # by class
    true_points: np.ndarray | None = None  # (n, L, 2)


def check_review_folder(folder: Path, images: Sequence[Path]) -> None:
    check_apart(folder, [folder], images, ())
    if folder.exists():
        check_only_drawings(_ranked_files(folder))
    check_writable(next(filter(Path.exists, [folder, *folder.absolute().parents])), folder)


def draw_reviews(reviews: Iterable[Review], folder: Path) -> None:
    """An earlier run's drawings go, or two rankings would be mixed."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = set(filter(is_drawing, _ranked_files(folder)))
    ranked = sorted(reviews, key=lambda review: -review.badness)
    digits = max(4, len(str(len(ranked))))

    def draw(index: int) -> Path:
        path = folder / f"{index + 1:0{digits}d}_{copy_name(ranked[index].image.name)}"
        save_picture(_picture(ranked[index]), path)
        return path

    for path in earlier - set(map_with_progress(draw, range(len(ranked)), "drawing")):
        path.unlink()


def _ranked_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _RANKED.fullmatch(path.name)]


def _picture(review: Review) -> Image.Image:
    picture = as_picture(read_image(review.image))
    every = review.matches.values()
    if review.true_points is not None:
        points = review.true_points.reshape(-1, 2)
        draw_points(picture, points[np.isfinite(points).all(axis=1)])
    for hits, *_ in every:
        for box in hits.boxes:
            draw_box(picture, box, _HIT_COLOUR)
        if hits.points is not None:
            draw_points(picture, hits.points.reshape(-1, 2), FOUND_COLOUR)
    for name, (_, false, _, missed) in review.matches.items():  # errors go on top
        shown_name = name if len(review.matches) > 1 else ""
        errors = [(box, _MISS_COLOUR, shown_name) for box in missed]
        for index, box in enumerate(false.boxes):
            errors.append((box, _FALSE_COLOUR, f"{shown_name} {false[index].scores:.2f}".strip()))
        for box, colour, caption in errors:
            draw_box(picture, box, colour, caption if caption_fits(picture, box, caption) else "")
    legend = {
        f"{sum(len(each.claimed) for each in every)} found": _HIT_COLOUR,
        f"{sum(len(each.missed) for each in every)} missed": _MISS_COLOUR,
        f"{sum(len(each.false.boxes) for each in every)} false": _FALSE_COLOUR,
    }
    return with_legend(picture, legend)
