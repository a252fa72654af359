import csv
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage import data as samples

import fastcf
from fastcf.cli import main
from fastcf.metrics import box_iou
from fastcf.models import detector, landmarks

FACE = np.array([68, 45, 178, 156])
EYES = np.array([[103, 81], [146, 84]])
SHIFTS = {"images/a/1.png": 0, "images/b/1.png": 16, "images/é 2.JPG": 33}
COMMAND = [sys.executable, "-m", "fastcf"]


def run(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_project():
    """Three shifted crops of one face, as CSV with points and as COCO with a second class."""
    lines = ["filename,xmin,ymin,xmax,ymax,left_eye_x,left_eye_y,right_eye_x,right_eye_y"]
    images = []
    annotations = []
    for name, shift in SHIFTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(samples.astronaut()[20:220, 100 + shift : 350 + shift]).save(name)
        box = (FACE - np.array([shift, 0, shift, 0])).tolist()
        lines.append(",".join(map(str, [name, *box, *(EYES - (shift, 0)).ravel()])))
        images.append({"id": 90 - shift, "file_name": name, "width": 250, "height": 200})
        for category, bbox in ((7, [*box[:2], 110, 111]), (2, [0, 0, 20, 30])):
            record = {"image_id": 90 - shift, "category_id": category, "bbox": bbox, "area": 1, "iscrowd": 0}
            annotations.append(record | {"id": len(annotations) + 1})
    categories = [{"id": 2, "name": "flag"}, {"id": 7, "name": "face"}]
    Path("faces.csv").write_text("\n".join(lines), encoding="utf-8")
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    Path("background").mkdir()
    Image.fromarray(samples.coffee()).save("background/coffee.jpg")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("cli"))
        write_project()
        run("train coco.json --label face --background background -o face.npz")
        run("train faces.csv --landmarks -o eyes.npz")
    return folder


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project"))


def test_demo():
    lines = run("demo").stdout
    assert "24 boxes" in lines
    best = json.loads(lines.partition("best")[2].partition(", score")[0])
    assert "1 box " in lines and float(lines.partition("overlap")[2].split()[0]) > 0.7
    assert box_iou(best, [168, 65, 278, 176]) > 0.7
    assert Image.open("fastcf-demo.png").width > 600


def test_csv_results_are_the_librarys_and_read_back():
    Image.new("L", (9, 7)).save("images/empty.png")
    Path("out").mkdir()
    assert run("predict face.npz images images/a -o out/found.csv").stdout == ""
    dataset = fastcf.read_annotations("out/found.csv")
    model = fastcf.load("face.npz")
    assert len(dataset) == 4
    for path, boxes in zip(dataset.images, dataset.boxes, strict=True):
        np.testing.assert_allclose(boxes, model.detect(path).boxes, atol=0.006)


def test_pycocotools_agrees_with_evaluate():
    run("predict face.npz --annotations coco.json --label FACE --threshold 0 -o found.json")
    report = json.loads(run("evaluate face.npz coco.json --label face --json --plot curve.png").stdout)
    truth = COCO("coco.json")
    scorer = COCOeval(truth, truth.loadRes("found.json"), "bbox")
    scorer.params.catIds = [7]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert report["average_precision"] == pytest.approx(scorer.stats[1]) == 1
    assert Image.open("curve.png").format == "PNG"
    some = run("predict face.npz images/b --annotations coco.json --label face --format coco")
    assert {(found["image_id"], found["category_id"]) for found in json.loads(some.stdout)} == {(74, 7)}


@pytest.mark.parametrize("boxes", ["--detector face.npz", "--annotations faces.csv"])
def test_landmarks(boxes):
    run(f"predict eyes.npz images/a {boxes} -o found.csv --draw marked")
    dataset = fastcf.read_annotations("found.csv")
    assert dataset.point_names == ["left_eye", "right_eye"]
    np.testing.assert_allclose(dataset.points[0], EYES, atol=3)
    record = json.loads(run(f"predict eyes.npz images/a {boxes} --format coco").stdout)[0]
    np.testing.assert_array_equal(np.reshape(record["keypoints"], (2, 3))[:, :2], dataset.points[0])


@pytest.mark.parametrize("form", ["yolo", "coco-dataset"])
def test_landmarks_in_a_data_set(form):
    run(f"predict eyes.npz images/a --detector face.npz --format {form} -o set")
    (row,) = rows(run("predict eyes.npz images/a --detector face.npz").stdout)
    expected = [[float(row[f"{side}_eye_{axis}"]) for axis in "xy"] for side in ("left", "right")]
    np.testing.assert_allclose(fastcf.read_annotations("set").points, [expected], atol=0.011)


