"""Several classes from training to evaluation, data sets, frames, and counting."""

import json
import shutil
import tracemalloc
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage import data
from test_cli import files, rows, run

import fastcf
from fastcf.cli._console import noting_compilation
from fastcf.io import read_video, writing_video
from fastcf.metrics import evaluate_detector

RING, CROSS = "=ring", "cross $a^$"  # a formula to a spreadsheet, and bad mathematics to Matplotlib
V1 = Path(__file__).parent / "files/v1"


def scene(seed):
    """Three rings and three crosses on noise."""
    rng = np.random.default_rng(seed)
    picture = Image.fromarray(rng.integers(90, 130, (120, 180), np.uint8))
    pen = ImageDraw.Draw(picture)
    objects = []
    for index, cell in enumerate(rng.permutation(6)):
        x, y = (60 * np.array([cell % 3, cell // 3]) + rng.integers(8, 20, 2)).tolist()
        if index % 2:
            pen.ellipse((x, y, x + 31, y + 31), outline=250, width=5)
        else:
            pen.line((x, y, x + 31, y + 31), 10, 5)
            pen.line((x, y + 31, x + 31, y), 10, 5)
        objects.append((7 if index % 2 else 3, [x, y, 32, 32]))
    return picture, objects


def write_coco(name, seeds, edit=lambda seed, objects: objects):
    images = []
    annotations = []
    for seed in seeds:
        picture, objects = scene(seed)
        picture.save(f"images/{seed}.png")
        images.append({"id": seed, "file_name": f"images/{seed}.png"})
        for category, bbox in edit(seed, objects):
            ids = {"id": len(annotations) + 1, "image_id": seed, "category_id": category}
            annotations.append(ids | {"bbox": bbox, "area": 1024, "iscrowd": 0})
    categories = [{"id": 3, "name": CROSS}, {"id": 7, "name": RING}]
    Path(name).write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def with_mistakes(seed, objects):
    """Image 12 loses two crosses and gains a ring that is not there; image 11 loses one ring."""
    return {10: objects, 11: objects[:-1], 12: [*objects[1::2], objects[0], (7, [0, 0, 9, 9])]}[seed]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("classes"))
        Path("images").mkdir()
        write_coco("train.json", range(6))
        write_coco("test.json", [10, 11, 12], with_mistakes)
        Path("train.log").write_text(run("train train.json --no-refine --no-mirror -o m.npz").stdout)
    return folder


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))


def test_train_learns_every_class_and_prints_the_held_out_report():
    model = fastcf.load("m.npz")
    assert (model.classes_, model.refine) == ([RING, CROSS], False)
    (line,) = [line for line in Path("train.log").read_text().splitlines() if line.startswith(RING)]
    figures = [model.report_[RING][key] for key in ("boxes", "precision", "recall", "average_precision")]
    assert list(map(float, line.split()[1:])) == pytest.approx(figures, abs=1e-3)


def test_one_class_is_never_written_under_anothers_id():
    result = run("train train.json test.json train.json --label =RING --method toeplitz --rotations 2 -o ring.npz")
    assert "27 boxes in 9 images" in result.stderr
    found = json.loads(run("predict ring.npz --annotations test.json --format coco").stdout)
    assert {(each["category_id"], each["class"]) for each in found} == {(7, RING)}
    assert list(rows(run("predict ring.npz images/0.png").stdout)[0])[-3:] == ["score", "class", "angle"]
    assert "has no class" in run(f"predict ring.npz --annotations test.json --label '{CROSS}'", code=1).stderr
    assert "--rename" in run("evaluate ring.npz test.json --rename =ring hoop", code=1).stderr


def test_classes_are_text_in_csv_and_read_back():
    run("predict m.npz images/10.png -o found.csv")
    assert {row["class"] for row in rows(Path("found.csv").read_text())} == {f"'{RING}", CROSS}
    assert sorted(fastcf.read_annotations("found.csv").labels[0]) == [RING] * 3 + [CROSS] * 3
    narrowed = run("predict m.npz images/10.png --rename =ring hoop --label hoop --max-detections 2")
    assert [row["class"] for row in rows(narrowed.stdout)] == ["hoop"] * 2


def test_a_model_of_format_1_takes_the_class_that_is_chosen():
    shutil.copy(V1 / "detector.npz", "old.npz")
    found = json.loads(run("predict old.npz --annotations test.json --label =ring --threshold 0 --format coco").stdout)
    assert {each["category_id"] for each in found} == {7}
    report = json.loads(run("evaluate old.npz test.json --label =ring --json").stdout)
    assert report.keys() >= {"average_precision", "iou", "precision", "recall", "threshold", "photos", "failed_photos"}
    assert report["boxes"] == 9
    assert "choose one with --label" in run("evaluate old.npz test.json", code=1).stderr


