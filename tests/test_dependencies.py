"""Without its other dependencies fastcf still detects, and says what anything else needs."""

import sys
from pathlib import Path

import pytest
from support import run_python

from fastcf._dependencies import _DEPENDENCIES, require

FILES = Path(__file__).parent / "files" / "v1"
LEAN = """
    import sys
    sys.modules.update(dict.fromkeys({blocked}))
    import numpy as np
    import fastcf
    files, folder = sys.argv[1:]
    try:
        print({expression})
    except ModuleNotFoundError as error:
        print(error)
"""


def in_a_lean_install(expression, folder):
    return run_python(LEAN.format(blocked=list(_DEPENDENCIES), expression=expression), FILES, folder)


def test_detection_needs_none_of_them(tmp_path):
    assert in_a_lean_install("len(fastcf.load(files + '/detector.npz').detect(files + '/photo.png'))", tmp_path) == "1"


@pytest.mark.parametrize(
    ("expression", "package"),
    [
        ("fastcf.solve_mccf", "numba"),
        ("fastcf.Detector().fit([files + '/photo.png'], [(20, 12, 50, 52)])", "numba"),
        ("fastcf.load(files + '/spectral.npz')", "numba"),
        ("fastcf.correlate(np.ones((256, 256)), np.ones((256, 256)), 'circular')", "pyfftw"),
        ("fastcf.read_annotations(folder + '/data.yaml')", "pyyaml"),
        ("fastcf.read_image(folder + '/a.tif')", "tifffile imagecodecs"),
        ("fastcf.plot", "matplotlib"),
        ("__import__('fastcf.cli')", "click"),
    ],
)
def test_whatever_needs_more_names_the_package(expression, package, tmp_path):
    (tmp_path / "data.yaml").write_text("names: [a]\n")
    (tmp_path / "a.tif").write_bytes(b"II*\0")
    message = in_a_lean_install(expression, tmp_path)
    assert message.startswith(f"fastcf needs {package} for ")
    assert message.endswith(f": pip install {package}")


def test_clusters_name_the_package(tmp_path):
    code = LEAN.format(blocked=["distributed"], expression="fastcf.distributed")
    assert run_python(code, FILES, tmp_path) == "fastcf needs distributed for Dask clusters: pip install distributed"


def test_a_broken_package_keeps_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "av.py").write_text("import a_part_of_av\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "av", raising=False)
    with pytest.raises(ModuleNotFoundError, match="No module named 'a_part_of_av'"):
        require("av")
