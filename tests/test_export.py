"""Data sets read back whole, and keep to what other tools accept."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from fastcf.io import LabelledImage, read_annotations, read_image, write_coco_dataset, write_yolo_dataset

both_formats = pytest.mark.parametrize("write", [write_coco_dataset, write_yolo_dataset])
POINTS = np.array([[[12.0, 9], [60, 9]]])


def labelled(name, source, left=10, label="cat", points=None):
    return LabelledImage(name, source, (50, 40), np.array([[left, 5.0, 45, 30]]), [label], points)


@both_formats
def test_any_names_read_back(tmp_path, write):
    names = ["a", "A", "a_2", ".a", "..", " a ", "a\\b", "a\r=b", "C:a", "#a", "é", "e\u0301", "\udcff", "classes"]
    names += ["labels", "README", "train", "a.png", "猫" * 90, "猫" * 91, " "]
    classes = ["no", "1", "a: b", "#", "猫", "null", "'"]
    images = [
        labelled(f"{name}.png", np.full((40, 50), n, np.uint8), n, classes[n % len(classes)])
        for n, name in enumerate(names)
    ]
    write(tmp_path / "set", images, classes)
    for path in ["set", *(["set/labels/train"] if write is write_yolo_dataset else [])]:
        dataset = read_annotations(tmp_path / path)
        numbers = [int(read_image(image)[0, 0]) for image in dataset.images]
        assert sorted(numbers) == list(range(len(names)))
        assert dataset.labels == [images[n].labels for n in numbers]
        np.testing.assert_allclose(dataset.boxes, [images[n].boxes for n in numbers], atol=1e-3)


@both_formats
@pytest.mark.parametrize(
    ("name", "kind", "stored"),
    [("a.JPG", "JPEG", "a.jpg"), ("a.jfif", "JPEG", "a.jpg"), ("a.png", "GIF", "a.png"), ("a", "PPM", "a.png")],
)
def test_images_are_stored_in_formats_that_every_tool_loads(tmp_path, rng, write, name, kind, stored):
    Image.fromarray(rng.integers(0, 256, (40, 50, 3), np.uint8)).save(source := tmp_path / name, kind)
    write(tmp_path / "set", [labelled(name, source)], ["cat"])
    (image,) = read_annotations(tmp_path / "set").images
    assert image.name == stored
    np.testing.assert_array_equal(read_image(image), read_image(source), strict=True)


def test_a_turned_photo_is_stored_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.linear_gradient("L").resize((40, 50)).save(source := tmp_path / "a.jpg", exif=exif)
    write_coco_dataset(tmp_path / "set", [labelled("a.jpg", source)], ["cat"])
    with Image.open(tmp_path / "set/images/train/a.jpg") as stored:
        assert not stored.getexif()
        np.testing.assert_allclose(stored, read_image(source).astype(int), atol=2)


@pytest.mark.parametrize("shape", [(40, 50), (40, 50, 3)])
def test_deep_images_keep_their_values(tmp_path, rng, shape):
    tifffile.imwrite(source := tmp_path / "a.tif", pixels := rng.integers(0, 1024, shape, np.uint16))
    write_yolo_dataset(tmp_path / "set", [labelled("a.tif", source), labelled("frame.png", pixels)], ["cat"])
    np.testing.assert_array_equal(list(map(read_image, read_annotations(tmp_path / "set").images)), [pixels] * 2)


def test_keypoints_are_as_cvat_expects(tmp_path):
    images = [labelled("a.png", np.zeros((40, 50), np.uint8), points=POINTS)]
    write_yolo_dataset(tmp_path / "yolo", images, ["cat"], ["in", "out"])
    assert (tmp_path / "yolo/labels/train/a.txt").read_text().endswith(" 0.250000 0.237500 2 0 0 0\n")
    write_coco_dataset(tmp_path / "coco", images, ["cat"], ["in", "out"])
    (record,) = json.loads((tmp_path / "coco/annotations/person_keypoints_train.json").read_text())["annotations"]
    assert json.dumps(record["keypoints"]) == "[12.0, 9.0, 2, 60.0, 9.0, 2]"
    dataset = read_annotations(tmp_path / "coco")
    assert (dataset.point_names, dataset.points.tolist(), dataset.split) == (["in", "out"], POINTS.tolist(), "train")


@both_formats
def test_a_failure_names_the_users_file_and_leaves_nothing(tmp_path, monkeypatch, write):
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        write(tmp_path / "set", [labelled("a.png", tmp_path / "gone.png")], ["cat"])

    def full_disk(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", os.fspath(source), None, os.fspath(target))

    Image.new("L", (50, 40)).save(tmp_path / "a.png")
    monkeypatch.setattr(shutil, "copyfile", full_disk)
    with pytest.raises(OSError, match="No space") as error:
        write(tmp_path / "set", [labelled("a.png", tmp_path / "a.png")], ["cat"])
    assert (error.value.filename, list(tmp_path.iterdir())) == (str(tmp_path / "set"), [tmp_path / "a.png"])


@pytest.mark.parametrize("old_points", [None, POINTS])
@pytest.mark.parametrize("write_old", [write_coco_dataset, write_yolo_dataset])
@both_formats
def test_a_forced_export_displaces_one_of_any_kind(tmp_path, write, write_old, old_points):
    pixels = np.zeros((40, 50), np.uint8)
    write_old(tmp_path, [labelled("old.png", pixels, points=old_points)], ["cat"], [] if old_points is None else "ab")
    write(tmp_path, [labelled("new.png", pixels, label="dog")], ["dog"], force=True)
    dataset = read_annotations(tmp_path)
    assert ([image.name for image in dataset.images], dataset.labels) == (["new.png"], [["dog"]])
