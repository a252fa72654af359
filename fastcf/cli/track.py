"""``fastcf track``."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from fastcf._runtime import progress
from fastcf.cli._drawing import FOUND_COLOUR, as_picture, draw_box
from fastcf.cli._frames import Clip, Frame
from fastcf.cli._inputs import images_in
from fastcf.cli._outputs import guard_outputs
from fastcf.cli._results import write_text
from fastcf.io import writing_video
from fastcf.models import Tracked, Tracker

_LOST_COLOUR = "#ff3050"


def run(source: Path, boxes: Sequence[Any], output: Path | None, draw: Path | None, force: bool, **times: Any) -> None:
    output = None if output == Path("-") else output
    if output and output.suffix.lower() not in ("", ".csv"):
        raise ValueError(f"{output}: results are written as .csv; for a video, use --draw")
    files = sorted(images_in([source]), key=_natural_order)
    if len({file.parent for file in files}) > 1:
        raise ValueError(f"{source} has images in several folders; give the one that holds the frames")
    clip = Clip(files, **times)
    outputs = guard_outputs([output, draw], files, force)
    frames: Iterable[Frame] = clip
    if output or not sys.stdout.isatty():  # rows on a terminal are their own progress
        frames = progress(clip, clip.length(), "tracking")
    with outputs, writing_video(draw, clip.rate()) if draw else nullcontext() as append:
        write_text(_follow(frames, boxes, append), output)


def _natural_order(path: Path) -> list[str | int]:
    """Puts 9.png before 10.png."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def _follow(frames: Iterable[Frame], boxes: Sequence[Any], append: Callable[..., None] | None) -> Iterator[str]:
    """The CSV. Its header waits for the first frame, so that a bad box prints nothing but its error."""
    trackers: list[Tracker] = []
    for frame in frames:
        pixels = frame.read()
        try:
            if trackers:
                results = [tracker.update(pixels) for tracker in trackers]
            else:
                trackers = [Tracker().init(pixels, box) for box in boxes]
                results = [Tracked(np.array(box), 1.0, True) for box in boxes]
                yield "frame,id,xmin,ymin,xmax,ymax,score,found,time\n"
        except ValueError as error:
            raise ValueError(f"{frame}: {error}") from error
        for target, (box, score, found) in enumerate(results):
            corners = ",".join(f"{edge:.2f}" for edge in box)
            yield f"{frame.number},{target},{corners},{score:.3f},{found:d},{frame.time}\n"
        if append:
            picture = as_picture(pixels)
            for box, score, found in results:
                draw_box(picture, box, FOUND_COLOUR if found else _LOST_COLOUR, f"{score:.2f}")
            append(picture, frame.time)
