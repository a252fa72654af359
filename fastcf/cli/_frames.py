"""Images, the pages of stacks and the frames of videos, as one sequence."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastcf.io import (
    DEFAULT_RATE,
    VIDEO_SUFFIXES,
    has_frames,
    is_video,
    read_frames,
    read_image,
    read_timed_frames,
    video_info,
)


class Frame(NamedTuple):
    """An image is left for a worker thread to decode; a video's frames can only be decoded in turn."""

    path: Path
    decoded: np.ndarray | Exception | None = None
    number: int | None = None  # from 0; None for an ordinary image
    time: float = 0.0

    def read(self) -> np.ndarray:
        if isinstance(self.decoded, Exception):
            raise self.decoded
        return read_image(self.path) if self.decoded is None else self.decoded

    def __str__(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}, frame {self.number}"


class Clip:
    """A video, or the pages of image files, from `start` to before `end`. `fps` overrides a video's own times."""

    def __init__(self, files: Sequence[Path], start: float, end: float | None, fps: float | None) -> None:
        self.files, self.start, self.end, self.fps = files, start, end or math.inf, fps
        if not self.start < self.end:
            raise ValueError(f"--start must come before --end, got {start} and {end}")
        self.is_video = len(files) == 1 and is_video(files[0])

    def rate(self) -> float:
        return self.fps or (video_info(self.files[0]).rate if self.is_video else DEFAULT_RATE)

    def length(self) -> int:
        """For a progress bar, where 0 stands for unknown."""
        with suppress(OSError, ValueError):  # reported when the frames are read
            if self.is_video and (self.start, self.end) == (0, math.inf):
                return video_info(self.files[0]).frames or 0
        return len(self.files) if len(self.files) > 1 else 0

    def __iter__(self) -> Iterator[Frame]:
        path, frame = self.files[0], None
        if self.is_video:
            frames = (Frame(path, *each) for each in read_timed_frames(path, self.start, self.end, rate=self.fps))
        else:
            pages = enumerate((file, pixels) for file in self.files for pixels in read_frames(file))
            frames = (Frame(*page, number, round(number / self.rate(), 6)) for number, page in pages)
        from_start = dropwhile(lambda frame: frame.time < self.start, frames)
        for frame in takewhile(lambda frame: frame.time < self.end, from_start):
            yield frame
        if frame is None:
            raise ValueError(f"{path}: no frame lies between --start and --end")


def clips_among(paths: Sequence[Path], named: Collection[Path], *times: Any) -> dict[Path, Clip]:
    """To tell a JPEG from a stream of them it must be read through, so a folder's images are taken at their word."""
    videos = {path for path in paths if (path in named or path.suffix.lower() in VIDEO_SUFFIXES) and is_video(path)}
    return {path: Clip([path], *times) for path in paths if path in videos or has_frames(path)}


def frames_of(paths: Iterable[Path], clips: Mapping[Path, Clip]) -> Iterator[Frame]:
    """One frame a file, but all those of a clip. An error becomes a frame, so that the other files go on."""
    for path in paths:
        try:
            yield from clips.get(path, [Frame(path)])
        except (OSError, ValueError) as error:
            yield Frame(path, error)
