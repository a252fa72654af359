"""Text, numbers, flags, XML and JSON as people save them. `where` opens each error message."""

import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

Record = dict[str, Any]  # a JSON object

IGNORE_FLAGS = ("difficult", "iscrowd", "ignore")
EXPORT_ADVICE = (
    "from Label Studio, VIA, Roboflow or another tool, choose the COCO JSON export, "
    "and from fastcf predict, --format coco-dataset"
)
ORIENTED_ADVICE = "export or convert it as Ultralytics YOLO oriented boxes (YOLO OBB), or as COCO JSON"
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True) | dict.fromkeys(
    ["", "0", "0.0", "false", "no", "n", "none", "unspecified"], False
)
_LIST_KINDS: dict[type, str] = {object: "a list", dict: "a list of objects", list: "a list of lists"}
_UNSAFE_START = re.compile(r"[-=+@\s]|# ")
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: the text encoding is not UTF-8; save it as UTF-8 ({error})") from None


def read_lines(path: Path) -> list[tuple[str, str]]:
    """Return the place and text of each line that is neither empty nor a comment."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return [(f"{path}, line {number}", text) for number, text in lines if text and not text.startswith("#")]


def read_xml(path: Path, root_tag: str, encoding: str | None = None) -> ElementTree.Element:
    """Tags and attributes come in lower case, without namespaces. An `encoding` overrules the declared one."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip(), ElementTree.XMLParser(encoding=encoding))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path}: not valid XML ({error}); if it is whole, save and declare it as UTF-8") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    if root.tag != root_tag:
        raise ValueError(f"{path}: the XML root is <{root.tag}>, not that of VOC, CVAT or imglab; {EXPORT_ADVICE}")
    return root


def required_attribute(element: ElementTree.Element, name: str, where: str) -> str:
    if not (value := element.get(name)):
        raise ValueError(f"{where}: <{element.tag}> has no {name} attribute")
    return value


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


def clean(name: str) -> str:
    """Return a name without padding or doubled spaces, its accents in composed form."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", " ").split()))


def fold(name: str) -> str:
    """Return what spellings of one name have in common, whatever their letter case."""
    return unicodedata.normalize("NFKC", clean(name)).casefold()


def escape_formula(text: str, prefix: str = "'") -> str:
    """Keep a spreadsheet from running `text` as a formula, and a reader from seeing padding or a comment in it."""
    return prefix + text if _UNSAFE_START.match(text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if escape_formula(cell[1:]) == cell else cell


def with_nested(record: Record, key: str) -> Record:
    """Return the record's fields, with those of the object at `key` if there is one."""
    nested = record.get(key)
    return nested | record if isinstance(nested, dict) else record


def is_ignored(fields: Mapping[str, object], where: str) -> bool:
    """Whether any of the fields that mark an ignore region is set."""
    for name in IGNORE_FLAGS:
        flag = _FLAGS.get(str(fields.get(name, "")).strip().lower())
        if flag is None:
            raise ValueError(f"{where}: {name} must be 0 or 1, got {fields[name]!r}")
        if flag:
            return True
    return False


def parse_number(value: object, name: str, where: str, decimal_mark: str = ".") -> float:
    """Read a number with either decimal mark; one such as 1,234 only if that is the file's `decimal_mark`."""
    if value is None or not (text := fold(str(value)).replace("\u2212", "-")):
        raise ValueError(f"{where}: {name} is missing")
    if ambiguous := AMBIGUOUS_NUMBER.fullmatch(text):
        if ambiguous[1] != decimal_mark:
            raise ValueError(
                f"{where}: {name} is {text!r}, where {ambiguous[1]!r} could mark decimals or thousands; "
                "save the file with commas between fields, decimal points and no thousands separators"
            )
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{where}: {name} must be a number, got {value!r}") from None
