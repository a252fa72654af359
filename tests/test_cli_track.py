"""``fastcf track``."""

import io

import numpy as np
import pytest
from click.testing import CliRunner
from moving import frame_with, wandering
from PIL import Image

from fastcf import Tracker
from fastcf.cli import main
from fastcf.io import read_timed_frames, read_video, video_info, writing_video

PATH = wandering(12)
BOX = ",".join(map(str, PATH[0]))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    (folder / "frames").mkdir()
    pictures = [Image.fromarray(frame_with(box)) for box in PATH]
    with writing_video(folder / "clip.mp4", 12) as append:
        for number, picture in enumerate(pictures):
            append(picture)
            picture.save(folder / "frames" / f"{number}.bmp")
    pictures[0].save(folder / "stack.tif", save_all=True, append_images=pictures[1:])
    return folder


def track(*arguments):
    return CliRunner().invoke(main, ["track", *map(str, arguments)])


@pytest.mark.parametrize("source", ["frames", "stack.tif"])
def test_rows_are_those_of_the_python_tracker(footage, source):
    result = track(footage / source, "--box", BOX)
    assert result.stdout.startswith(
        "frame,id,xmin,ymin,xmax,ymax,score,found,time\n0,0,94.00,128.00,146.00,192.00,1.000,1,0.0\n"
    )
    tracker = Tracker().init(frame_with(PATH[0]), PATH[0])
    expected = [np.hstack([n, 0, *tracker.update(frame_with(PATH[n])), n / 25]) for n in range(1, 12)]
    np.testing.assert_allclose(np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=2), expected, atol=0.006)


def test_two_targets_in_a_video_are_written_and_drawn(footage, tmp_path):
    outputs = ["-o", tmp_path / "a.csv", "--draw", tmp_path / "a.mp4"]
    result = track(footage / "clip.mp4", "--box", BOX, "--box", "280,180,340,260", *outputs)
    assert result.exit_code == 0 and not result.stdout
    rows = np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1)
    assert rows[:, :2].tolist() == [[frame, target] for frame in range(12) for target in range(2)]
    assert np.abs(rows[::2, 2:6] - PATH).max() < 2 and np.abs(rows[1::2, 2:6] - rows[1, 2:6]).max() < 2
    *_, last = read_video(tmp_path / "a.mp4")
    assert video_info(tmp_path / "a.mp4") == (12, 12)
    assert np.abs(last[200:240, 278:283] - np.array([255, 176, 0])).mean(axis=(0, 2)).min() < 30


@pytest.mark.parametrize("source", ["clip.mp4", "frames --fps 12", "stack.tif --fps 12"])
def test_a_part_keeps_its_frame_numbers_and_times(footage, tmp_path, monkeypatch, source):
    monkeypatch.chdir(footage)
    box = ",".join(map(str, PATH[3]))
    result = track(*source.split(), "--box", box, "--start", 0.25, "--end", 0.75, "--draw", tmp_path / "a.mp4")
    rows = np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=1)
    np.testing.assert_allclose(rows[:, [0, 8]], [[n, n / 12] for n in range(3, 9)], atol=1e-6)
    assert np.abs(rows[:, 2:6] - PATH[3:9]).max() < 2
    assert [frame.time for frame in read_timed_frames(tmp_path / "a.mp4")] == pytest.approx(np.arange(6) / 12, abs=1e-4)


def test_uneven_times_reach_the_results_and_the_drawing_whatever_the_name(tmp_path):
    times = [0, 0.02, 0.04, 0.5, 1.5, 1.52]
    with writing_video(tmp_path / "a.mkv", 50) as append:
        for box, time in zip(PATH, times, strict=False):
            append(frame_with(box), time)
    result = track((tmp_path / "a.mkv").rename(tmp_path / "recording"), "--box", BOX, "--draw", tmp_path / "b.mp4")
    assert np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=1)[:, 8].tolist() == times
    assert [frame.time for frame in read_timed_frames(tmp_path / "b.mp4")] == times
    assert not result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clip.mp4 --box 1,2,3", "four numbers"),
        ("clip.mp4 --box 900,2,950,40", "outside"),
        ("missing.mp4 --box 1,2,30,40", "missing.mp4"),
        ("clip.mp4 --box 1,2,30,40 --draw clip.mp4", "overwrite"),
        ("clip.mp4 --box 1,2,30,40 --draw out.png", ".mp4"),
        ("clip.mp4 --box 1,2,30,40 -o out.mp4", "--draw"),
        ("clip.mp4 --box 1,2,30,40 --start 5", "no frame lies between"),
        ("frames --box 1,2,30,40 --start 0.2 --end 0.1", "before --end"),
        (". --box 1,2,30,40", "several folders"),
    ],
)
def test_mistakes_get_one_clear_error(footage, monkeypatch, arguments, message):
    monkeypatch.chdir(footage)
    result = track(*arguments.split())
    assert result.exit_code in (1, 2) and message in result.stderr and not result.stdout


def test_a_frame_of_another_size_is_named_and_nothing_is_written(tmp_path):
    for name, width in [("a.png", 60), ("b.png", 50)]:
        Image.new("L", (width, 40)).save(tmp_path / name)
    result = track(tmp_path, "--box", "5,5,20,20", "-o", tmp_path / "out.csv", "--draw", tmp_path / "out.mp4")
    assert result.exit_code == 1 and "b.png, frame 1" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "b.png"]
