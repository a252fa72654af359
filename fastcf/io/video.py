"""Video files to frames and back, one frame at a time. Needs the ``video`` extra."""

import math
import mmap
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL.JpegImagePlugin import JpegImageFile

from fastcf._dependencies import require
from fastcf._runtime import MAX_PIXELS, number
from fastcf.io._atomic import replacing
from fastcf.io._orientation import Turn
from fastcf.io.images import IMAGE_SUFFIXES, Pixels, StrPath, image_size

# What a search of a folder looks for. A file that is named may have any suffix.
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"}
    | {".ogv", ".3gp", ".y4m", ".mxf", ".asf", ".vob", ".dv", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc"}
)
DEFAULT_RATE = 25.0
_RATE_LIMITS = (0.01, 10_000)
_SOUND_SLACK = 0.25  # seconds by which the padding of a sound track may lengthen a whole file
_MOST_BLOCK_HEADER = 256  # bytes between two packets of a whole Matroska file
_AVI_CHUNK_HEADER = 8  # bytes from where the index points to the packet
_JPEG_START = b"\xff\xd8\xff"

_H264 = "libx264", {"crf": "20", "preset": "veryfast", "bf": "0"}  # reordered frames would upset uneven times
_VP9 = "libvpx-vp9", {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "8"}
_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi", ".webm": "webm"}
_TICK = Fraction(1, 90_000)
_BT709 = 1  # FFmpeg's code for the matrix, the primaries and the transfer curve alike


class VideoInfo(NamedTuple):
    """What a video's header declares."""

    rate: float  # mean frames a second
    frames: int | None  # many formats do not state it


class TimedFrame(NamedTuple):
    """A frame, and its place in the video."""

    pixels: Pixels
    number: int  # from 0, among the frames that can be read
    time: float  # seconds from the first frame, to a microsecond


def is_video(path: StrPath) -> bool:
    """Whether FFmpeg finds several frames in a file that is not an image. If it does not, the name decides."""
    suffix = Path(path).suffix.lower()
    with suppress(OSError, ValueError, SyntaxError):  # the last is Pillow's for anything but a JPEG
        return _is_jpeg_stream(path) or suffix in VIDEO_SUFFIXES
    with suppress(OSError, ValueError):
        if suffix in IMAGE_SUFFIXES and image_size(path):
            return False
    with suppress(OSError, ValueError, ImportError), _opened(path) as stream:
        if sum(packet.size > 0 for packet in islice(stream.container.demux(stream), 2)) == 2:
            return True
    return suffix in VIDEO_SUFFIXES


def _is_jpeg_stream(path: StrPath) -> bool:
    """Whether a JPEG is the first of three of one size. A photo may be followed by previews, or by its original."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        pictures = [JpegImageFile(content)]  # type: ignore[arg-type]
        while len(pictures) < 3 and (start := content.find(_JPEG_START, content.tell())) > 0:
            content.seek(start)
            pictures.append(JpegImageFile(content))  # type: ignore[arg-type]
    return [picture.size for picture in pictures] == [pictures[0].size] * 3 and "mp" not in pictures[0].info  # MPO


def video_info(path: StrPath) -> VideoInfo:
    """Read a video's frame rate and length from its header."""
    with _opened(path) as stream:
        return VideoInfo(_rate_of(stream), stream.frames or None)


def read_video(path: StrPath) -> Iterator[Pixels]:
    """The pixels of each frame that `read_timed_frames` gives."""
    return (frame.pixels for frame in read_timed_frames(path))


def read_timed_frames(
    path: StrPath, start: float = 0, end: float = math.inf, *, rate: float | None = None
) -> Iterator[TimedFrame]:
    """Decode a video one frame at a time, as a player shows it: upright, in square pixels, and all of one size.

    Parameters
    ----------
    path : str or path-like
        A file in any format that FFmpeg reads. A cut or damaged one gives its readable frames, then one warning.
    start, end : float
        Give only the frames with ``start <= time < end``, in seconds.
    rate : float, optional
        Take the frames to be evenly spaced, this many a second, whatever the file says.

    Yields
    ------
    TimedFrame
        ``pixels`` is (H, W, 3) uint8 RGB, except that grey video of more than 8 bits gives (H, W) uint16.

    Raises
    ------
    OSError
        If the file is missing, is not a video, or has no readable frame.
    """
    if not 0 <= start < end:
        raise ValueError(f"start must be at least 0 and less than end, got {start} and {end}")
    rate = rate if rate is None else number("rate", rate, *_RATE_LIMITS)
    with _opened(path) as stream:
        decoder = _Decoder(stream)
        convert = None
        for index, (frame, seconds) in enumerate(decoder.timed_frames()):
            convert = convert or _converter(path, frame, float(stream.sample_aspect_ratio or 1))
            if (time := round(index / rate if rate else seconds, 6)) >= end:
                break
            if time >= start:
                yield TimedFrame(convert(frame), index, time)
    if convert is None:
        raise OSError(f"{path}: the video has no readable frames")
    if losses := decoder.losses():
        warnings.warn(f"{path}: {'; '.join(losses)}", stacklevel=2)


