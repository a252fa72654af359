"""Predictions as CSV, as COCO results or as a data set, written as the images go by."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fastcf.cli._classes import require_shared_class
from fastcf.cli._console import note
from fastcf.cli._finders import Finder, Found, Result
from fastcf.io import Dataset, LabelledImage, coco_geometry, escape_formula, naming_errors, replacing

# Where a reader in any locale may end a cell or a row, or strip the text. Python's writer quotes only for its own.
_NEEDS_QUOTES = re.compile(r'[",;|]|[^\S ]|^ ')


def as_csv(results: Iterable[Result], finder: Finder, has_frames: bool, output: Path | None) -> Iterator[str]:
    """One row per object; an image with none gets a row with only its name, as `read_annotations` expects."""
    columns = ["xmin", "ymin", "xmax", "ymax"]
    if finder.has_scores:
        columns.append("score")
    columns += [escape_formula(f"{name}_{part}") for name in finder.point_names for part in ("x", "y", "score")]
    if finder.has_scores or len(finder.classes) > 1:
        columns.append("class")
    if finder.has_angles:
        columns.append("angle")
    yield _csv_text([["filename", *columns, *(["frame", "time"] if has_frames else [])]])
    for _, frame, _, found in results:
        name = escape_formula(_file_name(frame.path, output), "./")  # still the same path
        rows = _csv_rows(found, "class" in columns) or [("",) * len(columns)]
        ending = [frame.number or 0, frame.time] if has_frames else []
        yield _csv_text([name, *row, *ending] for row in rows)


def as_coco(results: Iterable[Result], finder: Finder, dataset: Dataset | None, output: Path | None) -> Iterator[str]:
    """A JSON list with one object per line. Frames without an id count from 1."""
    image_ids = dict(zip(dataset.images, dataset.image_ids or count(1), strict=False)) if dataset else {}
    category_ids = _category_ids(finder.classes, dataset)
    yield "["
    separator = "\n"
    for position, frame, _, found in results:
        image = {"image_id": image_ids.get(frame.path, position + 1), "file_name": _file_name(frame.path, output)}
        when = {} if frame.number is None else {"frame": frame.number, "time": frame.time}
        for index in range(len(found.boxes)):
            yield separator + json.dumps({**image, **when, **_coco_object(found[index], category_ids)})
            separator = ",\n"
    yield "\n]\n"


def as_labelled_images(results: Iterable[Result]) -> Iterator[LabelledImage]:
    for _, frame, pixels, found in results:
        name = frame.path.name if frame.number is None else f"{frame.path.stem}_{frame.number:06d}.png"
        source = frame.path if frame.number is None else pixels
        height, width = pixels.shape[:2]
        yield LabelledImage(name, source, (width, height), found.boxes, found.labels.tolist(), found.points)


def _category_ids(classes: Sequence[str], dataset: Dataset | None) -> dict[str, Any]:
    """The annotations' ids. A class that they lack gets an id that they do not use."""
    ids = dict(dataset.category_ids) if dataset else {}
    missing = [name for name in classes if name not in ids]
    if ids and missing:
        require_shared_class(classes, list(ids))
        note(f"Warning: the annotations have no category for {', '.join(missing)}, so new ids are used")
    unused = (number for number in count(1) if number not in ids.values())
    return ids | dict(zip(missing, unused, strict=False))


def write_text(pieces: Iterable[str], output: Path | None) -> None:
    with naming_errors(output or "stdout"), replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        for piece in pieces:
            file.write(piece.encode(errors="surrogateescape"))
            file.flush()


def _file_name(path: Path, output: Path | None) -> str:
    """Readers of an annotation file look for its images from its own folder."""
    if output and not path.is_absolute():
        with suppress(ValueError):  # another drive
            path = Path(os.path.relpath(path, os.path.realpath(output.parent)))
    return path.as_posix()


def _csv_text(rows: Iterable[Sequence[object]]) -> str:
    return "".join(",".join(map(_csv_cell, map(str, row))) + "\n" for row in rows)


def _csv_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _csv_rows(found: Found, with_class: bool) -> list[tuple[Any, ...]]:
    columns = _rounded(found.boxes.T)
    if found.scores is not None:
        columns.append(found.scores.tolist())
    if found.points is not None and found.point_scores is not None:
        for point in np.dstack([found.points, found.point_scores]).transpose(1, 2, 0):
            columns += _rounded(point)
    if with_class:
        columns.append([escape_formula(label) for label in found.labels.tolist()])
    if found.angles is not None:
        columns.append(_rounded(found.angles))
    return list(zip(*columns, strict=True))


def _coco_object(one: Found, category_ids: Mapping[str, Any]) -> dict[str, Any]:
    label = str(one.labels)
    record = {"category_id": category_ids[label], **coco_geometry(one.boxes, one.points)}
    if one.point_scores is not None:
        record["keypoint_scores"] = _rounded(one.point_scores)
        record["score"] = float(one.point_scores.mean())
    if one.scores is not None:
        record["score"] = float(one.scores)  # rounding would change the ranking
    record["class"] = label
    if one.angles is not None:
        record["angle"] = _rounded(one.angles)
    return record


def _rounded(values: np.ndarray) -> Any:
    return values.astype(float).round(2).tolist()
