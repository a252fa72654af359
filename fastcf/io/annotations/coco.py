"""COCO JSON: boxes as ``x, y, width, height``, with optional keypoints."""

from pathlib import Path

from fastcf.io.annotations import records, text
from fastcf.io.annotations.image_paths import ImageFinder
from fastcf.io.annotations.records import Annotation, Export, Point, Sample
from fastcf.io.annotations.text import Record, get_list, get_text, parse_number


def read(path: Path, images: Path | None) -> Export:
    document = text.read_json(path, "images")
    image_records = _by_id(document, "images", path)
    annotations = get_list(document, "annotations", str(path), dict)
    categories = _by_id(document, "categories", path) or _categories_named_by_id(annotations, path)
    labels = {
        key: text.clean(get_text(record, "name", f"{path}, category {key}")) for key, record in categories.items()
    }
    keypoints = {key: _keypoint_names(record, f"{path}, category {key}") for key, record in categories.items()}
    # instances_val2017.json goes with the folder val2017.
    finder = ImageFinder(path.parent, images, splits=[path.stem.rpartition("_")[2]])
    samples = {}
    for key, record in image_records.items():
        where = f"{path}, image {key}"
        size = records.stated_size(record.get("width"), record.get("height"))
        samples[key] = Sample(finder.find(where, get_text(record, "file_name", where)), size=size)
    used_ids = {}
    point_names: dict[str, None] = {}
    for index, record in enumerate(annotations):
        where = f"{path}, annotations[{index}]"
        sample = samples[_reference(record, "image_id", samples, where)]
        key = _reference(record, "category_id", categories, where) if categories else ""
        names = keypoints.get(key, [])
        annotation = records.deferring_errors(_annotation, where, labels.get(key, ""), record, names)
        sample.annotations.append(annotation)
        if annotation.points:
            point_names.update(dict.fromkeys(names or map(str, range(len(record["keypoints"]) // 3))))
        if categories:
            used_ids[labels[key]] = categories[key]["id"]
    parents = _roboflow_parents(categories)
    category_ids = {labels[key]: record["id"] for key, record in categories.items() if key not in parents} | used_ids
    image_ids = [record["id"] for record in image_records.values()]
    return Export(list(samples.values()), list(category_ids), list(point_names), image_ids, category_ids)


def _by_id(document: Record, section: str, path: Path) -> dict[str, Record]:
    by_id: dict[str, Record] = {}
    for index, record in enumerate(get_list(document, section, str(path), dict)):
        where = f"{path}, {section}[{index}]"
        key = get_text(record, "id", where)
        if by_id.setdefault(key, record) is not record:
            raise ValueError(f"{where}: the id {key} is used twice")
    return by_id


def _categories_named_by_id(annotations: list[Record], path: Path) -> dict[str, Record]:
    classed = (record for record in annotations if record.get("category_id") is not None)
    ids = {get_text(record, "category_id", str(path)): record["category_id"] for record in classed}
    return {key: {"id": id, "name": key} for key, id in ids.items()}


def _roboflow_parents(categories: dict[str, Record]) -> set[str]:
    """Roboflow adds a parent of all classes, which has no boxes and may have the name of one of them."""
    roots = {key for key, record in categories.items() if record.get("supercategory") == "none"}
    named_as_parent = [record.get("supercategory") for key, record in categories.items() if key not in roots]
    return {key for key in roots if categories[key]["name"] in named_as_parent}


def _reference(record: Record, key: str, known: Record, where: str) -> str:
    if (value := get_text(record, key, where)) not in known:
        raise ValueError(f'{where}: "{key}" is {value}, which the file does not define')
    return value


def _keypoint_names(category: Record, where: str) -> list[str]:
    names = [text.clean(str(name)) for name in get_list(category, "keypoints", where)]
    if len(set(names)) < len(names):
        raise ValueError(f"{where}: two keypoints have the same name")
    return names


def _numbers(record: Record, key: str, where: str) -> list[float]:
    return [x if isinstance(x, float) else parse_number(x, key, where) for x in get_list(record, key, where)]


def _annotation(where: str, label: str, record: Record, point_names: list[str]) -> Annotation:
    bbox = _numbers(record, "bbox", where)
    if len(bbox) != 4:
        raise ValueError(f'{where}: "bbox" must be [x, y, width, height], got {record.get("bbox")!r}')
    box = records.box_from_size(*bbox)
    fields = text.with_nested(record, "attributes")  # where CVAT keeps `difficult` and `rotation`
    if fields is not record:
        box = records.rotated_bounds(box, parse_number(fields.get("rotation") or 0, "rotation", where))
    return Annotation(where, label, box, text.is_ignored(fields, where), _points(record, point_names, where))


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