class _Decoder:
    """Goes on past damage, and keeps an account of it."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.errors = require("av").FFmpegError
        self.step = 1 / _rate_of(stream)
        self.due = 0.0  # the time at which the next frame should come
        self.damaged_at: float | None = None
        self.count = 0
        self.notes: dict[str, str] = {}

    def losses(self) -> list[str]:
        if self.damaged_at is None:
            return list(self.notes.values())
        lost = f"frames may be missing or spoilt ({self.count:,} read)"
        return [f"it is damaged, first near {self.damaged_at:.2f} s, so {lost}", *self.notes.values()]

    def timed_frames(self) -> Iterator[tuple[Any, float]]:
        tick = float(self.stream.time_base)
        time, size = 0.0, None
        origin = None  # the stamp of time 0
        for frame in self._frames():
            if frame.is_corrupt:
                self._note_damage()
            previous, time = time, self.due
            if (stamp := frame.dts if frame.pts is None else frame.pts) is not None:
                if origin is None and self.damaged_at is not None and self.stream.start_time is not None:
                    origin = self.stream.start_time * tick  # the first frames are lost
                if origin is None or (frame.key_frame and stamp * tick - origin < previous):
                    origin = stamp * tick - self.due  # the clock starts, or starts again where recordings were joined
                if stamp * tick - origin < previous and self.damaged_at is not None:
                    time = previous  # the damage held this frame back until its time was past
                    continue
                time = max(stamp * tick - origin, previous)
            self.count += 1
            self.due = time + (frame.duration * tick or self.step)
            if (frame.width, frame.height) != (size := size or (frame.width, frame.height)):
                self.notes.setdefault("size", f"its size changes at {time:.2f} s, so frames are scaled to the first's")
            yield frame, time

    def _frames(self) -> Iterator[Any]:
        for packet in self._packets():
            try:
                yield from self.stream.decode(packet)
            except self.errors:
                self._note_damage()

    def _packets(self) -> Iterator[Any]:
        """The video's packets, then None to drain the decoder. Those of all the streams show whether any is lost."""
        container = self.stream.container
        is_avi = container.format.name == "avi"
        indexed = {each.pos + _AVI_CHUNK_HEADER: each.timestamp for each in self.stream.index_entries} if is_avi else {}
        reached, next_byte = 0.0, 0
        try:
            for packet in filter(lambda packet: packet.size, container.demux()):
                # Matroska's demuxer steps over damage without a flag.
                unread = (packet.pos or 0) - next_byte if next_byte and "matroska" in container.format.name else 0
                next_byte = max(next_byte, packet.pos or 0) + packet.size
                next_byte += sum(extra.data_size for extra in packet.iter_sidedata())
                # So does AVI's, whose clock then runs behind the file's index.
                if behind := packet.dts is not None and indexed.get(packet.pos, packet.dts) - packet.dts:
                    packet.pts, packet.dts = packet.pts and packet.pts + behind, packet.dts + behind
                if packet.is_corrupt or behind or unread > _MOST_BLOCK_HEADER:
                    self._note_damage()
                tick = float(packet.time_base)
                length = max((packet.duration or 0) * tick, self.step)
                reached = max(reached, (packet.pts or packet.dts or 0) * tick + length)
                if packet.stream_index == self.stream.index:
                    yield packet
        except self.errors:
            self._note_damage()
        stated = (container.duration or 0) / 1e6
        if is_avi:  # FFmpeg shortens its duration to suit the file's size
            stated = float(self.stream.frames * self.stream.time_base)
        if stated - reached > (_SOUND_SLACK if len(container.streams) > 1 else self.step / 2):
            self.notes["end"] = f"it is cut short, at {reached:.2f} s of the {stated:.2f} s that it states"
        yield None

    def _note_damage(self) -> None:
        if self.damaged_at is None:
            self.damaged_at = self.due


