"""Reading and writing videos."""

import gc
import struct
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from fastcf.io import is_video, read_timed_frames, read_video, video_info, writing_video

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a whole video gets none


def ramps(count, rows=48, columns=80):
    """Smooth frames, which survive compression, and in which every corner and frame differs."""
    y, x = np.mgrid[:rows, :columns]
    return [np.dstack([2 * x, 3 * y, np.full_like(x, 10 * n)]).astype(np.uint8) for n in range(count)]


def write(path, frames, rate=25):
    with writing_video(path, rate) as append:
        for frame in frames:
            append(frame)
    return path


def is_close(a, b):
    return np.shape(a) == np.shape(b) and np.abs(np.array(a, float) - b).mean() < 4


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".avi", ".webm"])
def test_frames_and_rate_survive_a_round_trip(tmp_path, suffix):
    path = write(tmp_path / f"é 1{suffix}", ramps(7), 30000 / 1001)
    assert is_video(path) and is_close(list(read_video(path)), ramps(7))
    assert video_info(path).rate == pytest.approx(29.97, abs=0.01)
    assert video_info(path).frames in (7, None)


def test_odd_sides_grow_by_one_and_grey_is_written(tmp_path):
    grey = ramps(1, 33, 51)[0][..., 0]
    (frame,) = read_video(write(tmp_path / "a.mp4", [grey]))
    assert frame.shape == (34, 52, 3) and is_close(frame[:33, :51, 1], grey)


def test_deep_grey_video_of_an_odd_size_is_read_exactly(tmp_path, rng):
    pixels = rng.integers(0, 65536, (21, 35), np.uint16)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=35, height=21, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")) + stream.encode(None))
    np.testing.assert_array_equal(list(read_video(tmp_path / "a.mkv")), [pixels], strict=True)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),  # a phone held upright
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_rotation_metadata_is_honoured(tmp_path, matrix, shown):
    def packed(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    path = write(tmp_path / "a.mp4", ramps(3))
    head, mark, track = path.read_bytes().partition(b"tkhd")
    path.write_bytes(head + mark + track.replace(packed(1, 0, 0, 1), packed(*matrix), 1))
    assert is_close(list(read_video(path)), [shown(frame) for frame in ramps(3)])


def test_tags_that_are_not_utf8_do_not_matter(tmp_path):
    path = write(tmp_path / "a.mkv", ramps(3))
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert is_close(list(read_video(path)), ramps(3))


def test_decoded_frames_do_not_wait_for_the_garbage_collector(tmp_path):
    path = write(tmp_path / "a.mp4", ramps(20))
    gc.collect()
    gc.disable()
    try:
        assert sum(1 for _ in read_video(path)) == 20
        assert sum(type(each) is av.VideoFrame for each in gc.get_objects()) < 5
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("frames", "message"),
    [([], "at least one"), (ramps(1) + ramps(1, 20), "one size"), ([np.zeros((8, 8))], "uint8")],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, frames, message):
    (tmp_path / "a.mp4").write_text("old")
    with pytest.raises(ValueError, match=message):
        write(tmp_path / "a.mp4", frames)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_errors_name_the_file(tmp_path):
    whole = write(tmp_path / "a.mp4", ramps(5)).read_bytes()
    for content in (b"", b"words", whole[: len(whole) // 2]):
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(OSError, match=r"bad\.mp4"):
            list(read_video(tmp_path / "bad.mp4"))
    with pytest.raises(FileNotFoundError, match="missing"):
        video_info(tmp_path / "missing.mp4")
    with pytest.raises(ValueError, match=r"a\.txt.*\.mp4"):
        write(tmp_path / "a.txt", ramps(1))


def test_a_video_that_is_cut_short_warns(tmp_path):
    path = write(tmp_path / "a.avi", ramps(20))
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b"00dc", 0, whole.index(b"idx1"))])
    with pytest.warns(UserWarning, match="cut short, at 0.76 s of the 0.80 s"):
        list(read_video(path))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match="needs av for videos"):
        list(read_video(tmp_path / "a.mp4"))


