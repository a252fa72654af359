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


def check_contents(wheel):
    assert "-abi3-manylinux" in wheel.name, f"{wheel.name} is not an abi3 manylinux wheel"
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
        libraries = {found for name in names if name.endswith(".so") for found in LIBRARY.findall(archive.read(name))}
    stubs = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("fastcf/*.pyi")]
    wanted = {"fastcf/py.typed", *stubs, *(stub.replace(".pyi", ".abi3.so") for stub in stubs)}
    if "x86_64" in wheel.name:
        wanted |= {
            f"fastcf/{name}_{simd}.abi3.so"
            for name in ("_hog", "correlation/_correlate")
            for simd in ("avx2", "avx512")
        }
    assert wanted <= names, f"missing: {wanted - names}"
    strays = [name for name in names if not ALLOWED.fullmatch(name)]
    assert not strays, f"should not be in the wheel: {strays}"
    assert libraries <= {b"libc.so", b"libm.so", b"libpthread.so"}, f"the kernels link to {libraries}"


def check_in_use(wheel, folder, pytest_arguments):
    venv.create(folder / "venv", with_pip=True, symlinks=True)
    work = folder / "work"
    for name in ("tests", "docs", "benchmarks", "experiments"):
        shutil.copytree(ROOT / name, work / name, ignore=shutil.ignore_patterns("__pycache__", "_build"))
    for name in ("README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, work)
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "CC")}
    environment["PATH"] = str(folder / "venv" / "bin")  # so no compiler
    if environment.get("FASTCF_DATA"):
        environment["FASTCF_DATA"] = os.path.abspath(environment["FASTCF_DATA"])

    def run(*command):
        if subprocess.run(command, cwd=work, env=environment).returncode:
            sys.exit(f"failed: {' '.join(command)}")

    install = ("pip", "install", "-q", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:")
    run(*install, f"{wheel}[demo]")
    run("fastcf", "demo")
    run(*install, f"{wheel}[test]")
    run("python", "-m", "pytest", *pytest_arguments)


if __name__ == "__main__":
    wheel = Path(sys.argv[1]).resolve()
    check_contents(wheel)
    with tempfile.TemporaryDirectory() as folder:
        check_in_use(wheel, Path(folder), sys.argv[2:])
