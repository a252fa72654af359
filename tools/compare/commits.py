"""A commit's package, built in a folder of its own. Whatever another tree has already compiled is reused."""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

_PACKAGE_PATHS = ["fastcf", "setup.py", "pyproject.toml", "README.md", "LICENSE"]
_KERNEL_SUFFIXES = (".pyx", ".pxi", ".h")
# Cython's C files, the modules compiled from them, and Numba's cache.
_PRODUCTS = ["build/cython/**/*.*", "build/lib*/**/*.so", "fastcf/**/*.nb[ic]"]


def resolve(repository: Path, name: str) -> str:
    """The full hash of a commit, branch or tag."""
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"]
    found = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    if found.returncode:
        sys.exit(f"{name} is not a commit of this repository")
    return found.stdout.strip()


def built_tree(repository: Path, commit: str, builder: Path) -> Path:
    """A folder from which the commit's fastcf can be imported.

    `builder` is the Python that compiled the working tree: another install of Cython would start afresh.
    """
    tree = repository / ".asv" / "commits" / commit
    if (tree / "built").exists():
        return tree
    donors = [repository, *(stamp.parent for stamp in tree.parent.glob("*/built"))]
    _export(repository, commit, tree)
    borrow_products(tree, donors)
    command = [builder.absolute(), "setup.py", "build_ext", "--inplace"]
    with (tree / "build.log").open("w") as log:
        if subprocess.run(command, cwd=tree, stdout=log, stderr=log).returncode:
            sys.exit(f"could not build {commit[:8]}: see {log.name}")
    (tree / "built").touch()
    return tree


def borrow_products(tree: Path, donors: list[Path]) -> None:
    """Copy what the most similar donor compiled, with the dates of the sources that the two have in common.

    Cython, setuptools and Numba go by dates, so they then compile only what depends on a source that differs.
    """
    donor = max(donors, key=lambda each: sum(map(_is_kernel_source, _common_files(tree, each))))
    products = [path.relative_to(donor) for pattern in _PRODUCTS for path in donor.glob(pattern) if path.is_file()]
    for name in _common_files(tree, donor) + products:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(donor / name, tree / name)


def _export(repository: Path, commit: str, tree: Path) -> None:
    """Write the commit's files, dated now, so that they are newer than anything compiled."""
    shutil.rmtree(tree, ignore_errors=True)  # what an interrupted build left
    archive = subprocess.check_output(["git", "archive", commit, *_PACKAGE_PATHS], cwd=repository)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tree, filter="data")
    for path in tree.rglob("*"):
        path.touch()


def _common_files(tree: Path, other: Path) -> list[Path]:
    names = [path.relative_to(tree) for path in tree.rglob("*") if path.is_file()]
    present = [name for name in names if (other / name).is_file()]
    return [name for name in present if (other / name).read_bytes() == (tree / name).read_bytes()]


def _is_kernel_source(name: Path) -> bool:
    return name.suffix in _KERNEL_SUFFIXES or name.name == "setup.py"
