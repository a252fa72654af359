"""Video files to frames and back, one frame at a time. Needs the ``video`` extra."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcf._dependencies import require
from fastcf._runtime import MAX_PIXELS, number
from fastcf.io._atomic import replacing
from fastcf.io._orientation import Turn
from fastcf.io.images import Pixels, StrPath

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"}
    | {".ogv", ".3gp", ".y4m"}
)
DEFAULT_RATE = 25.0


class _Encoding(NamedTuple):
    container: str
    codec: str
    options: dict[str, str]


_H264 = {"crf": "20", "preset": "veryfast"}
_ENCODINGS = {
    ".mp4": _Encoding("mp4", "libx264", _H264),
    ".mov": _Encoding("mov", "libx264", _H264),
    ".mkv": _Encoding("matroska", "libx264", _H264),
    ".avi": _Encoding("avi", "libx264", _H264),
    ".webm": _Encoding("webm", "libvpx-vp9", {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
}


class VideoInfo(NamedTuple):
    """What a video's header declares.

    Attributes
    ----------
    rate : float
        Mean frames a second.
    frames : int or None
        The number of frames, which many formats do not state.
    """

    rate: float
    frames: int | None


def is_video(path: StrPath) -> bool:
    """Whether a file's name ends as a video's does."""
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def video_info(path: StrPath) -> VideoInfo:
    """Read a video's frame rate and length from its header.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    VideoInfo
    """
    with _opened(path) as stream:
        return VideoInfo(float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE), stream.frames or None)


def read_video(path: StrPath) -> Iterator[Pixels]:
    """Decode a video one frame at a time, turned upright as a player shows it.

    Parameters
    ----------
    path : str or path-like
        A file in any format that FFmpeg reads. If it ends before its stated length, there is a warning.

    Yields
    ------
    ndarray of shape (H, W, 3) or (H, W)
        uint8 RGB, except that grey video of more than 8 bits gives uint16 grey.

    Raises
    ------
    OSError
        If the file is missing, damaged or not a video.
    ImportError
        If PyAV is not installed.
    """
    packets = frames = 0
    with _opened(path) as stream:
        declared = stream.frames
        for packet in stream.container.demux(stream):
            packets += packet.size > 0
            for frame in packet.decode():
                frames += 1
                yield _upright_pixels(frame)
    if not frames:
        raise OSError(f"{path}: the video has no frames")
    if packets < declared:
        warnings.warn(f"{path}: only {packets:,} of its {declared:,} frames are there; is it cut short?", stacklevel=2)


def check_video_output(path: StrPath) -> None:
    """Refuse, before any long work, a name that `writing_video` would refuse."""
    require("av")
    if Path(path).suffix.lower() not in _ENCODINGS:
        raise ValueError(f"{path}: the name of a video must end in one of {', '.join(_ENCODINGS)}")


@contextmanager
def writing_video(path: StrPath, rate: float | None = None) -> Iterator[Callable[[ArrayLike], None]]:
    """Write a video frame by frame. The file appears only if the ``with`` block ends well.

    Parameters
    ----------
    path : str or path-like
        Ending in .mp4, .mov, .mkv or .avi for H.264, or .webm for VP9.
    rate : float, optional
        Frames a second; 25 by default.

    Yields
    ------
    callable
        Appends one uint8 frame, (H, W, 3) or (H, W). All frames have one size. An odd side grows by a copy of
        its last row or column, since most players need even sides.
    """
    check_video_output(path)
    rate = DEFAULT_RATE if rate is None else number("rate", rate, least=0.01, most=10_000)
    exact_rate = Fraction(rate).limit_denominator(1001)
    encoding = _ENCODINGS[Path(path).suffix.lower()]
    with replacing(path) as file:
        encoder = _Encoder(path, require("av").open(file, "w", format=encoding.container), encoding, exact_rate)
        try:
            yield encoder.append
            encoder.finish()
        finally:
            with suppress(Exception):  # the first error is the one to report
                encoder.container.close()


class _Encoder:
    def __init__(self, path: StrPath, container: Any, encoding: _Encoding, rate: Fraction) -> None:
        self.path = path
        self.container = container
        self.stream = container.add_stream(encoding.codec, rate, options=encoding.options)
        self.shape: tuple[int, ...] | None = None

    def append(self, frame: ArrayLike) -> None:
        pixels = np.asarray(frame)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
            raise ValueError(f"frame must be uint8, of shape (H, W, 3) or (H, W), got {pixels.dtype} {pixels.shape}")
        if self.shape not in (None, pixels.shape[:2]):
            raise ValueError(f"{self.path}: all frames must have one size, {self.shape}, got {pixels.shape[:2]}")
        rgb = np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))
        even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
        if self.shape is None:
            self.shape = pixels.shape[:2]
            self.stream.codec_context.height, self.stream.codec_context.width = even.shape[:2]
            self.stream.codec_context.pix_fmt = "yuv420p"
        with _reporting(self.path, "cannot write the video"):
            self.container.mux(self.stream.encode(require("av").VideoFrame.from_ndarray(even, "rgb24")))

    def finish(self) -> None:
        if self.shape is None:
            raise ValueError(f"{self.path}: a video needs at least one frame")
        with _reporting(self.path, "cannot write the video"):
            self.container.mux(self.stream.encode(None))
            self.container.close()


@contextmanager
def _reporting(path: StrPath, problem: str) -> Iterator[None]:
    try:
        yield
    except (require("av").FFmpegError, OSError) as error:
        if error.errno is None:  # one of ours, which names the file already
            raise
        raise OSError(f"{path}: {problem} ({error.strerror})") from error


@contextmanager
def _opened(path: StrPath) -> Iterator[Any]:
    """The main video stream; whatever fails while it is open names the file."""
    av = require("av")
    # Given a name, FFmpeg would take one with a colon for a URL. Nor may a playlist reach the network.
    # Before 19, PyAV must be told to bear tags that are not UTF-8.
    lenience = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with (
        open(os.fspath(path), "rb") as file,
        _reporting(path, "not a video, or a damaged one"),
        av.open(file, "r", options={"protocol_whitelist": "file"}, **lenience) as container,
    ):
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise OSError(f"{path}: the file holds no video that FFmpeg can decode")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise ValueError(f"{path}: its frames are over the limit of {MAX_PIXELS:,} pixels")
        yield stream


def _upright_pixels(frame: Any) -> Pixels:
    components = frame.format.components
    is_deep_grey = len(components) == 1 and components[0].bits > 8
    return _turn_of(frame).apply(frame.to_ndarray(format="gray16le" if is_deep_grey else "rgb24"))


def _turn_of(frame: Any) -> Turn:
    """The display matrix takes a stored (x, y) to (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Turn()
    (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(b) > abs(a):
        return Turn(transposes=True, flips_x=c < 0, flips_y=b < 0)
    return Turn(flips_x=a < 0, flips_y=d < 0)
