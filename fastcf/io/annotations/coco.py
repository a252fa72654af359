"""COCO JSON: boxes as ``x, y, width, height``, with optional keypoints."""

import json
from pathlib import Path
from typing import Any

from fastcf.io.annotations.image_paths import ImageFinder
from fastcf.io.annotations.records import (
    IGNORE_FLAGS,
    AnnotatedImage,
    Annotation,
    Export,
    Point,
    box_from_size,
    stated_size,
)
from fastcf.io.annotations.text import clean, parse_flag, parse_number

Record = dict[str, Any]
Category = tuple[str, list[str]]  # its name, and its keypoints' names


def is_coco(path: Path) -> bool:
    content = path.read_bytes()
    return b'"images"' in content and b'"annotations"' in content


def read_coco(path: Path, images: Path | None) -> Export:
    document = _load(path)
    image_records, category_records = _by_id(document, "images", path), _by_id(document, "categories", path)
    categories = {key: _category(record, f"{path}, category {key}") for key, record in category_records.items()}
    # instances_val2017.json goes with the folder val2017.
    finder = ImageFinder(path.parent, images, splits=[path.stem.rpartition("_")[2]])
    annotated = {key: _image(record, finder, f"{path}, image {key}") for key, record in image_records.items()}
    used, point_names = {}, dict[str, None]()
    for index, record in enumerate(_records(document, "annotations", path)):
        where = f"{path}, annotations[{index}]"
        image = annotated[_reference(record, "image_id", annotated, where)]
        category = _reference(record, "category_id", categories, where) if categories else None
        label, names = categories[category] if category is not None else ("", [])
        image.annotations.append(annotation := _annotation(record, label, names, where))
        if annotation.points:
            point_names.update(dict.fromkeys(names or map(str, range(len(record["keypoints"]) // 3))))
        if category is not None:
            used[label] = category_records[category]["id"]
    # Where two categories share a name, as in Roboflow's exports, the one in use gives the id.
    category_ids = {categories[key][0]: record["id"] for key, record in category_records.items()} | used
    image_ids = [record["id"] for record in image_records.values()]
    return Export(list(annotated.values()), list(category_ids), list(point_names), image_ids, category_ids)


def _load(path: Path) -> Record:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid UTF-8 JSON ({error})") from None
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        raise ValueError(f'{path}: not COCO annotations, which are an object with "images" and "annotations"')
    return document


def _records(document: Record, section: str, path: Path) -> list[Record]:
    records = document.get(section) or []
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ValueError(f'{path}: "{section}" must be a list of objects')
    return records


def _by_id(document: Record, section: str, path: Path) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for index, record in enumerate(_records(document, section, path)):
        where = f"{path}, {section}[{index}]"
        if records.setdefault(key := _text(record, "id", where), record) is not record:
            raise ValueError(f"{where}: the id {key} is used twice")
    return records


def _text(record: Record, key: str, where: str) -> str:
    """Return a name or id as text, since tools write one id as 7, 7.0 and "7"."""
    value = record.get(key)
    if isinstance(value, float) and value.is_integer():
        value = record[key] = int(value)
    if not isinstance(value, str | int):
        raise ValueError(f'{where}: "{key}" must be a string or an integer, got {value!r}')
    return str(value)


def _reference(record: Record, key: str, known: Record, where: str) -> str:
    if (value := _text(record, key, where)) not in known:
        raise ValueError(f'{where}: "{key}" is {value}, which the file does not define')
    return value


def _list(record: Record, key: str, where: str) -> list[Any]:
    if not isinstance(values := record.get(key) or [], list):
        raise ValueError(f'{where}: "{key}" must be a list, got {values!r}')
    return values


def _numbers(record: Record, key: str, where: str) -> list[float]:
    return [x if isinstance(x, float) else parse_number(x, key, where) for x in _list(record, key, where)]


def _category(record: Record, where: str) -> Category:
    names = [clean(str(name)) for name in _list(record, "keypoints", where)]
    if len(set(names)) < len(names):
        raise ValueError(f"{where}: two keypoints have the same name")
    return clean(_text(record, "name", where)), names


def _image(record: Record, finder: ImageFinder, where: str) -> AnnotatedImage:
    path = finder.find(where, _text(record, "file_name", where))
    return AnnotatedImage(path, size=stated_size(record.get("width"), record.get("height")))


def _annotation(record: Record, label: str, point_names: list[str], where: str) -> Annotation:
    bbox = _numbers(record, "bbox", where)
    if len(bbox) != 4:
        raise ValueError(f'{where}: "bbox" must be [x, y, width, height], got {record.get("bbox")!r}')
    attributes = record.get("attributes")  # where CVAT keeps `difficult`
    flags = attributes | record if isinstance(attributes, dict) else record
    ignore = any(parse_flag(flags[name], name, where) for name in IGNORE_FLAGS if name in flags)
    return Annotation(where, box_from_size(*bbox), label, ignore, _points(record, point_names, where))


def _points(record: Record, names: list[str], where: str) -> dict[str, Point]:
    if not (values := _numbers(record, "keypoints", where)):
        return {}
    names = names or [str(index) for index in range(len(values) // 3)]
    if len(values) != 3 * len(names):
        raise ValueError(
            f'{where}: "keypoints" has {len(values)} numbers, not x, y, visibility for {len(names)} points'
        )
    rows = zip(names, values[::3], values[1::3], values[2::3], strict=True)
    return {name: (x, y) for name, x, y, visibility in rows if visibility > 0}
