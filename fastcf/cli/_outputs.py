"""Where outputs go, and checking before any long work that they can be written and destroy nothing."""

import os
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fastcf.io import real_path, replacing_together
from fastcf.serialization import is_model_file

_Paths = Iterable[Path | None]  # None is an option that was not given


def guard_outputs(
    files: _Paths, inputs: _Paths, force: bool, *, model: Path | None = None, folder: Path | None = None
) -> AbstractContextManager[None]:
    """The one rule: `model` may replace a model file, and anything else that exists needs `force`.

    Even then no output may replace an input, a file in an input folder, or another output. The rule is applied now,
    and again to whatever is written in the context that is returned. The outputs appear together at its end, but
    those in `folder`, which will be made with any subfolders, appear one by one.
    """
    paths = [path for path in [*files, model] if path]
    sources = {_identity(source): source for source in inputs if source}

    def check(outputs: Iterable[Path]) -> None:
        existing = [path for path in outputs if path.is_symlink() or real_path(path).exists()]
        earlier_model = model if model and is_model_file(real_path(model)) else None
        for path in existing:
            for place in [path] if path == earlier_model else _lineage(path):
                if source := sources.get(_identity(place)):
                    raise ValueError(f"{path}: writing it would overwrite the input {source}; choose another name")
        _require_force([path for path in existing if path != earlier_model], force)

    _check_distinct(paths)
    apart = [path for path in paths if not (folder and real_path(path).is_relative_to(real_path(folder)))]
    for parent in {real_path(path).parent for path in apart}:
        _check_writable(parent)
    if folder:
        _check_writable(next(filter(Path.exists, [real_path(folder), *real_path(folder).parents])))
    check(paths)
    return replacing_together(apart, check)


def check_dataset_folder(folder: Path, inputs: _Paths, force: bool) -> None:
    """The same rule for a data set, to which an empty folder is as good as none."""
    _check_writable(real_path(folder).parent)
    if real_path(folder).exists() and (held := set(map(real_path, real_path(folder).iterdir()))):
        above = set(map(_identity, _lineage(folder)))
        for source in filter(None, inputs):
            if any(map(real_path(source).is_relative_to, held)) or _identity(source) in above:
                raise ValueError(f"{folder}: a data set there could overwrite the input {source}; choose another place")
        _require_force([folder], force)


def plan_copies(
    images: Sequence[Path], sequences: Collection[Path], sources: Sequence[Path], folder: Path
) -> dict[Path, Path]:
    """Mirror the images' folders below `folder`, so that equal names never meet. A sequence gets a folder."""
    root = os.path.commonpath(list({Path(os.path.abspath(image)).parent for image in images}))
    names = {image: os.path.relpath(image, root) for image in images}
    copies = {
        image: folder / (f"{name}.frames" if image in sequences else copy_name(name)) for image, name in names.items()
    }
    check_apart(folder, {copy.parent for copy in copies.values()}, images, sources)
    return copies


def check_apart(folder: Path, subfolders: Iterable[Path], images: Iterable[Path], sources: Iterable[Path]) -> None:
    """Marked copies among the images would be taken for images by the next command."""
    written = {each.resolve() for each in subfolders}
    searched = [source.resolve() for source in sources if source.is_dir()]
    beside_images = written & {each.resolve() for each in {image.parent for image in images}}
    below_sources = any(each.is_relative_to(source) for each in written for source in searched)
    if beside_images or below_sources:
        raise ValueError(f"--draw {folder} would put copies among the images; choose a folder outside theirs")


def copy_name(name: str) -> str:
    return name if name.lower().endswith((".jpg", ".jpeg", ".png")) else f"{name}.png"


def _require_force(existing: Sequence[Path], force: bool) -> None:
    if existing and not force:
        more = f" (and {len(existing) - 1:,} more)" if len(existing) > 1 else ""
        raise FileExistsError(f"{existing[0]}{more} exists already; choose another name, or replace it with --force")


def _check_distinct(outputs: Iterable[Path]) -> None:
    taken = set()
    for path in outputs:
        if (path.exists() or real_path(path).exists()) and not real_path(path).is_file():
            raise ValueError(f"{path}: an output must be an ordinary file, not a folder or a device")
        if (identity := _identity(path)) in taken:
            raise ValueError(f"{path}: two outputs would be written to this one file")
        taken.add(identity)


def _check_writable(folder: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write in {folder} ({error.strerror})") from None


def _identity(path: Path) -> object:
    """Equal for every name of one file, whatever the links and the letter case."""
    real = path if path.exists() else real_path(path)
    return (real.stat().st_dev, real.stat().st_ino) if real.exists() else real


def _lineage(path: Path) -> set[Path]:
    """The path and the folders that hold it, both as it is named and where its links lead."""
    return {path, *Path(os.path.abspath(path)).parents, *real_path(path).parents}
