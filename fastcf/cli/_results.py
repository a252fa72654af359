"""Predictions as CSV or as COCO results, in pieces of text that follow the images one by one."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastcf.cli._finders import Found

Results = Iterable[tuple[Path, Found]]

_FORMULA_STARTS = tuple("=+-@\t\r")
_VISIBLE = 2  # COCO's flag on a keypoint


def as_csv(results: Results, point_names: Sequence[str], has_scores: bool, output: Path | None) -> Iterator[str]:
    """One row per object; an image with none gets a row with only its name, as `read_annotations` expects."""
    header = ["filename", "xmin", "ymin", "xmax", "ymax"]
    if has_scores:
        header.append("score")
    header += [f"{name}_{part}" for name in point_names for part in ("x", "y", "score")]
    yield _csv_text([[_escape_formula(column, "'") for column in header]])
    for path, found in results:
        name = _escape_formula(_file_name(path, output), "./")  # still the same path
        rows = [_csv_numbers(found, index) for index in range(len(found.boxes))] or [[""] * (len(header) - 1)]
        yield _csv_text([name, *row] for row in rows)


def as_coco(results: Results, image_ids: Mapping[Path, Any], category_id: Any, output: Path | None) -> Iterator[str]:
    """A JSON list with one object per line."""
    yield "["
    separator = "\n"
    for path, found in results:
        image = {"image_id": image_ids[path], "file_name": _file_name(path, output), "category_id": category_id}
        if lines := [json.dumps(image | _coco_object(found, index)) for index in range(len(found.boxes))]:
            yield separator + ",\n".join(lines)
            separator = ",\n"
    yield "\n]\n"


def _file_name(path: Path, output: Path | None) -> str:
    """Readers of an annotation file look for its images from its own folder."""
    if output and not path.is_absolute():
        with suppress(ValueError):  # another drive
            path = Path(os.path.relpath(path, os.path.realpath(output.parent)))
    return path.as_posix()


def _escape_formula(text: str, prefix: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return prefix + text if text.startswith(_FORMULA_STARTS) else text


def _csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _csv_numbers(found: Found, index: int) -> list[Any]:
    numbers = _rounded(found.boxes[index])
    if found.scores is not None:
        numbers.append(float(found.scores[index]))
    if found.points is not None and found.point_scores is not None:
        numbers += _rounded(np.column_stack([found.points[index], found.point_scores[index]]))
    return numbers


def _coco_object(found: Found, index: int) -> dict[str, Any]:
    corner, far_corner = found.boxes[index].reshape(2, 2)
    record: dict[str, Any] = {"bbox": _rounded(np.array([corner, far_corner - corner]))}
    if found.points is not None and found.point_scores is not None:
        record["keypoints"] = _rounded(np.insert(found.points[index], 2, _VISIBLE, axis=1))
        record["keypoint_scores"] = _rounded(found.point_scores[index])
        record["score"] = float(found.point_scores[index].mean())
    if found.scores is not None:
        # Scores crowd below 1, so rounding them would change the ranking.
        record["score"] = float(found.scores[index])
    return record


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(2).ravel().tolist()
