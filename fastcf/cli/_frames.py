"""Images, the pages of stacks and the frames of videos, as one sequence."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastcf.io import is_video, read_frames, read_image, read_video, video_info


class Frame(NamedTuple):
    """An image is left for a worker thread to decode; a video's frames can only be decoded in turn."""

    path: Path
    number: int | None = None  # from 0; None for an ordinary image
    decoded: np.ndarray | Exception | None = None

    def read(self) -> np.ndarray:
        if isinstance(self.decoded, Exception):
            raise self.decoded
        return read_image(self.path) if self.decoded is None else self.decoded

    def __str__(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}, frame {self.number}"


def frames_of(paths: Iterable[Path], sequences: Collection[Path] = ()) -> Iterator[Frame]:
    """One frame a file, and every frame of those in `sequences`. A damaged file gives the frames before the damage."""
    for path in paths:
        if path not in sequences:
            yield Frame(path)
            continue
        try:
            for number, pixels in enumerate(read_video(path) if is_video(path) else read_frames(path)):
                yield Frame(path, number, pixels)
        except (OSError, ValueError) as error:
            yield Frame(path, None, error)


def expected_frames(paths: Collection[Path], sequences: Collection[Path]) -> int:
    """For a progress bar, where 0 stands for unknown."""
    try:
        lengths = [video_info(path).frames if is_video(path) else None for path in sequences]
    except (OSError, ValueError):  # reported when the frames are read
        return 0
    return len(paths) - len(sequences) + sum(filter(None, lengths)) if all(lengths) else 0
