"""Replacing a file keeps who may read it."""

import os
import stat

import pytest

from fastcf.io import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    umask = os.umask(0o022)
    yield path
    os.umask(umask)


def mode_of(file):
    return stat.S_IMODE(os.stat(file).st_mode)


def replace(path):
    with replacing(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new"


def refuse(*arguments):
    raise PermissionError(1, "Operation not permitted")


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o640, 0o666])
def test_the_draft_is_never_more_open_than_the_target(target, monkeypatch, mode):
    target.chmod(mode)
    seen = []
    real_open = os.open

    def watching_open(*arguments):
        descriptor = real_open(*arguments)
        seen.append(mode_of(descriptor))
        return descriptor

    monkeypatch.setattr(os, "open", watching_open)
    with replacing(target) as file:
        seen.append(mode_of(file.fileno()))
    assert [each & ~mode for each in seen] == [0, 0]
    assert mode_of(target) == mode


def test_a_new_file_follows_the_umask(target):
    target.unlink()
    replace(target)
    assert mode_of(target) == 0o644


@as_root
def test_root_keeps_the_owner_and_group(target):
    os.chown(target, 1234, 5678)
    replace(target)
    assert (target.stat().st_uid, target.stat().st_gid) == (1234, 5678)


@pytest.mark.parametrize(("call", "mode"), [("fchmod", 0o600), ("fchown", 0o640)])
def test_a_refusal_does_not_fail_the_save(target, monkeypatch, call, mode):
    target.chmod(0o640)
    monkeypatch.setattr(os, call, refuse)
    replace(target)
    assert mode_of(target) == mode


@as_root
def test_another_group_gains_nothing(target, monkeypatch):
    os.chown(target, -1, 5678)
    target.chmod(0o664)
    monkeypatch.setattr(os, "fchown", refuse)
    replace(target)
    assert mode_of(target) == 0o644
