"""The readers on exports that real tools wrote."""

import numpy as np
import pytest

from fastcf.io.annotations import read_annotations

EXPORTS = [
    "coco",
    "coco/instances_default.json",
    "voc",
    "yolo",
    "yolo/obj_train_data",
    "yolo/obj.data",
    "yolo/obj.names",
    "yolo/train.txt",
]


def regions(dataset):
    """Only the VOC export marks boxes as difficult, so ignore regions count as boxes here."""
    rows = zip(dataset.images, dataset.boxes, dataset.ignore, strict=True)
    return {path.resolve(): np.concatenate([boxes, ignore]) for path, boxes, ignore in rows}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("images", [None, "formats/images"])
@pytest.mark.parametrize(("label", "count"), [(None, 273), ("person", 91)])
def test_three_exports_agree_to_a_pixel(data, export, images, label, count):
    expected = regions(read_annotations(data / "formats/coco", label=label))
    actual = regions(read_annotations(data / "formats" / export, images and data / images, label))
    assert actual.keys() == expected.keys() and len(actual) == 100
    assert sum(map(len, actual.values())) == count
    for path, boxes in actual.items():
        assert len(boxes) == len(expected[path])
        close = np.abs(boxes[:, None] - expected[path]).max(axis=2) <= 1
        assert close.any(axis=0).all() and close.any(axis=1).all()


@pytest.mark.parametrize(
    ("path", "images", "boxes", "ignore"),
    [
        ("formats/voc", 100, 235, 38),
        ("pennfudan/all.json", 170, 423, 0),
        ("inria/people.json", 1208, 1208, 0),
        ("uiuc_cars/train.json", 1050, 550, 0),
        ("uiuc_cars/test.json", 170, 200, 0),
        ("voc_faces/training.xml", 4, 18, 0),
    ],
)
def test_counts(data, path, images, boxes, ignore):
    dataset = read_annotations(data / path)
    assert (len(dataset), sum(map(len, dataset.boxes)), sum(map(len, dataset.ignore))) == (
        images,
        boxes,
        ignore,
    )


def test_face_points(data):
    dataset = read_annotations(data / "lfw/train.csv")
    assert dataset.points.shape == (2000, 5, 2) and np.isfinite(dataset.points).all()
    assert dataset.point_names == ["left_eye", "right_eye", "nose", "left_mouth", "right_mouth"]
