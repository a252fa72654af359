"""Seeded properties: what is written in any format reads back, and a damaged file fails cleanly."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from fastcf.io.annotations import read_annotations

WIDTH, HEIGHT = 64, 48
CLASSES = ["cat", "big dög"]
IMAGES = ["a.jpg", "b é.PNG", "c.1.jpg"]
TOKENS = [*"\"',;\t\n\0<>[]{}-:/\\#&*", "", "..", "nan", "1e999", "9" * 400, "null", "true", "[]", "{}", "²"]


def coco(scene):
    annotations = [
        {"image_id": i, "category_id": c, "bbox": [x, y, w, h], "keypoints": [x, y, 2], "iscrowd": 0}
        for i, rows in enumerate(scene.values())
        for c, x, y, w, h in rows
    ]
    images = [{"id": i, "file_name": image} for i, image in enumerate(scene)]
    categories = [{"id": c, "name": name, "keypoints": ["p"]} for c, name in enumerate(CLASSES)]
    return {"set.json": json.dumps({"images": images, "categories": categories, "annotations": annotations})}


def table(scene):
    lines = ["filename,xmin,ymin,xmax,ymax,class,p_x,p_y"]
    for image, rows in scene.items():
        lines += [f"{image},{x},{y},{x + w},{y + h},{CLASSES[c]},{x},{y}" for c, x, y, w, h in rows] or [image]
    return {"set.csv": "\n".join(lines)}


def voc(scene):
    def element(c, x, y, w, h):
        corners = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        return f"<object><name>{CLASSES[c]}</name><bndbox>{corners}</bndbox></object>"

    bodies = {image: "".join(element(*row) for row in rows) for image, rows in scene.items()}
    return {
        f"{image[:-4]}.xml": f"<annotation><filename>{image}</filename>{body}</annotation>"
        for image, body in bodies.items()
    }


def imglab(scene):
    def element(c, x, y, w, h):
        inside = f"<label>{CLASSES[c]}</label><part name='p' x='{x}' y='{y}'/>"
        return f"<box left='{x}' top='{y}' width='{w}' height='{h}'>{inside}</box>"

    images = (f"<image file='{p}'>{''.join(element(*row) for row in rows)}</image>" for p, rows in scene.items())
    return {"set.xml": f"<?xml version='1.0' encoding='UTF-8'?><dataset>{''.join(images)}</dataset>"}


def labelme(scene):
    def document(image, rows):
        shapes = [{"label": CLASSES[c], "points": [[x, y], [x + w, y + h]]} for c, x, y, w, h in rows]
        return json.dumps({"imagePath": image, "shapes": shapes})

    return {f"{image[:-4]}.json": document(image, rows) for image, rows in scene.items()}


def cvat(scene):
    def element(c, x, y, w, h):
        return f"<box label='{CLASSES[c]}' xtl='{x}' ytl='{y}' xbr='{x + w}' ybr='{y + h}' rotation='180'/>"

    images = (f"<image name='{p}'>{''.join(element(*row) for row in rows)}</image>" for p, rows in scene.items())
    return {"set.xml": f"<annotations>{''.join(images)}</annotations>"}


def yolo_labels(scene):
    def line(c, x, y, w, h):
        return f"{c} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT}\n"

    return {f"{image[:-4]}.txt": "".join(line(*row) for row in rows) for image, rows in scene.items()}


def darknet(scene):
    return yolo_labels(scene) | {"obj.names": "\n".join(CLASSES)}


def ultralytics(scene):
    return yolo_labels(scene) | {"data.yaml": f"path: .\ntrain: .\nkpt_shape: [1, 3]\nnames: [{', '.join(CLASSES)}]"}


every_format = pytest.mark.parametrize("export", [coco, table, voc, imglab, labelme, cvat, darknet, ultralytics])


@pytest.fixture
def folder(tmp_path):
    for image in IMAGES:
        Image.new("L", (WIDTH, HEIGHT)).save(tmp_path / image)
    return tmp_path


def random_scene(rng):
    def row():
        return int(rng.integers(2)), *(rng.integers(4, 90, 4) / 4).tolist()

    return {image: [row() for _ in range(rng.integers(4))] for image in IMAGES}


def mutate(text, rng):
    pieces = [piece.encode() for piece in re.findall(r'"\w*"|[\w.]+|\W', text)] or [b""]
    index = rng.integers(len(pieces))
    choices = [TOKENS[rng.integers(len(TOKENS))].encode(), pieces[rng.integers(len(pieces))], rng.bytes(1)]
    pieces[index] = choices[rng.integers(3)]
    return b"".join(pieces[: index + 1] if rng.random() < 0.1 else pieces)


@every_format
def test_round_trip(folder, rng, export):
    for _ in range(15):
        scene = random_scene(rng)
        for name, text in export(scene).items():
            (folder / name).write_text(text, encoding="utf-8")
        dataset = read_annotations(folder)
        assert dataset.images == [folder / image for image in IMAGES]
        assert dataset.labels == [[CLASSES[row[0]] for row in rows] for rows in scene.values()]
        expected = np.reshape([(x, y, x + w, y + h) for rows in scene.values() for _, x, y, w, h in rows], (-1, 4))
        np.testing.assert_allclose(np.concatenate(dataset.boxes), expected)
        if export in (coco, table, imglab) and len(expected):
            np.testing.assert_array_equal(dataset.points, expected[:, None, :2])


@every_format
@pytest.mark.filterwarnings("ignore:boxes skipped")
def test_mutated_files_give_valid_boxes_or_a_named_error(folder, rng, export):
    for _ in range(300):
        files = export(random_scene(rng))
        victim = rng.choice(list(files))
        for name, text in files.items():
            (folder / name).write_bytes(mutate(text, rng) if name == victim else text.encode())
        try:
            boxes = np.concatenate(read_annotations(folder).boxes)
        except (ValueError, OSError) as error:
            assert str(folder) in str(error)
        else:
            assert np.isfinite(boxes).all() and (boxes[:, 2:] > boxes[:, :2]).all()