def record(path, codec="libx264", stamps=range(30), size=(48, 80), form=None, sound=0, muxing=None, **context):
    """As another program would: with reordered frames, a key frame in every ten, and stamps in 25ths of a second."""
    texture = np.random.default_rng(0).integers(0, 40, (len(stamps), *size, 3), np.uint8)
    with av.open(str(path), "w", format=form, container_options=muxing or {}) as container:
        stream = container.add_stream(codec, 25, options={"g": "10"}, width=size[1], height=size[0])
        for name, value in ({"pix_fmt": "yuvj420p" if codec == "mjpeg" else "yuv420p"} | context).items():
            setattr(stream.codec_context, name, value)
        audio = sound and container.add_stream("aac", 16000, layout="mono")
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(texture[number] + np.uint8(5 * number), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 16000, 0
            container.mux(audio.encode(silence) + audio.encode(None))
    return path


def places(frames):
    return [(frame.number, pytest.approx(frame.time, abs=1e-3)) for frame in frames]


def evenly(numbers):
    return [(number, number / 25) for number in numbers]


def read_with_one_warning(path, message):
    with pytest.warns(UserWarning, match=message) as caught:
        frames = list(read_timed_frames(path))
    assert [each.category for each in caught].count(UserWarning) == 1
    return frames


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def wipe(path, start, length):
    content = bytearray(path.read_bytes())
    content[start : start + length] = bytes(length)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("form", "codec"),
    [
        *[(form, "libx264") for form in ("mp4", "matroska", "avi", "mpegts", "flv", "h264")],
        *[("mjpeg", "mjpeg"), ("mpeg", "mpeg1video"), ("mxf", "mpeg2video"), ("asf", "wmv2"), ("flv", "flv")],
    ],
)
@pytest.mark.parametrize("name", ["no suffix", "a.dat"])
def test_any_format_under_any_name_is_a_video_with_times(tmp_path, form, codec, name):
    path = record(tmp_path / name, codec, form=form)
    assert is_video(path) and places(read_timed_frames(path)) == evenly(range(30))


def test_the_content_outweighs_the_name(tmp_path):
    Image.fromarray(ramps(1)[0]).save(tmp_path / "upload", "JPEG")
    (tmp_path / "notes.txt").write_text("FFmpeg can film this.\n" * 500)
    assert not is_video(tmp_path / "upload") and not is_video(tmp_path / "notes.txt")
    assert is_video(record(tmp_path / "a.png", form="mp4"))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_a_longer_sound_track_and_a_late_start_lose_nothing(tmp_path, suffix):
    path = record(tmp_path / f"a.{suffix}", stamps=range(10, 40), sound=3)
    assert places(read_timed_frames(path)) == evenly(range(30))


def test_an_edit_list_loses_nothing(tmp_path):
    assert places(read_timed_frames(record(tmp_path / "a.mov", stamps=range(-13, 17)))) == evenly(range(17))


def test_frames_that_a_camera_skipped_are_not_lost(tmp_path):
    path = record(tmp_path / "a.avi", "mpeg4", range(0, 60, 3))
    assert places(read_timed_frames(path)) == [(number, 0.12 * number) for number in range(20)]
    assert video_info(path).rate == pytest.approx(25 / 3)


def test_a_span_and_a_rate(tmp_path):
    path = record(tmp_path / "a.mp4")
    assert places(read_timed_frames(path, 0.2, 0.4)) == evenly(range(5, 10))
    assert places(read_timed_frames(path, 2.8, rate=10)) == [(28, 2.8), (29, 2.9)]
    with pytest.raises(ValueError, match="less than end"):
        next(read_timed_frames(path, 1, 1))


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_uneven_times_are_written_from_the_first(tmp_path, suffix):
    times = [0, 0.01, 0.02, 0.9, 3, 3.01]
    with writing_video(tmp_path / f"a.{suffix}") as append:
        for frame, time in zip(ramps(6), times, strict=True):
            append(frame, 7 + time)
        with pytest.raises(ValueError, match="time"):
            append(frame, 8)
    assert places(read_timed_frames(tmp_path / f"a.{suffix}")) == list(enumerate(times))


def test_written_colours_are_named_and_true(tmp_path):
    path = write(tmp_path / "a.mp4", [np.full((32, 48, 3), (20, 200, 60), np.uint8)])
    with av.open(str(path)) as container:
        frame = next(container.decode(video=0))
    assert frame.colorspace == 1 and abs(int(frame.to_ndarray()[0, 0]) - 146) <= 1  # BT.709's luma; BT.601's is 128
    assert np.abs(next(read_video(path)) - np.array([20, 200, 60])).max() <= 3


def test_colours_that_cannot_be_converted_are_not_called_damage(tmp_path):
    with pytest.raises(OSError, match=r"a\.mp4: FFmpeg cannot convert its colours"):
        next(read_video(record(tmp_path / "a.mp4", colorspace=14)))


@pytest.mark.parametrize(("aspect", "width"), [(Fraction(3, 2), 120), (Fraction(9, 10), 72)])
def test_pixels_are_made_square(tmp_path, aspect, width):
    path = record(tmp_path / "a.mp4", sample_aspect_ratio=aspect)
    assert {frame.shape for frame in read_video(path)} == {(48, width, 3)}


