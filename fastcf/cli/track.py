"""``fastcf track``."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from fastcf._dependencies import require
from fastcf.cli._inputs import images_in
from fastcf.cli._options import PATH, POSITIVE, BoxType, refuse_options
from fastcf.cli._outputs import check_outputs

if TYPE_CHECKING:
    import numpy as np

    from fastcf import Tracked

_HEADER = "frame,id,xmin,ymin,xmax,ymax,score,found\n"
_LOST_COLOUR = "#ff3050"

_Box = tuple[float, ...]


class _Footage(NamedTuple):
    files: list[Path]
    frames: Iterator[tuple[Path, "np.ndarray"]]  # each with the file that it came from
    length: int  # 0 if unknown
    rate: float | None


@click.command()
@click.argument("source", metavar="VIDEO_OR_FOLDER", type=PATH)
@click.option("--box", "boxes", type=BoxType(), multiple=True, required=True, help="A target in the first frame.")
@click.option("-o", "--output", type=PATH, help="CSV file for the results.  [default: stdout]")
@click.option("--draw", type=PATH, metavar="VIDEO", help="Also write a marked video, such as out.mp4.")
@click.option("--fps", type=POSITIVE, help="Frame rate of the marked video.  [default: the source's, else 25]")
def track(source: Path, boxes: tuple[_Box, ...], output: Path | None, draw: Path | None, fps: float | None) -> None:
    """Follow objects through a video, a TIFF stack or a folder of frames.

    Give --box once for each target. Frames and ids count from 0. While a target is lost, its rows have found = 0,
    and its box is only a guess.
    """
    from fastcf._runtime import progress
    from fastcf.io import check_video_output, replacing, writing_video

    if output == Path("-"):
        output = None
    if output and output.suffix.lower() not in ("", ".csv"):
        raise ValueError(f"{output}: results are written as .csv; for a video, use --draw")
    if draw:
        require("av")
        check_video_output(draw)
    else:
        refuse_options(["fps"], "needs --draw")
    footage = _open_footage(source)
    check_outputs([output, draw], footage.files)

    steps = _follow(footage.frames, boxes)
    if output or not sys.stdout.isatty():  # rows on a terminal are their own progress
        steps = progress(steps, footage.length, "tracking")
    with ExitStack() as outputs:
        table = outputs.enter_context(replacing(output)) if output else sys.stdout.buffer
        append_frame = outputs.enter_context(writing_video(draw, fps or footage.rate)) if draw else None
        for number, (pixels, results) in enumerate(steps):
            table.write(_csv_rows(number, results).encode())
            table.flush()
            if append_frame:
                append_frame(_marked(pixels, results))


def _open_footage(source: Path) -> _Footage:
    from fastcf.io import is_video, read_frames, read_video, video_info

    if is_video(source) and not source.is_dir():
        require("av")
        info = video_info(source)
        return _Footage([source], ((source, pixels) for pixels in read_video(source)), info.frames or 0, info.rate)
    files = sorted(images_in([source]), key=_natural_order)
    if len({file.parent for file in files}) > 1:
        raise ValueError(f"{source} has images in several folders; give the one that holds the frames")
    frames = ((file, pixels) for file in files for pixels in read_frames(file))
    return _Footage(files, frames, len(files) if source.is_dir() else 0, None)


def _natural_order(path: Path) -> list[str | int]:
    """Puts 9.png before 10.png."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def _follow(
    frames: Iterator[tuple[Path, "np.ndarray"]], boxes: Sequence[_Box]
) -> Iterator[tuple["np.ndarray", list["Tracked"]]]:
    import numpy as np

    from fastcf import Tracked, Tracker

    trackers: list[Tracker] = []
    for number, (file, pixels) in enumerate(frames):
        try:
            if trackers:
                results = [tracker.update(pixels) for tracker in trackers]
            else:
                trackers = [Tracker().init(pixels, box) for box in boxes]
                results = [Tracked(np.array(box), 1.0, True) for box in boxes]
        except ValueError as error:
            raise ValueError(f"{file}, frame {number}: {error}") from error
        yield pixels, results


def _csv_rows(frame: int, results: list["Tracked"]) -> str:
    """The header comes with the first rows, so that a bad box prints nothing but its error."""
    text = _HEADER if frame == 0 else ""
    for target, (box, score, found) in enumerate(results):
        corners = ",".join(f"{edge:.2f}" for edge in box)
        text += f"{frame},{target},{corners},{score:.3f},{found:d}\n"
    return text


def _marked(pixels: "np.ndarray", results: list["Tracked"]) -> "np.ndarray":
    import numpy as np

    from fastcf.cli._drawing import FOUND_COLOUR, as_picture, draw_boxes

    picture = as_picture(pixels)
    for box, score, found in results:
        draw_boxes(picture, box[None], np.array([score]), FOUND_COLOUR if found else _LOST_COLOUR)
    return np.asarray(picture)