def test_the_points_of_an_object_that_the_detector_misses_are_wrong():
    Image.new("RGB", (250, 200)).save("images/b/1.png")
    report = json.loads(run("evaluate eyes.npz faces.csv --detector face.npz --json --draw review").stdout)
    assert (report["landmark_rate"], report["missed_boxes"]) == (pytest.approx(2 / 3), 1)
    assert report["median_error"] < 0.1
    assert fastcf.read_image("review/0001_1.png")[:30].max() == 0


def test_python_gets_the_landmark_figures_of_the_command_from_one_call():
    printed = json.loads(run("evaluate eyes.npz faces.csv --json").stdout)
    evaluation = fastcf.metrics.evaluate_localizer(fastcf.load("eyes.npz"), fastcf.read_annotations("faces.csv"))
    assert evaluation.report | {"failed_photos": 0} == printed


def test_landmarks_in_a_whole_image():
    Image.open("images/a/1.png").crop(FACE.tolist()).save("crop.png")
    (row,) = rows(run("predict eyes.npz crop.png").stdout)
    assert float(row["left_eye_x"]) == pytest.approx(EYES[0, 0] - FACE[0], abs=3)


def test_landmarks_are_matched_by_name():
    run("train faces.csv --landmarks --predict-only -o lean.npz")
    assert fastcf.load("eyes.npz").sums_ and not fastcf.load("lean.npz").sums_
    assert json.loads(run("evaluate eyes.npz faces.csv --json --plot rate.svg").stdout)["landmark_rate"] == 1
    text = Path("faces.csv").read_text(encoding="utf-8")
    swapped = text.replace("left", "@").replace("right", "left").replace("@", "right")
    Path("swapped.csv").write_text(swapped, encoding="utf-8")
    assert json.loads(run("evaluate eyes.npz swapped.csv --json").stdout)["landmark_rate"] == 0


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("predict face.npz images --max-detections 1", lambda out: len(rows(out))),
        ("predict face.npz images --max-detections 1 --format coco", lambda out: len(json.loads(out))),
        ("evaluate face.npz coco.json --label face --json", lambda out: json.loads(out)["boxes"]),
        ("evaluate eyes.npz faces.csv --json", lambda out: json.loads(out)["boxes"]),
        (
            "stats images -o stats.npz --max-shape 3 4 --cell-size 8",
            lambda out: fastcf.load("stats.npz").count / (23 * 29),
        ),
    ],
)
def test_an_unreadable_image_costs_no_others(line, kept):
    Path("images/b/1.png").write_text("damaged")
    result = run(line, code=1)
    assert kept(result.stdout) == 2
    assert result.stderr.count("1.png") == 1 and "1 of 3 images failed" in result.stderr


def test_drawn_copies_keep_equal_names_apart():
    Image.fromarray(samples.camera().astype(np.uint16) * 257).save("images/deep.tif")
    run("predict face.npz images --draw marked")
    drawn = {path.as_posix() for path in Path("marked").rglob("*.*")}
    assert drawn == {name.replace("images", "marked") for name in [*SHIFTS, "images/deep.tif.png"]}
    assert (fastcf.read_image("marked/a/1.png") != fastcf.read_image("images/a/1.png")).any()


def test_a_dim_16_bit_image_is_drawn_over_the_whole_range():
    Image.fromarray(np.uint16([[100, 200, 600]])).save("dim.png")
    run("predict face.npz dim.png --draw marked")
    assert fastcf.read_image("marked/dim.png")[0, :, 0].tolist() == [0, 51, 255]


def test_each_command_takes_its_own_split_and_says_so():
    header, *lines = Path("faces.csv").read_text(encoding="utf-8").splitlines()
    Path("set").mkdir()
    for split, chosen in (("train", lines), ("valid", lines[:2]), ("test", lines[2:])):
        Path(f"set/{split}.csv").write_text("\n".join([header, *chosen]), encoding="utf-8")
    assert "split train.\nTraining on 3 boxes" in run("train set --landmarks -o m.npz").stderr
    for option, split, count in (("", "valid", 2), ("--split test", "test", 1)):
        evaluated = run(f"evaluate m.npz set --json {option}")
        predicted = run(f"predict m.npz --annotations set {option}")
        assert json.loads(evaluated.stdout)["photos"] == len(rows(predicted.stdout)) == count
        assert evaluated.stderr == predicted.stderr == f"Using the split {split}.\n"