@contextmanager
def writing_video(path: StrPath, rate: float | None = None) -> Iterator[Callable[..., None]]:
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
        ``append(frame, time=None)`` adds a uint8 frame, (H, W, 3) or (H, W), at `time` seconds or else ``1 / rate``
        after the last. The video starts with its first frame, and an AVI rounds times to ``1 / rate``. All frames
        have one size. An odd side grows by a copy of its last row or column, since most players need even sides.
    """
    if (form := _CONTAINERS.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"{path}: the name of a video must end in one of {', '.join(_CONTAINERS)}")
    rate = DEFAULT_RATE if rate is None else number("rate", rate, *_RATE_LIMITS)
    with replacing(path) as draft:
        encoder = _Encoder(path, require("av").open(f"file:{draft.name}", "w", format=form), rate)
        try:
            yield encoder.append
            encoder.finish()
        finally:
            with suppress(Exception):  # the first error is the one to report
                encoder.container.close()


class _Encoder:
    def __init__(self, path: StrPath, container: Any, rate: float) -> None:
        self.path = path
        self.container = container
        self.step = 1 / Fraction(rate).limit_denominator(1001)
        self.tick = self.step if container.format.name == "avi" else _TICK
        codec, options = _VP9 if container.format.name == "webm" else _H264
        self.stream = container.add_stream(codec, 1 / self.step, options=options, time_base=self.tick)
        self.shape: tuple[int, ...] | None = None
        self.first_time = self.time = -float(self.step)
        self.stamp = -1

    def append(self, frame: ArrayLike, time: float | None = None) -> None:
        pixels = np.asarray(frame)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
            raise ValueError(f"frame must be uint8, of shape (H, W, 3) or (H, W), got {pixels.dtype} {pixels.shape}")
        if self.shape not in (None, pixels.shape[:2]):
            raise ValueError(f"{self.path}: all frames must have one size, {self.shape}, got {pixels.shape[:2]}")
        self.time = self.time + self.step if time is None else number("time", time, least=max(self.time, 0))
        rgb = np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))
        even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
        if self.shape is None:
            self.shape, self.first_time = pixels.shape[:2], self.time
            context = self.stream.codec_context
            context.height, context.width = even.shape[:2]
            context.colorspace = context.color_primaries = context.color_trc = _BT709
        picture = require("av").VideoFrame.from_ndarray(even, "rgb24")
        picture = picture.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
        self.stamp = max(self.stamp + 1, round((self.time - self.first_time) / self.tick))
        picture.pts, picture.time_base, picture.duration = self.stamp, self.tick, round(self.step / self.tick)
        with _reporting(self.path, "cannot write the video"):
            self.container.mux(self.stream.encode(picture))

    def finish(self) -> None:
        if self.shape is None:
            raise ValueError(f"{self.path}: a video needs at least one frame")
        with _reporting(self.path, "cannot write the video"):
            self.container.mux(self.stream.encode(None))
            self.container.close()


@contextmanager
def _reporting(path: StrPath, problem: str) -> Iterator[None]:
    errors = require("av").FFmpegError
    try:
        yield
    except errors as error:
        raise OSError(f"{path}: {problem} ({error.strerror})") from error


@contextmanager
def _opened(path: StrPath) -> Iterator[Any]:
    """The main video stream; whatever fails while it is open names the file."""
    av = require("av")
    with open(path, "rb") as file:  # with Python's own errors. FFmpeg goes by a JPEG's name, or gives up at damage
        form = "mjpeg" if file.seekable() and file.read(len(_JPEG_START)) == _JPEG_START else None
    # No name is taken for a URL, and no playlist reaches the network. Made-up times are out of order.
    options = {"protocol_whitelist": "file", "fflags": "-genpts"}
    # Before 19, PyAV must be told to bear tags that are not UTF-8.
    lenience = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with (
        _reporting(path, "not a video, or a damaged one"),
        av.open(f"file:{os.fspath(path)}", format=form, container_options=options, **lenience) as container,
    ):
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None or container.format.name == "tty":  # which films any text
            raise OSError(f"{path}: the file holds no video that FFmpeg can decode")
        stored = stream.codec_context.width * stream.codec_context.height
        if stored * max(float(stream.sample_aspect_ratio or 1), 1) > MAX_PIXELS:
            raise ValueError(f"{path}: its frames are over the limit of {MAX_PIXELS:,} pixels")
        yield stream


def _rate_of(stream: Any) -> float:
    form, index = stream.container.format, stream.index_entries
    # An AVI's header counts the frames that its camera skipped, but its index lists only the real ones.
    if form.name == "avi" and len(index) > 1 and (span := index[len(index) - 1].timestamp - index[0].timestamp):
        return (len(index) - 1) / float(span * stream.time_base)
    is_raw = form.flags & require("av").format.Flags.no_timestamps.value  # then the average is only FFmpeg's default
    return float((not is_raw and stream.average_rate) or stream.guessed_rate or DEFAULT_RATE)


def _converter(path: StrPath, first: Any, pixel_aspect: float) -> Callable[[Any], Pixels]:
    """Gives each frame the size, depth and turn with which the first is shown."""
    width, height = max(round(first.width * pixel_aspect), 1), first.height
    components = first.format.components
    form = "gray16le" if len(components) == 1 and components[0].bits > 8 else "rgb24"
    turn = _turn_of(first)

    def convert(frame: Any) -> Pixels:
        with _reporting(path, "FFmpeg cannot convert its colours"):
            return turn.apply(frame.to_ndarray(width=width, height=height, format=form))

    return convert


def _turn_of(frame: Any) -> Turn:
    """The display matrix takes a stored (x, y) to (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Turn()
    (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(b) > abs(a):
        return Turn(transposes=True, flips_x=c < 0, flips_y=b < 0)
    return Turn(flips_x=a < 0, flips_y=d < 0)
