"""CSV: one row per box, under a header that names the columns."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from fastcf.io.annotations import records, text
from fastcf.io.annotations.image_paths import ImageFinder
from fastcf.io.annotations.records import CORNERS, Annotation, Box, Export, Sample
from fastcf.io.annotations.text import clean, fold, is_ignored, parse_number

Row = dict[str, str]

_REQUIRED = ("filename", *CORNERS)
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_NOT_A_FILE = re.compile(r"(?i)(grand |sub)?totals?:?|```\w*")
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?")
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# Other names of a column, tried in order when its own is absent.
_ALIASES = {
    "filename": ("file_name", "file", "image", "image_name", "image_path", "path"),
    "class": ("label", "class_name", "category"),
    "width": ("image_width", "img_width"),
    "height": ("image_height", "img_height"),
    **{corner: (f"{corner[0]}_{corner[1:]}",) for corner in CORNERS},
}


def is_table(path: Path) -> bool:
    with path.open("rb") as file:
        return re.search(rb"(?i)x[-_ ]?min", file.read(1 << 16)) is not None


def read(path: Path, images: Path | None) -> Export:
    lines = io.StringIO(text.read_text(path)).readlines()
    start, delimiter, header = _find_header(lines, path)
    rows = list(_rows(lines, start, delimiter, header, path))
    point_names = _point_names(header, [row for _, row in rows])
    numeric = [*CORNERS, *(f"{name}_{axis}" for name in point_names for axis in "xy")]
    if repeated := [
        column for column in ("filename", "class", *text.IGNORE_FLAGS, *numeric) if header.count(column) > 1
    ]:
        raise ValueError(f"{path}: the header has the column {repeated[0]} twice")
    mark = _decimal_mark([row[column] for _, row in rows for column in numeric], delimiter)
    has_classes = any(row.get("class") for _, row in rows)
    finder = ImageFinder(path.parent, images, splits=[path.stem])
    samples = []
    first_frames: dict[str, str | None] = {}
    for where, row in rows:
        if not row["filename"]:
            raise ValueError(f"{where}: filename is empty; every row below the header must name its image")
        if _NOT_A_FILE.fullmatch(row["filename"]):
            raise ValueError(f"{where}: {row['filename']!r} is a row of totals or a Markdown fence; remove that line")
        if first_frames.setdefault(row["filename"], row.get("frame")) != row.get("frame"):
            raise ValueError(
                f"{where}: {row['filename']} has rows for several frames, but annotations describe single images; "
                "fastcf predict --format yolo or coco-dataset saves each frame as one"
            )
        sample = Sample(finder.find(where, row["filename"]))
        if any(row[column].lower() not in _NO_VALUE for column in numeric):
            if has_classes and not row["class"]:
                raise ValueError(f"{where}: class is empty, though other rows have one")
            label = clean(text.unescape_formula(row.get("class", "")))
            annotation = records.deferring_errors(_annotation, where, label, row, point_names, mark)
            sample.annotations.append(annotation)
            if not annotation.error:
                sample.size = _image_size(row, annotation.box)
        samples.append(sample)
    return Export(records.merge_by_image(samples), point_names=point_names)


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """Return the line, delimiter and columns of the first row that has every required column."""
    fewest_missing = list(_REQUIRED)
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            try:
                header = _columns(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            except csv.Error:
                continue
            if not (missing := [column for column in _REQUIRED if column not in header]):
                return index, delimiter, header
            fewest_missing = min(fewest_missing, missing, key=len)
    raise ValueError(
        f"{path}: no header row has the column {', '.join(fewest_missing)}; a CSV file needs "
        f"{', '.join(_REQUIRED)}, separated by commas, semicolons or tabs"
    )


def _columns(cells: list[str]) -> list[str]:
    header = [re.sub(r"[ .-]", "_", fold(cell).strip("#' ")) for cell in cells]
    for column, aliases in _ALIASES.items():
        if present := [name for name in (column, *aliases) if name in header]:
            header[header.index(present[0])] = column
    return header


def _point_names(header: list[str], rows: list[Row]) -> list[str]:
    """A point is a pair of columns with a number in them. pandas' merge gives text columns the same endings."""
    names = dict.fromkeys(column[:-2] for column in header if column.endswith("_x") and f"{column[:-1]}y" in header)
    return [name for name in names if any(_NUMBER.fullmatch(row[f"{name}_{axis}"]) for row in rows for axis in "xy")]


def _rows(lines: list[str], start: int, delimiter: str, header: list[str], path: Path) -> Iterator[tuple[str, Row]]:
    """Yield each row with its place, passing over empty rows, comments and the header wherever it recurs."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    width = max(index for index, column in enumerate(header, 1) if column)
    corner = header.index("xmin")
    try:
        for raw in reader:
            where = f"{path}, line {start + reader.line_num}"
            cells = [cell.strip() for cell in raw] + [""] * (len(header) - len(raw))
            has_box = cells[corner][:1].isdigit()
            # Where files were joined, a header's first cell has whatever began its file.
            if not has_box and (not any(cells) or cells[0].startswith("# ") or _columns(raw)[1:] == header[1:]):
                continue
            if any(cells[width:]):
                raise ValueError(
                    f"{where}: the row has more fields than the header's {width}; name every column, "
                    f"and put quotes around names and decimals that hold {delimiter!r}"
                )
            if any(_is_like_row(line, delimiter) for cell in cells for line in cell.split("\n")[1:]):
                raise ValueError(f"{where}: an unclosed quote on an earlier line has swallowed rows")
            yield where, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"{path}, line {start + reader.line_num}: not valid CSV ({error})") from None


def _is_like_row(line: str, delimiter: str) -> bool:
    fields = map(str.strip, line.split(delimiter))
    return sum(not field or _NUMBER.fullmatch(field) is not None for field in fields) >= len(CORNERS)


def _decimal_mark(numbers: list[str], delimiter: str) -> str:
    """Return the file's one decimal mark, or nothing if it is in doubt."""
    endings = (re.search(r"([.,])\d+$", number) for number in numbers if not text.AMBIGUOUS_NUMBER.fullmatch(number))
    # Semicolons come from places where 1.234 can be a whole number.
    marks = {ending[1] for ending in endings if ending} or (set() if delimiter == ";" else {"."})
    return marks.pop() if len(marks) == 1 else ""


def _annotation(where: str, label: str, row: Row, point_names: list[str], decimal_mark: str) -> Annotation:
    def number(column: str) -> float:
        return parse_number(row[column], column, where, decimal_mark)

    x0, y0, x1, y1 = map(number, CORNERS)
    given = [name for name in point_names if any(row[f"{name}_{a}"].lower() not in _NO_VALUE for a in "xy")]
    points = {name: (number(f"{name}_x"), number(f"{name}_y")) for name in given}
    return Annotation(where, label, (x0, y0, x1, y1), is_ignored(row, where), points)


def _image_size(row: Row, box: Box) -> tuple[int, int] | None:
    """In some files ``width`` and ``height`` are the box's, and say nothing of the image."""
    x0, y0, x1, y1 = box
    size = records.stated_size(row.get("width"), row.get("height"))
    if size and abs(size[0] - (x1 - x0)) <= 1 and abs(size[1] - (y1 - y0)) <= 1:
        return None
    return size