def test_evaluate_agrees_with_pycocotools_and_with_the_known_mistakes():
    run("predict m.npz --annotations test.json --threshold 0 -o found.json")
    report = json.loads(run("evaluate m.npz test.json --json --plot curve.svg").stdout)
    truth = COCO("test.json")
    scorer = COCOeval(truth, truth.loadRes("found.json"), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert [report["ap50"], report["ap75"]] == pytest.approx(scorer.stats[1:3])
    assert [report["precision"], report["recall"], report["count_error"]] == pytest.approx([15 / 18, 15 / 16, 2 / 3])
    assert [each["count_error"] for each in report["classes"].values()] == pytest.approx([2 / 3, 2 / 3])
    at_best = json.loads(run(f"evaluate m.npz test.json --json --threshold {report['best_threshold']}").stdout)
    assert at_best["f1"] == pytest.approx(report["best_f1"]) and report["best_f1"] >= report["f1"]


def test_python_gets_the_figures_of_the_command_from_one_call():
    printed = json.loads(run("evaluate m.npz test.json --json").stdout)
    report, _, images = evaluate_detector(fastcf.load("m.npz"), fastcf.read_annotations("test.json"))
    assert report | {"failed_photos": 0} == printed
    assert [(each.image, len(each.false), len(each.missed)) for each in images] == [(2, 2, 1), (1, 1, 0), (0, 0, 0)]


def test_an_ignore_region_holds_only_for_its_class():
    document = json.loads(Path("test.json").read_text())
    crowd = {"id": 99, "image_id": 12, "category_id": 7, "bbox": [0, 0, 180, 120], "iscrowd": 1}
    for category, crosses in ((7, 9), (3, 7)):
        annotations = [*document["annotations"], crowd | {"category_id": category}]
        Path("crowd.json").write_text(json.dumps(document | {"annotations": annotations}))
        assert json.loads(run("evaluate m.npz crowd.json --json").stdout)["classes"][CROSS]["found"] == crosses


def test_the_worst_image_is_drawn_first_and_other_files_stay():
    Path("review").mkdir()
    others = [Path("review", name) for name in ("0001_10.png", "20240131_10.png")]
    for path in others:
        path.write_text("mine")
    run("evaluate m.npz test.json --draw review")
    run("evaluate m.npz test.json --draw review --force")
    for path in others:
        assert path.read_text() == "mine"
        path.unlink()
    assert sorted(path.name for path in Path("review").iterdir()) == ["0001_12.png", "0002_11.png", "0003_10.png"]
    hit, miss, false = (0, 224, 160), (255, 224, 0), (255, 80, 200)
    for name, shown in (("0001_12.png", {hit, miss, false}), ("0002_11.png", {hit, false}), ("0003_10.png", {hit})):
        colours = set(map(tuple, fastcf.read_image(f"review/{name}")[:120].reshape(-1, 3).tolist()))
        assert colours & {hit, miss, false} == shown


@pytest.mark.parametrize("form", ["yolo", "coco-dataset"])
def test_a_data_set_reads_back_with_empty_images_and_equal_names(form):
    Path("new/images").mkdir(parents=True)
    shutil.copy("images/10.png", "new/a.png")
    shutil.copy("images/11.png", "new/images/a.png")
    Image.new("L", (50, 40)).save("new/a.jpg")
    run(f"predict m.npz new --format {form} -o set")
    dataset = fastcf.read_annotations(shutil.move("set", "moved"))
    model = fastcf.load("m.npz")
    assert sorted(map(len, dataset.boxes)) == [0, 6, 6]
    for path, boxes, labels in zip(dataset.images, dataset.boxes, dataset.labels, strict=True):
        found = model.detect(path)
        np.testing.assert_allclose(boxes, found.boxes, atol=0.011)
        assert labels == found.labels.tolist()
    if form == "yolo":
        assert yaml.safe_load(Path("moved/data.yaml").read_text())["names"] == {0: RING, 1: CROSS}
    else:
        coco = COCO("moved/annotations/instances_train.json")
        assert (len(coco.imgs), len(coco.getAnnIds(areaRng=[500, 2000], iscrowd=False))) == (3, 12)
    assert "12 boxes in 3 images" in run("train moved --method toeplitz -o again.npz").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.npz images -o train.json", "train.json exists already"),
        ("predict m.npz images --format yolo -o other", "other exists already"),
        ("predict m.npz images --format coco-dataset -o . --force", "overwrite the input"),
        ("predict m.npz images --format yolo -o images --force", "overwrite the input"),
        ("predict m.npz images --format yolo -o set --draw set/marked", "in the data set"),
        ("predict m.npz images --draw other", "0.png exists already"),
        ("predict m.npz images --draw out.mp4", "one video or stack"),
        ("predict m.npz images --label dog", "no class 'dog'"),
        ("evaluate m.npz test.json --draw images", "among the images"),
        ("evaluate m.npz test.json --draw other", "0003_10.png exists already"),
        ("count images/0.png --box 5,5,40,40 --draw images/1.png", "1.png exists already"),
        ("count images/0.png --box 500,5,540,40 -o found.csv", "outside"),
    ],
)
def test_refusals_change_nothing(line, message):
    Path("other").mkdir()
    for name in ("0.png", "0003_10.png"):
        shutil.copy("images/1.png", f"other/{name}")
    before = files()
    assert message in run(line, code=1).stderr
    assert files() == before


