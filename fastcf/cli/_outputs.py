"""Where outputs go, and checking before any long work that they can be written and destroy nothing."""

import os
import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from fastcf.serialization import is_model_file

_Paths = Iterable[Path | None]  # None is an option that was not given


def check_outputs(
    files: _Paths, inputs: _Paths, force: bool, *, model: Path | None = None, folder: Path | None = None
) -> None:
    """The one rule: `model` may replace a model file, and anything else that exists needs `force`.

    Even then no output may be an input, or another output. `folder` will be made, with any subfolders.
    """
    paths = [path for path in [*files, model] if path]
    _check_distinct(paths, inputs)
    parents = {Path(os.path.realpath(path)).parent for path in paths if not (folder and path.is_relative_to(folder))}
    for parent in parents:
        _check_writable(parent)
    if folder:
        _check_writable(next(filter(Path.exists, [folder, *folder.absolute().parents])))
    earlier_model = model if model and is_model_file(model) else None
    _require_force([path for path in paths if os.path.lexists(path) and path != earlier_model], force)


def check_dataset_folder(folder: Path, inputs: _Paths, force: bool) -> None:
    """The same rule for a data set, to which an empty folder is as good as none."""
    _check_writable(folder.resolve().parent)
    if os.path.lexists(folder) and (held := {each.resolve() for each in folder.iterdir()}):
        for source in filter(None, inputs):
            if any(map(source.resolve().is_relative_to, held)):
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


def _check_distinct(outputs: Iterable[Path], inputs: _Paths) -> None:
    taken: dict[object, Path] = {}
    for path in outputs:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path}: an output must be an ordinary file, not a folder or a device")
        if (identity := _identity(path)) in taken:
            raise ValueError(f"{path}: two outputs would be written to this one file")
        taken[identity] = path
    for source in inputs:
        if source and (output := taken.get(_identity(source))):
            raise ValueError(f"{output}: writing it would overwrite the input {source}; choose another name")


def _check_writable(folder: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write in {folder} ({error.strerror})") from None


def _identity(path: Path) -> object:
    """Equal for every name of one file, whatever the links and the letter case."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else os.path.realpath(path)
