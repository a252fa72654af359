"""Writing a new COCO or YOLO data set, one image at a time."""

import json
import os
import re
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
from fastcf.io._atomic import draft_of
from fastcf.io.annotations.text import clean, fold
from fastcf.io.annotations.yolo_config import CLASS_LISTS
from fastcf.io.images import read_header, read_image

_IMAGES = "images/train"
_LABELS = "labels/train"
# What a data set of either format may consist of. A new one displaces all these, since they describe the same images.
_PARTS = (_IMAGES, _LABELS, "data.yaml", "annotations/instances_train.json", "annotations/person_keypoints_train.json")
_VISIBLE = 2  # the flag of a keypoint, in both formats
# The formats that CVAT, supervision and Ultralytics all load. MPO is a camera's JPEG with a preview.
_COMMON_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "BMP": ".bmp", "WEBP": ".webp"}
# In a stem: what some file system forbids, hides or cannot encode, and a dot that would make it another image's name.
_UNPORTABLE = re.compile(r'(?i)^\.|[<>:"/\\|?*\x00-\x1f\ud800-\udfff]|\.(?=(jpg|png|bmp|webp|tif)$)')
_MAX_STEM_BYTES = 240  # of a name's 255, leaving room for a number and a suffix


class LabelledImage(NamedTuple):
    """An image and its n objects, for a data set."""

    name: str  # a file name, which is changed if it is taken or not portable
    source: Path | np.ndarray  # a file to copy, or pixels to save
    size: tuple[int, int]  # the upright width and height
    boxes: np.ndarray  # (n, 4)
    labels: Sequence[str]
    points: np.ndarray | None = None  # (n, L, 2)


_Images = Iterable[LabelledImage]


def _check_folder(folder: Path, force: bool) -> None:
    if not force and folder.resolve().exists() and any(folder.resolve().iterdir()):
        raise FileExistsError(f"{folder} exists already; a data set needs a new or empty folder")


def write_coco_dataset(
    folder: Path, images: _Images, classes: Sequence[str], point_names: Sequence[str] = (), force: bool = False
) -> None:
    """Write a JSON file in ``annotations``, and ``images/train``. Ids count from 1."""
    task = "person_keypoints" if point_names else "instances"  # CVAT goes by the file's name
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    skeleton = {"keypoints": list(point_names), "skeleton": []} if point_names else {}
    categories = [
        {"id": number, "name": name, "supercategory": "", **skeleton} for name, number in category_ids.items()
    ]
    annotation_ids = count(1)
    with (
        _new_folder(folder, "annotations", force) as draft,
        (draft / f"annotations/{task}_train.json").open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=draft) as annotations,  # on disk, so memory stays flat
    ):
        file.write(f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n"images": [')
        for image_id, (image, path) in enumerate(_stored(images, draft), 1):
            width, height = image.size
            file.write(_list_item({"id": image_id, "file_name": path.name, "width": width, "height": height}))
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
        for image, path in _stored(images, draft):
            lines = [f"{class_ids[label]} {_yolo_fields(image, index)}\n" for index, label in enumerate(image.labels)]
            (draft / _LABELS / f"{path.stem}.txt").write_text("".join(lines), encoding="ascii")


def coco_geometry(box: np.ndarray, points: np.ndarray | None) -> dict[str, Any]:
    """One object's ``bbox`` and any ``keypoints``, to a hundredth of a pixel."""
    fields = {"bbox": np.concatenate([box[:2], box[2:] - box[:2]]).astype(float).round(2).tolist()}
    if points is not None:
        fields["keypoints"] = [value for x, y in points.astype(float).round(2).tolist() for value in (x, y, _VISIBLE)]
    return fields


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
    fields = [f"{value:.6f}" for value in (*(corner + far_corner) / 2, *(far_corner - corner))]
    if image.points is not None:
        for x, y in (image.points[index] + 0.5) / image.size:  # from pixel centres to pixel edges
            fields.append(f"{x:.6f} {y:.6f} {_VISIBLE}" if 0 <= x <= 1 and 0 <= y <= 1 else "0 0 0")
    return " ".join(fields)


def _stored(images: Iterable[LabelledImage], folder: Path) -> Iterator[tuple[LabelledImage, Path]]:
    """Put each image in the data set. Tools know an image by its stem, so no two are alike in any letter case."""
    taken = {Path(name).stem for name in CLASS_LISTS}  # their label files would be taken for lists of classes
    for image in images:
        stem = _UNPORTABLE.sub("_", clean(os.path.splitext(image.name)[0]) or "_")
        stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        unique, repeats = stem, count(2)
        while fold(unique) in taken:
            unique = f"{stem}_{next(repeats)}"
        taken.add(fold(unique))
        yield image, _save(image.source, folder / _IMAGES / unique)


def _save(source: Path | np.ndarray, stem: Path) -> Path:
    """Copy, since a link would let an editor change the original; or convert, where a tool would misread the file."""
    path = Path(f"{stem}.png")
    if isinstance(source, Path):
        _, turn, format = read_header(source)
        path = path.with_suffix(_COMMON_SUFFIXES.get(format, ".png"))
        if format in _COMMON_SUFFIXES and not any(turn):  # Datumaro ignores EXIF orientation
            return shutil.copyfile(source, path)
        source = read_image(source)
    if source.ndim == 3 and source.dtype == np.uint16:  # Pillow has no deep colour
        require("tifffile").imwrite(path := path.with_suffix(".tif"), source, photometric="rgb", compression="zlib")
    else:
        Image.fromarray(source).save(path, compress_level=1, quality=95)
    return path


@contextmanager
def _new_folder(folder: Path, subfolder: str, force: bool) -> Iterator[Path]:
    """Work beside `folder`, and move the result into place only if the block ends well."""
    _check_folder(folder, force)
    target, draft = folder.resolve(), draft_of(folder)
    try:
        draft.mkdir()
        for name in (_IMAGES, subfolder):
            (draft / name).mkdir(parents=True)
        yield draft
        _check_folder(folder, force)
        for part in _PARTS:  # one by one, since the folder itself may be the working one
            if os.path.lexists(target / part):
                shutil.move(target / part, draft_of(draft / "old"))
            if (draft / part).exists():
                (target / part).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft / part, target / part)
    except OSError as error:
        written = error.filename2 or error.filename or draft  # a failed copy names its source first
        if error.errno is None or not str(written).startswith(str(draft)):
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(folder)) from None  # name the user's folder
    finally:
        shutil.rmtree(draft, ignore_errors=True)
