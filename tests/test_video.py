"""Reading and writing videos."""

import gc
import struct
import sys

import av
import numpy as np
import pytest

from fastcf.io import is_video, read_video, video_info, writing_video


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
    with pytest.warns(UserWarning, match="19 of its 20"):
        list(read_video(path))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match="needs av for videos"):
        list(read_video(tmp_path / "a.mp4"))
