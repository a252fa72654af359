"""Checking, before any long work, that outputs can be written and destroy nothing."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

_START_OF_RESULTS = re.compile(rb'filename,xmin,ymin,xmax,ymax,.*score|\[\s*(\]|\{"image_id")|\s*\Z')


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse outputs that cannot be written, that are an input, or that are one another."""
    paths = [path for path in outputs if path is not None]
    check_distinct(paths, inputs)
    for path in paths:
        check_writable(Path(os.path.realpath(path)).parent, path)


def check_holds_results(output: Path | None) -> None:
    """Results may replace earlier results, but not labels that happen to have the name."""
    if output and output.is_file():
        with output.open("rb") as file:
            if not _START_OF_RESULTS.match(file.read(4096)):
                raise ValueError(f"{output} holds something other than results; delete it, or choose another name")


def check_distinct(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    taken = set()
    existing = {}
    for path in outputs:
        if (real := os.path.realpath(path)) in taken:
            raise ValueError(f"{path}: two outputs would be written to this one file")
        taken.add(real)
        if path.exists():
            if not path.is_file():
                raise ValueError(f"{path}: an output must be an ordinary file, not a folder or a device")
            existing[_identity(path)] = path
    if not existing:
        return
    for source in inputs:
        if source and source.exists() and (output := existing.get(_identity(source))):
            raise ValueError(f"{output}: writing it would overwrite the input {source}; choose another name")


def check_writable(folder: Path, output: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"{output}: cannot write in {folder} ({error.strerror})") from None


def _identity(path: Path) -> tuple[int, int]:
    """Equal for every name of one file, whatever the links and the letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino
