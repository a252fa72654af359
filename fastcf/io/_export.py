"""Writing a new COCO or YOLO data set, one image at a time."""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fastcf._dependencies import require

_IMAGES = "images/train"
_LABELS = "labels/train"
_VISIBLE = 2  # the flag of a keypoint, in both formats


class LabelledImage(NamedTuple):
    """An image and its n objects, for a data set."""

    name: str  # a file name; a number is added if it is taken
    source: Path | np.ndarray  # a file to copy, or pixels to save
    size: tuple[int, int]  # the upright width and height
    boxes: np.ndarray  # (n, 4)
    labels: Sequence[str]
    points: np.ndarray | None = None  # (n, L, 2)


_Images = Iterable[LabelledImage]


def _check_folder(folder: Path, force: bool) -> None:
    if not force and os.path.lexists(folder) and any(folder.iterdir()):
        raise FileExistsError(f"{folder} exists already; a data set needs a new or empty folder")


def write_coco_dataset(
    folder: Path, images: _Images, classes: Sequence[str], point_names: Sequence[str] = (), force: bool = False
) -> None:
    """Write ``annotations/instances_train.json`` and ``images/train``. Ids count from 1."""
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    skeleton = {"keypoints": list(point_names), "skeleton": []} if point_names else {}
    categories = [
        {"id": number, "name": name, "supercategory": "", **skeleton} for name, number in category_ids.items()
    ]
    annotation_ids = count(1)
    with (
        _new_folder(folder, "annotations", force) as draft,
        (draft / "annotations/instances_train.json").open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=draft) as annotations,  # on disk, so memory stays flat
    ):
        file.write(f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n"images": [')
        for image_id, image in enumerate(images, 1):
            width, height = image.size
            record = {"id": image_id, "file_name": _store(image, draft).name, "width": width, "height": height}
            file.write(_list_item(record))
            for index, label in enumerate(image.labels):
                ids = {"id": next(annotation_ids), "image_id": image_id, "category_id": category_ids[label]}
                annotations.write(_list_item(ids | _coco_annotation(image, index)))
        file.write('\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("\n]}\n")


def write_yolo_dataset(
    folder: Path, images: _Images, classes: Sequence[str], point_names: Sequence[str] = (), force: bool = False
) -> None:
    """Write ``data.yaml``, ``images/train`` and ``labels/train``, as Ultralytics lays them out."""
    yaml = require("yaml")
    class_ids = {name: number for number, name in enumerate(classes)}
    # Ultralytics requires `val`. Without `path`, the folder can be moved.
    config: dict[str, Any] = {"train": _IMAGES, "val": _IMAGES, "names": dict(enumerate(classes))}
    if point_names:
        config["kpt_shape"] = [len(point_names), 3]
    with _new_folder(folder, _LABELS, force) as draft:
        (draft / "data.yaml").write_text(yaml.safe_dump(config, allow_unicode=True, sort_keys=False), encoding="utf-8")
        for image in images:
            lines = [f"{class_ids[label]} {_yolo_fields(image, index)}\n" for index, label in enumerate(image.labels)]
            (draft / _LABELS / f"{_store(image, draft).stem}.txt").write_text("".join(lines), encoding="ascii")


def coco_geometry(box: np.ndarray, points: np.ndarray | None) -> dict[str, Any]:
    """One object's ``bbox`` and any ``keypoints``, to a hundredth of a pixel."""
    fields = {"bbox": np.concatenate([box[:2], box[2:] - box[:2]])}
    if points is not None:
        fields["keypoints"] = np.insert(points, 2, _VISIBLE, axis=1).ravel()
    return {name: values.astype(float).round(2).tolist() for name, values in fields.items()}


def _coco_annotation(image: LabelledImage, index: int) -> dict[str, Any]:
    record = coco_geometry(image.boxes[index], None if image.points is None else image.points[index])
    _, _, width, height = record["bbox"]
    if image.points is not None:
        record["num_keypoints"] = image.points.shape[1]
    return record | {"area": round(width * height, 2), "iscrowd": 0, "segmentation": []}


def _list_item(record: dict[str, Any]) -> str:
    return ("\n" if record["id"] == 1 else ",\n") + json.dumps(record)


def _yolo_fields(image: LabelledImage, index: int) -> str:
    """Fractions of the image. YOLO allows none outside 0 to 1, so boxes are clipped and such points are missing."""
    corner, far_corner = np.clip(image.boxes[index].reshape(2, 2) / image.size, 0, 1)
    values = [*(corner + far_corner) / 2, *(far_corner - corner)]
    if image.points is not None:
        for x, y in (image.points[index] + 0.5) / image.size:  # from pixel centres to pixel edges
            values += [x, y, _VISIBLE] if 0 <= x <= 1 and 0 <= y <= 1 else [0, 0, 0]
    return " ".join(f"{value:.6f}" for value in values)


def _store(image: LabelledImage, folder: Path) -> Path:
    """Put the image in the data set. It is never a link, through which an editor could change the original."""
    wanted = folder / _IMAGES / image.name
    path = wanted
    repeats = count(2)
    while path.exists() or (folder / _LABELS / f"{path.stem}.txt").exists():
        path = wanted.with_stem(f"{wanted.stem}_{next(repeats)}")
    if isinstance(image.source, Path):
        shutil.copyfile(image.source, path)
    else:
        Image.fromarray(image.source).save(path, compress_level=1)
    return path


@contextmanager
def _new_folder(folder: Path, subfolder: str, force: bool) -> Iterator[Path]:
    """Work beside `folder`, and move the result into place only if the block ends well. `force` replaces namesakes."""
    _check_folder(folder, force)
    target = folder.resolve()
    draft = target.with_name(f".fastcf-{secrets.token_hex(8)}.tmp")
    draft.mkdir()
    try:
        for name in (_IMAGES, subfolder):
            (draft / name).mkdir(parents=True)
        yield draft
        _check_folder(folder, force)
        for part in [*draft.glob("*/*"), *draft.glob("*.yaml")]:  # the folder itself may be the working one
            place = target / part.relative_to(draft)
            place.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(place):
                shutil.move(place, f"{part}.old")
            shutil.move(part, place)
    finally:
        shutil.rmtree(draft)
