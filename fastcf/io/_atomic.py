"""Replacing a file whole or not at all."""

import os
import secrets
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def real_path(path: str | os.PathLike[str]) -> Path:
    """Where a write will land, even if the way there leads through a folder that is yet to be made."""
    return Path(os.path.realpath(path))


# The last of these says where a finished draft goes. They hold for the whole process, since worker threads write too.
_destinations: list[Callable[[Path], Path]] = [real_path]


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result into place only if the block ends well."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay what it is
        with naming_errors(path), open(path, "wb") as file:
            yield file
        return
    target = real_path(path)
    draft = draft_of(target)
    try:
        with naming_errors(path, draft):
            with _open_draft(draft, target) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, _destinations[-1](Path(path)))
    finally:
        if os.path.exists(draft):
            draft.unlink()


@contextmanager
def replacing_together(paths: Iterable[Path], check: Callable[[list[Path]], None]) -> Iterator[None]:
    """Let `check` refuse whatever `replacing` is about to replace, and hold `paths` back until the block ends well."""
    held = {path: draft_of(path) for path in paths}

    def destination(path: Path) -> Path:
        check([path])
        return held.get(path) or real_path(path)

    _destinations.append(destination)
    try:
        yield
        check(list(held))
        for path, draft in held.items():
            with naming_errors(path, draft):
                os.replace(draft, real_path(path))
    finally:
        _destinations.pop()
        for draft in held.values():
            draft.unlink(missing_ok=True)


def draft_of(path: Path) -> Path:
    """A new, hidden name beside the file that `path` leads to."""
    return real_path(path).with_name(f".fastcf-{secrets.token_hex(8)}.tmp")


@contextmanager
def naming_errors(output: str | os.PathLike[str], draft: Path | None = None) -> Iterator[None]:
    """Make the system's errors name `output`, if they name no file or only its draft."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft and os.fspath(draft)):
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(output)) from None


@contextmanager
def _open_draft(draft: Path, target: Path) -> Iterator[BinaryIO]:
    """Create `draft`, at no moment open to anyone whom an existing `target` shuts out."""
    original = target.stat() if target.exists() else None
    mode = original.st_mode & stat.S_IRWXU if original else 0o666
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if original:
            _copy_access(original, file.fileno())
        yield file


def _copy_access(original: os.stat_result, descriptor: int) -> None:
    """Copy the group, mode and owner as far as allowed: many network and FAT drives refuse all three."""
    if sys.platform == "win32":
        return
    mode = stat.S_IMODE(original.st_mode)
    with suppress(OSError):
        os.fchown(descriptor, -1, original.st_gid)
    if os.fstat(descriptor).st_gid != original.st_gid:
        # Another group gets no more than everyone had.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        os.fchmod(descriptor, mode)
    with suppress(OSError):  # only root may give a file away
        os.fchown(descriptor, original.st_uid, -1)