def write_footage(name, frames):
    if name.endswith(".tif"):
        frames[0].save(name, save_all=True, append_images=frames[1:])
        return
    pytest.importorskip("av")
    with writing_video(name, 10) as append:
        for frame in frames:
            append(np.asarray(frame))


@pytest.mark.parametrize("name", ["stack.tif", "clip.mp4"])
def test_every_frame_is_searched(name):
    pytest.importorskip("av")
    write_footage(name, [scene(10)[0], Image.new("L", (180, 120)), scene(11)[0]])
    run(f"predict m.npz {name} -o found.csv --draw marked.mp4")
    assert [row["frame"] for row in rows(Path("found.csv").read_text())] == list("0000001222222")
    times = {row["frame"]: float(row["time"]) for row in rows(Path("found.csv").read_text())}
    assert list(times.values()) == ([0, 0.1, 0.2] if name == "clip.mp4" else [0, 0.04, 0.08])
    found = json.loads(run(f"predict m.npz {name} --fps 2 --start 0.7 --format coco").stdout)
    assert [(each["frame"], each["time"]) for each in found] == [(2, 1)] * 6
    assert {row["frame"] for row in rows(run(f"predict m.npz {name} --end 0.01").stdout)} == {"0"}
    assert [np.ptp(frame, axis=2).max() > 100 for frame in read_video("marked.mp4")] == [True, False, True]
    assert "several frames" in run("train found.csv -o again.npz", code=1).stderr
    run(f"predict m.npz {name} --format yolo -o set --draw marked")
    assert list(map(len, fastcf.read_annotations("set").boxes)) == [6, 0, 6]
    assert len(list(Path(f"marked/{name}.frames").iterdir())) == 3


def test_a_damaged_video_costs_no_other_file():
    pytest.importorskip("av")
    Path("bad.mp4").write_text("damaged")
    result = run("predict m.npz bad.mp4 images/10.png", code=1)
    assert len(rows(result.stdout)) == 6 and "bad.mp4: not a video" in result.stderr


def test_memory_is_flat_in_a_videos_length(request):
    request.addfinalizer(partial(fastcf.set_num_threads, fastcf.get_num_threads()))
    fastcf.set_num_threads(1)  # each thread holds a few frames
    peaks = []
    for length in (20, 20, 120):  # the first run imports
        write_footage("clip.mp4", [scene(10)[0]] * length)
        tracemalloc.start()
        run("predict m.npz clip.mp4 -o found.csv --draw marked.mp4 --force")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 20 * 180 * 120 * 3


def test_count():
    Image.fromarray(data.coins()).save("coins.png")
    result = run("count coins.png --box 131,34,179,78 --box 25,104,68,146 -o c.csv --draw c.png --save coin.npz")
    assert int(result.stdout) == len(rows(Path("c.csv").read_text())) == pytest.approx(24, abs=2)
    assert len(fastcf.load("coin.npz").detect("coins.png")) == pytest.approx(24, abs=2)
    assert run("count coins.png --box 131,34,179,78 --threshold 1").stdout == "1\n"


def test_compiling_is_mentioned_only_when_it_happens(capsys):
    kernel = numba.njit(lambda x: x + 1)
    for mentions in (1, 0):
        with noting_compilation():
            kernel(1)
            kernel(1.0)
        assert capsys.readouterr().err.count("Compiling") == mentions