def test_format_allows_any_suffix():
    run("predict face.npz images/a -o found.txt --format csv")
    assert rows(Path("found.txt").read_text())[0]["filename"] == "images/a/1.png"


def test_names_are_never_formulas():
    names = ["=1+1.png", "+a.png", "-a.png", "@a.png"]
    for name in names:
        shutil.copy("images/a/1.png", name)
    run(f"predict face.npz -o found.csv -- {' '.join(names)}")
    assert {row["filename"] for row in rows(Path("found.csv").read_text())} == {f"./{name}" for name in names}
    assert [path.name for path in fastcf.read_annotations("found.csv").images] == names


@pytest.mark.skipif(os.name != "posix", reason="Windows allows no such names")
@pytest.mark.parametrize("mark", ["\r", "\n", "\r\n", ";", "\t", "|", ",", '",', "\x0b", "\x85", "\u2028"], ids=repr)
def test_a_name_stays_in_its_cell_whatever_the_reader_splits_at(mark):
    name, label = f"a{mark}=1+1.png", f"b{mark}=2"
    shutil.copy("images/a/1.png", name)
    run(f"predict face.npz {shlex.quote(name)} --rename face {shlex.quote(label)} --max-detections 1 -o found.csv")
    text = Path("found.csv").read_bytes().decode()
    (row,) = csv.DictReader(io.StringIO(text, newline=""))
    assert (row["filename"], row["class"]) == (name, label)
    assert text.partition("\n")[2].startswith('"' + name.replace('"', '""') + '",')


def test_statistics_serve_training():
    run("stats background -o stats.npz --cell-size 6")
    run("train faces.csv -o m.npz --background stats.npz --method toeplitz --shape 9 8 --no-mirror")
    report = json.loads(run("info m.npz --json").stdout)
    assert (report["settings"]["mirror"], report["learned"]["cell_size"]) == (False, 6)
    assert report["learned"]["template_shape"] == [31, 9, 8]


def test_info():
    assert json.loads(run("info --json").stdout)["simd"] == fastcf.simd_variant()
    fastcf.save(fastcf.SpectralStats().update(np.ones((2, 4, 5)), np.ones((4, 5))), "spectral.npz")
    fastcf.save(fastcf.StationaryStats((2, 3)).update(np.ones((2, 4, 5))), "stationary.npz")
    for name in ("face.npz", "eyes.npz", "spectral.npz", "stationary.npz"):
        assert json.loads(run(f"info {name} --json").stdout)["kind"] in run(f"info {name}").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train coco.json --landmarks -o m.npz", "choose one with --label: face, flag"),
        ("train coco.json --label face --landmarks -o m.npz", "has no points"),
        ("train faces.csv -o faces.csv", "overwrite the input"),
        ("train faces.csv -o images/a/../b/1.png", "overwrite the input"),
        ("train faces.csv -o gone/m.npz", "cannot write"),
        ("train faces.csv -o images", "ordinary file"),
        ("train faces.csv -o m.npz --background face.npz", "holds a Detector"),
        ("predict face.npz images -o face.npz --format csv", "overwrite the input"),
        ("predict eyes.npz images --detector face.npz -o face.npz --format csv", "overwrite the input"),
        ("predict face.npz --annotations coco.json --label face -o coco.json", "overwrite the input"),
        ("predict face.npz background --annotations faces.csv", "is not in faces.csv"),
        ("predict face.npz images --draw images", "among the images"),
        ("predict face.npz images --draw images/marked", "among the images"),
        ("predict face.npz images/a/1.png --draw images/a", "among the images"),
        ("predict face.npz images/a --draw marked -o marked/1.png --format csv", "two outputs"),
        ("predict face.npz images --min-size 90 --max-size 50", "must not exceed"),
        ("predict face.npz images -o out.xml --draw marked", "use .csv or .json"),
        ("train faces.csv --split val -o m.npz", "no split 'val'"),
        ("predict gone.npz images", "gone.npz: No such file"),
        ("predict faces.csv images", "not a fastcf file"),
        ("evaluate face.npz faces.csv --plot images/a/1.png", "overwrite the input"),
        ("evaluate eyes.npz faces.csv --between nose left_eye", "lack the points nose"),
        ("stats images -o images/a/1.png", "overwrite the input"),
        ("train faces.csv -o faces.csv --force", "overwrite the input"),
        ("predict face.npz images -o face.npz --format csv --force", "overwrite the input"),
        ("demo -o demo.txt", "extension"),
    ],
)
def test_refusals_are_one_line_and_change_nothing(line, message):
    before = files()
    result = run(line, code=1)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert (result.stdout, files()) == ("", before)


