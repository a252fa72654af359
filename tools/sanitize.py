"""Build the Cython code with AddressSanitizer in a scratch copy, and run `sweep.py` on it. Needs GCC on Linux."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EDITS = [
    ("setup.py", '"-O3", "-g0"', '"-O1", "-g1", "-fsanitize=address"'),
    ("setup.py", "build_dir=", "emit_linenums=True, build_dir="),
    # Slack for alignment would hide small overruns, and only speed depends on it.
    ("fastcf/_runtime/_vector.pxi", "calloc(count + 16,", "calloc(count,"),
    ("fastcf/_runtime/_vector.pxi", "((<size_t> block + 63) & ~(<size_t> 63))", "block"),
    (
        "fastcf/_runtime/_runner.pyx",
        "KEPT_SCRATCH_BYTES = 64 << 20",
        "KEPT_SCRATCH_BYTES = 0",
    ),  # nor is a larger one reused
]


def build(copy: Path) -> None:
    shutil.copytree(ROOT / "fastcf", copy / "fastcf", ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    for name, old, new in EDITS:
        text = (copy / name).read_text()
        assert old in text, f"{name} no longer holds {old}"
        (copy / name).write_text(text.replace(old, new))
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(command, cwd=copy, env=os.environ | {"CC": "gcc"}, check=True)


def sweep(copy: Path) -> int:
    # Python is not instrumented, so the runtime must be preloaded.
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    settings = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONPATH": str(copy)}
    return subprocess.run([sys.executable, ROOT / "tools" / "sweep.py"], env=os.environ | settings).returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder))
        sys.exit(sweep(Path(folder)))
