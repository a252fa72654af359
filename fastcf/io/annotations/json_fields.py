"""JSON files, and their fields with the expected types. `where` opens each error message."""

import json
from pathlib import Path
from typing import Any

from fastcf.io.annotations.text import EXPORT_ADVICE, parse_number

Record = dict[str, Any]

_LIST_KINDS: dict[type, str] = {object: "a list", dict: "a list of objects", list: "a list of lists"}


def read_json(path: Path, required: str) -> Record:
    """Parse a file that holds an object with the key `required`."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid UTF-8 JSON ({error})") from None
    if not isinstance(document, dict) or required not in document:
        raise ValueError(f'{path}: not COCO, which has "images", or LabelMe, which has "shapes"; {EXPORT_ADVICE}')
    return document


def get_text(record: Record, key: str, where: str) -> str:
    """Return a name or id as text, since tools write one id as 7, 7.0 and "7"."""
    value = record.get(key)
    if isinstance(value, float) and value.is_integer():
        value = record[key] = int(value)
    if not isinstance(value, str | int):
        raise ValueError(f'{where}: "{key}" must be a string or an integer, got {value!r}')
    return str(value)


def get_list(record: Record, key: str, where: str, item_type: type = object) -> list[Any]:
    values = record.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, item_type) for value in values):
        raise ValueError(f'{where}: "{key}" must be {_LIST_KINDS[item_type]}, got {values!r:.80}')
    return values


def get_numbers(record: Record, key: str, where: str) -> list[float]:
    return [x if isinstance(x, float) else parse_number(x, key, where) for x in get_list(record, key, where)]


def with_nested(record: Record, key: str) -> Record:
    """Return the record's fields, with those of the object at `key` if there is one."""
    nested = record.get(key)
    return nested | record if isinstance(nested, dict) else record