@pytest.mark.parametrize(
    "line",
    [
        "predict face.npz",
        "predict face.npz images --start 2",
        "predict eyes.npz images --label face",
        "predict face.npz images --split val",
        "predict eyes.npz images --threshold 0.2",
        "train faces.csv -o m.npz --landmarks --no-mirror",
        "evaluate eyes.npz faces.csv --iou 0.7",
    ],
)
def test_usage_errors(line):
    run(line, code=2)


@pytest.mark.parametrize(
    ("module", "line", "package"),
    [
        ("skimage", "demo", "scikit-image"),
        ("matplotlib", "evaluate face.npz faces.csv --plot p.png", "matplotlib"),
        ("distributed", "stats images -o s.npz --scheduler unused", "distributed"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, line, package):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {package}" in run(line, code=1).stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("results.json", '[{"image_id": 1, "bbox": [1, 1, 9, 9]}]', "--format coco-dataset"),
        ("train.txt", "", "it should list the images"),
        ("a.csv", "filename,xmin,ymin,xmax,ymax\nimages/a/1.png,1,1,9,9\nTotal,1,1,9,9", "line 3: 'Total' is a row"),
        ("a.csv", "```csv\nfilename,xmin,ymin,xmax,ymax\nimages/a/1.png,1,1,9,9\n```", "Markdown fence"),
    ],
)
def test_a_refused_file_gets_its_real_cause(name, text, cause):
    Path(name).write_text(text)
    assert cause in run(f"train {name} -o m.npz", code=1).stderr


def test_help_lists_every_method():
    text = "".join(run("train --help").stdout.split())
    assert all(method in text for method in detector.METHODS + landmarks.METHODS)


@pytest.mark.parametrize(
    ("line", "banned"),
    [
        ("--help", {"numpy", "PIL"}),
        ("info face.npz", {"numba", "pyfftw", "scipy"}),
        ("predict face.npz images --draw marked", {"numba", "pyfftw", "scipy"}),
        ("predict eyes.npz --annotations faces.csv", {"numba"}),  # its circular correlation needs FFTs
    ],
)
def test_nothing_heavy_is_imported(line, banned):
    code = "import sys; from fastcf.cli import main; main(standalone_mode=False); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, *line.split()], encoding="utf-8")
    assert not banned & set(output.splitlines()[-1].split())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")
@pytest.mark.parametrize("stop", ["interrupt", "close"])
def test_stopping_early_is_quiet(stop):
    for index in range(2000):
        os.link("images/a/1.png", f"background/{index}.png")
    with subprocess.Popen(
        [*COMMAND, "predict", "face.npz", "background"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit "ignore"
    ) as process:
        assert process.stdout.readline().startswith(b"filename") and process.stdout.readline()
        if stop == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        outcome = process.wait(30), process.stderr.read().strip()
    assert outcome == ((130, b"Interrupted.") if stop == "interrupt" else (1, b""))


def test_the_localiser_takes_refine_and_seed():
    run("train faces.csv --landmarks --no-refine --seed 7 -o plain.npz")
    model = fastcf.load("plain.npz")
    assert (model.refine, model.seed) == (False, 7)


def test_info_indents_nested_fields():
    text = run("info face.npz").stdout
    assert "\n  calibration\n    thresholds " in text
    assert "{" not in text


@pytest.mark.parametrize(
    ("learned", "annotated"),
    [("face", "Face"), ("object", "face"), ("object", "Object"), ("face", "object"), ("object", "object Object")],
)
def test_python_matches_class_names_as_the_command_does(learned, annotated):
    def write_labels(names):
        lines = [f"images/a/1.png,68,45,178,156,{name}\n" for name in names.split()]
        Path("named.csv").write_text("filename,xmin,ymin,xmax,ymax,class\n" + "".join(lines))

    write_labels(learned)
    run("train named.csv --method toeplitz --no-mirror --no-refine -o named.npz")
    write_labels(annotated)
    printed = json.loads(run("evaluate named.npz named.csv --json").stdout)
    report = fastcf.metrics.evaluate_detector(fastcf.load("named.npz"), fastcf.read_annotations("named.csv")).report
    assert report | {"failed_photos": 0} == printed
    assert (list(report["classes"]), report["ap50"]) == (annotated.split()[:1], 1)