def test_joined_recordings_of_two_sizes_keep_the_first_size_and_one_clock(tmp_path):
    parts = record(tmp_path / "a.ts"), record(tmp_path / "b.ts", size=(24, 40))
    (tmp_path / "c.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = read_with_one_warning(tmp_path / "c.ts", "size changes at 1.20 s")
    assert places(frames) == evenly(range(60)) and {frame.pixels.shape for frame in frames} == {(48, 80, 3)}


@pytest.mark.parametrize("suffix", ["mkv", "mov", "avi"])
def test_half_a_file_gives_its_frames_and_says_how_long_it_was(tmp_path, suffix):
    path = record(tmp_path / f"a.{suffix}", "mjpeg", muxing={"movflags": "faststart"} if suffix == "mov" else {})
    path.write_bytes(path.read_bytes()[: packet_spans(path)[15][0]])
    assert places(read_with_one_warning(path, r"cut short, at 0\.6\d s of the 1\.20 s")) == evenly(range(15))


@pytest.mark.parametrize("lost", [0, 12])
@pytest.mark.parametrize("suffix", ["mkv", "mov", "avi"])
def test_a_bad_frame_leaves_a_gap_in_the_times(tmp_path, suffix, lost):
    path = record(tmp_path / f"a.{suffix}", "mjpeg")
    start, size = packet_spans(path)[lost]
    wipe(path, start + 4 * (suffix == "mkv"), size)  # past the block's own header
    frames = read_with_one_warning(path, f"near {lost / 25:.2f} s, .*29 read")
    assert places(frames) == list(enumerate(stamp / 25 for stamp in range(30) if stamp != lost))


UNEVEN = [*range(25), *range(25, 175, 10)]


@pytest.mark.parametrize("stamps", [range(40), UNEVEN])
@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_frames_after_a_hole_have_their_true_times(tmp_path, suffix, stamps):
    path = record(
        tmp_path / f"a.{suffix}", stamps=stamps, muxing={"cluster_size_limit": "5000"} if suffix == "mkv" else {}
    )
    whole = list(read_video(path))
    spans = packet_spans(path)
    wipe(path, spans[13][0] - 8, spans[16][0] - spans[13][0])
    frames = read_with_one_warning(path, r"damaged, first near 0\.[345].*\(\d\d read\)$")
    assert len(frames) < 40
    assert places(frames[-10:]) == list(enumerate((stamp / 25 for stamp in stamps[-10:]), len(frames) - 10))
    np.testing.assert_array_equal([frame.pixels for frame in frames[-10:]], whole[-10:])


def test_a_script_may_end_in_the_middle_of_a_video(tmp_path):
    code = "import sys; from fastcf.io import read_video; frames = read_video(sys.argv[1]); next(frames)"
    done = subprocess.run([sys.executable, "-c", code, record(tmp_path / "a.mp4")], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_avi_with_a_hole_is_damaged_and_keeps_its_times(tmp_path):
    spans = packet_spans(path := record(tmp_path / "a.avi", "mjpeg"))
    wipe(path, spans[13][0] - 8, spans[16][0] - spans[13][0])
    frames = read_with_one_warning(path, r"damaged, first near 0\.52 s, [^;]*\(27 read\)$")
    assert places(frames) == list(enumerate(stamp / 25 for stamp in [*range(13), *range(16, 30)]))


@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "mpeg2video", "mjpeg"])
@pytest.mark.parametrize("sound", [0, 2])
def test_a_whole_avi_of_uneven_times_gets_no_warning(tmp_path, codec, sound):
    path = record(
        tmp_path / "a.avi", codec, UNEVEN, sound=sound, time_base=Fraction(1, 1000 if codec == "libx264" else 25)
    )
    assert len(list(read_video(path))) == 40


def test_a_raw_stream_has_the_rate_that_it_states(tmp_path):
    path = record(tmp_path / "a.h264", framerate=Fraction(30))
    assert video_info(path).rate == 30 and list(read_timed_frames(path))[15].time == 0.5


@pytest.mark.parametrize("name", ["a.jpg", "a.mjpeg"])
def test_a_stream_of_jpegs_is_a_video_even_with_a_hole(tmp_path, name):
    spans = packet_spans(record(tmp_path / "whole.mjpeg", "mjpeg"))
    path = (tmp_path / "whole.mjpeg").rename(tmp_path / name)
    assert is_video(path) and len(list(read_video(path))) == 30
    wipe(path, spans[13][0] - 100, spans[16][0] - spans[13][0])
    assert is_video(path) and len(list(read_video(path))) == 27


@pytest.mark.parametrize("name", ["a.jpg", "upload"])
def test_a_photo_with_other_pictures_in_it_is_no_video(tmp_path, name):
    photo, path = Image.fromarray(ramps(1)[0]), tmp_path / name
    photo.save(path, "MPO", save_all=True, append_images=[photo, photo])
    assert not is_video(path)
    with path.open("wb") as file:
        for picture in (photo, photo.reduce(2), photo.reduce(2), photo):
            picture.save(file, "JPEG")
    assert not is_video(path)
