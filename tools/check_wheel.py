"""Usage: check_wheel.py WHEEL [PYTEST ARGUMENTS]. Check what a wheel holds, then use it as a deployment would."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).resolve().parents[1]
ALLOWED = re.compile(r"fastcf/.*\.(py|pyi|abi3\.so|typed)|fastcf-.*\.dist-info/.*|.*/")
LIBRARY = re.compile(rb"lib[\w+-]+\.so")
SIMD_MODULE = re.compile(r"""SimdModule\(["']([\w.]+)""")


def wanted_files(wheel: Path) -> set[str]:
    """Each stub with its compiled module, and on x86-64 the variants of each module that is chosen at run time."""
    stubs = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("fastcf/**/*.pyi")]
    modules = [stub.removesuffix(".pyi") for stub in stubs]
    if "x86_64" in wheel.name:
        dispatched = [name for path in ROOT.glob("fastcf/**/*.py") for name in SIMD_MODULE.findall(path.read_text())]
        assert dispatched, "found no use of SimdModule"
        modules += [f"{name.replace('.', '/')}_{simd}" for name in dispatched for simd in ("avx2", "avx512")]
    return {"fastcf/py.typed", *stubs, *(f"{module}.abi3.so" for module in modules)}


def check_contents(wheel: Path) -> None:
    assert "-abi3-manylinux" in wheel.name, f"{wheel.name} is not an abi3 manylinux wheel"
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
        libraries = {found for name in names if name.endswith(".so") for found in LIBRARY.findall(archive.read(name))}
    missing = wanted_files(wheel) - names
    assert not missing, f"missing: {missing}"
    strays = [name for name in names if not ALLOWED.fullmatch(name)]
    assert not strays, f"should not be in the wheel: {strays}"
    assert libraries <= {b"libc.so", b"libm.so", b"libpthread.so"}, f"the kernels link to {libraries}"


class Deployment:
    """A new virtual environment, with no compiler on its path. Commands run in `work`."""

    def __init__(self, folder: Path, work: Path) -> None:
        venv.create(folder, with_pip=True, symlinks=True)
        self._work = work
        self._variables = os.environ | {"PATH": str(folder / "bin"), "PYTHONPATH": str(work / "tests")}
        self._variables.pop("CC", None)
        if os.environ.get("FASTCF_DATA"):
            self._variables["FASTCF_DATA"] = os.path.abspath(os.environ["FASTCF_DATA"])

    def run(self, *command: str) -> None:
        if subprocess.run(command, cwd=self._work, env=self._variables).returncode:
            sys.exit(f"failed: {' '.join(command)}")

    def install(self, *arguments: str) -> None:
        self.run(
            "pip", "install", "-q", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:", *arguments
        )


def copy_all_but_the_package(work: Path) -> None:
    for name in ("tests", "docs", "benchmarks", "experiments", "tools"):
        shutil.copytree(ROOT / name, work / name, ignore=shutil.ignore_patterns("__pycache__", "_build"))
    for name in ("README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, work)


def check_in_use(wheel: Path, folder: Path, pytest_arguments: list[str]) -> None:
    work = folder / "work"
    copy_all_but_the_package(work)

    full = Deployment(folder / "full", work)
    full.install(f"{wheel}[demo]")
    full.run("fastcf", "demo")
    full.run("python", "tools/lean_check.py", "train", "models")

    lean = Deployment(folder / "lean", work)
    lean.install("numpy", "pillow")
    lean.install("--no-deps", str(wheel))
    lean.run("python", "tools/lean_check.py", "detect", "models")

    full.install(f"{wheel}[test]")
    full.run("python", "-m", "pytest", *pytest_arguments)


if __name__ == "__main__":
    wheel = Path(sys.argv[1]).resolve()
    check_contents(wheel)
    with tempfile.TemporaryDirectory() as folder:
        check_in_use(wheel, Path(folder), sys.argv[2:])
