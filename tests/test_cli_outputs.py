"""One rule for every output: a model file may replace a model file, and anything else needs ``--force``."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_cli import COMMAND, files, project, rows, run, trained  # noqa: F401

import fastcf
from fastcf.cli import _frames
from fastcf.io import writing_video

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
BOX = "--box 68,45,178,156"
MODEL_WRITERS = [
    "train faces.csv --method toeplitz --no-mirror -o {}",
    "train faces.csv --landmarks --no-refine -o {}",
    "stats background -o {}",
    f"count images/a/1.png {BOX} --save {{}}",
]
OTHER_WRITERS = [
    ("predict face.npz images -o out.csv", "out.csv"),
    ("predict face.npz images -o out.json", "out.json"),
    ("predict face.npz images --draw out", "out/b/1.png"),
    ("predict face.npz clip.mp4 --draw out", "out/clip.mp4.frames/000001.jpg"),
    ("predict face.npz clip.mp4 --draw out.mp4", "out.mp4"),
    ("predict face.npz images/a --format yolo -o out", "out/labels/train/1.txt"),
    ("predict face.npz images/a --format coco-dataset -o out", "out/annotations/instances_train.json"),
    ("evaluate face.npz faces.csv --plot out.png", "out.png"),
    ("evaluate face.npz faces.csv --draw out", "out/0001_1.png"),
    (f"count images/a/1.png {BOX} -o out.csv", "out.csv"),
    (f"count images/a/1.png {BOX} --draw out.png", "out.png"),
    (f"track clip.mp4 {BOX} -o clip.csv", "clip.csv"),
    (f"track clip.mp4 {BOX} --draw out.mp4", "out.mp4"),
]


def write_clip(length):
    with writing_video("clip.mp4") as append, Image.open("images/a/1.png") as picture:
        for _ in range(length):
            append(picture)


@pytest.mark.parametrize(("line", "output"), [*OTHER_WRITERS, *((each.format("m"), "m") for each in MODEL_WRITERS)])
def test_a_file_of_the_users_is_replaced_only_by_force(line, output):
    write_clip(3)
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    Path(output).write_text("mine")
    before = files()
    result = run(line, code=1)
    assert "--force" in result.stderr and (result.stdout, files()) == ("", before)
    run(f"{line} --force")
    after = files()
    assert [path for path in before if after[path] != before[path]] == [Path(output)]


def test_the_demo_keeps_a_picture_of_its_name():
    shutil.copy("images/a/1.png", "fastcf-demo.png")
    assert "fastcf-demo.png exists already" in run("demo", code=1).stderr


def test_earlier_results_may_have_been_corrected_so_they_need_force_too():
    run("predict face.npz images/a -o marked/found.csv --draw marked")
    run("predict face.npz images/é\\ 2.JPG --draw marked")  # other names in the same folder are no conflict
    assert "(and 1 more) exists" in run("predict face.npz images/a -o marked/found.csv --draw marked", code=1).stderr


@pytest.mark.parametrize("line", MODEL_WRITERS)
def test_a_model_file_replaces_a_model_file_and_no_other_archive(line):
    earlier = Path("eyes.npz").read_bytes()
    run(line.format("eyes.npz"))
    assert Path("eyes.npz").read_bytes() != earlier
    np.savez("data.npz", header=np.arange(3))
    assert "exists already" in run(line.format("data.npz"), code=1).stderr


def test_results_do_not_replace_a_model_file():
    assert "exists already" in run("predict face.npz images --format csv -o eyes.npz", code=1).stderr


def test_a_forced_data_set_holds_none_of_the_old_one_and_spares_the_rest_of_its_folder():
    run("predict face.npz images --format yolo -o set")
    Path("set/notes.md").write_text("mine")
    run("predict face.npz images/b --format yolo -o set --force")
    assert len(fastcf.read_annotations("set")) == 1 and Path("set/notes.md").read_text() == "mine"


@posix
@pytest.mark.parametrize(
    "line",
    [
        f"track clip.mp4 {BOX} -o out.csv --draw out.mp4",
        "predict face.npz clip.mp4 -o out.csv --draw out.mkv",
        "predict face.npz clip.mp4 --format yolo -o set",
    ],
)
def test_sigterm_changes_nothing(line):
    write_clip(1500)
    Path("out.csv").write_text("mine")
    before = files()
    with subprocess.Popen([*COMMAND, *shlex.split(line), "--force"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(draft.stat().st_size for draft in Path().glob(".fastcf-*")):
            time.sleep(0.01)
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (128 + signal.SIGTERM, b"")
    assert files() == before and not list(Path().glob(".fastcf-*"))


@posix
@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("predict face.npz clip.mp4 --threshold 0 -o out.csv --draw small.mp4", "out.csv"),
        (f"track clip.mp4 {BOX} -o small.csv --draw out.mp4", "out.mp4"),
        ("predict face.npz images/a --draw marked", "marked/1.png"),
        ("predict face.npz images/é\\ 2.JPG --draw marked", "marked/é 2.JPG"),
        ("predict face.npz images --format yolo -o set", "set"),
        ("predict face.npz clip.mp4 --format coco-dataset -o set", "set"),
        ("evaluate face.npz faces.csv --plot curve.png", "curve.png"),
        ("predict face.npz clip.mp4 --threshold 0 --draw small.mp4", "stdout"),
    ],
)
def test_a_failed_write_names_its_output_and_leaves_nothing(tmp_path, line, output):
    import resource

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    write_clip(20)
    before = files()
    with open(tmp_path / "stdout", "wb") as stdout:
        command = [*COMMAND, *shlex.split(line)]
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", preexec_fn=fill_disk)
    assert done.returncode and f"Error: {output}: " in done.stderr, done.stderr
    assert {path for path in files() if path not in before} <= {Path("small.csv")}


def test_a_name_that_the_terminal_cannot_show_is_still_written():
    line = [*COMMAND, "stats", "background", "-o", "фон.npz"]
    done = subprocess.run(line, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stdout.strip()) == (0, b"Wrote \\u0444\\u043e\\u043d.npz")


@pytest.mark.parametrize(
    ("form", "line"),
    [
        ("coco-dataset", "predict face.npz --annotations set -o set/annotations/instances_train.json"),
        ("coco-dataset", "train set -o set/annotations/instances_train.json"),
        ("yolo", "train yolo:set -o set/labels/train/1.txt"),
        ("yolo", "predict face.npz --annotations set --images moved/train --format yolo -o set"),
    ],
)
def test_force_spares_a_folder_of_annotations_that_is_being_read(form, line):
    run(f"predict face.npz images --format {form} -o set")
    if "moved" in line:
        shutil.move("set/images", "moved")
    before = files()
    assert "overwrite the input set" in run(f"{line} --force", code=1).stderr
    assert files() == before


def test_a_folder_of_annotations_takes_new_files_and_new_models():
    run("predict face.npz images --format yolo -o set")
    shutil.copy("eyes.npz", "set/model.npz")
    run("train set --method toeplitz --no-mirror -o set/model.npz")
    run("predict set/model.npz --annotations set -o set/found.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--annotations faces.csv --draw new -o new/../faces.csv --force", "overwrite the input"),
        ("images --draw new -o new/../faces.csv", "exists already"),
        ("images --format yolo -o new/../background", "exists already"),
    ],
)
def test_a_way_through_a_folder_that_is_yet_to_be_made_is_checked(line, message):
    before = files()
    assert message in run(f"predict face.npz {line}", code=1).stderr
    assert files() == before


@pytest.mark.parametrize(
    ("line", "output"),
    [
        (f"track clip.mp4 {BOX} -o out.csv --draw out.mp4", "out.csv"),
        (f"track clip.mp4 {BOX} -o out.csv --draw out.mp4", "out.mp4"),
        ("predict face.npz clip.mp4 --format yolo -o set --draw out.mp4", "out.mp4"),
        ("predict face.npz images/a --draw out", "out/1.png"),
    ],
)
def test_a_file_that_appears_during_the_run_is_kept(monkeypatch, line, output):
    def read(frame, read=_frames.Frame.read):
        Path(output).write_text("mine")
        return read(frame)

    write_clip(3)
    expected = files() | {Path(output): b"mine"}
    monkeypatch.setattr(_frames.Frame, "read", read)
    assert f"{output} exists already" in run(line, code=1).stderr
    assert files() == expected


@pytest.mark.parametrize("command", [f"track clip.mp4 {BOX}", "predict face.npz clip.mp4"])
def test_a_video_that_fails_at_its_end_leaves_the_old_results(monkeypatch, command):
    def fail(_):
        raise OSError("out.mp4: cannot write the video")

    write_clip(3)
    Path("out.csv").write_text("mine")
    before = files()
    monkeypatch.setattr("fastcf.io.video._Encoder.finish", fail)
    run(f"{command} -o out.csv --draw out.mp4 --force", code=1)
    assert files() == before


def test_a_named_stream_of_jpegs_gives_every_frame_and_a_folder_is_not_read_twice(monkeypatch):
    Path("camera.jpg").write_bytes(3 * Path("images/é 2.JPG").read_bytes())
    for line in (f"track camera.jpg {BOX}", "predict face.npz camera.jpg"):
        assert {row["frame"] for row in rows(run(line).stdout)} == {"0", "1", "2"}
    monkeypatch.delattr(_frames, "is_video")
    run("predict face.npz images")
