"""Text, numbers, flags and XML as people save them. `where` opens each error message."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True) | dict.fromkeys(
    ["", "0", "0.0", "false", "no", "n", "none", "unspecified"], False
)
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: the text encoding is not UTF-8; save it as UTF-8 ({error})") from None


def read_xml(path: Path, root_tag: str) -> ElementTree.Element:
    """Parse a file whose root is `root_tag`; tags and attributes come in lower case, without namespaces."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path}: not valid XML in its declared encoding ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    if root.tag != root_tag:
        raise ValueError(f"{path}: the XML root is <{root.tag}>; Pascal VOC has <annotation> and imglab has <dataset>")
    return root


def clean(name: str) -> str:
    """Return a name without padding or doubled spaces, its accents in composed form."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    """Return what spellings of one name have in common, whatever their letter case."""
    return unicodedata.normalize("NFKC", clean(name)).casefold()


def parse_flag(value: object, name: str, where: str) -> bool:
    flag = _FLAGS.get(str(value).strip().lower())
    if flag is None:
        raise ValueError(f"{where}: {name} must be 0 or 1, got {value!r}")
    return flag


def parse_number(value: object, name: str, where: str, decimal_mark: str = ".") -> float:
    """Read a number with either decimal mark; one such as 1,234 only if that is the file's `decimal_mark`."""
    if value is None or not (text := fold(str(value)).replace("\u2212", "-")):
        raise ValueError(f"{where}: {name} is missing")
    if ambiguous := _AMBIGUOUS.fullmatch(text):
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


def decimal_marks(numbers: Iterable[str]) -> set[str]:
    """Return the marks that some number uses for decimals beyond doubt."""
    endings = (re.search(r"([.,])\d+$", number) for number in numbers if not _AMBIGUOUS.fullmatch(number))
    return {ending[1] for ending in endings if ending}
