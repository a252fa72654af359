"""The packages that a lean install lacks, and the error that says so."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class _Dependency(NamedTuple):
    package: str  # as pip knows it
    purpose: str


_DEPENDENCIES = {
    "av": _Dependency("av", "videos"),
    "click": _Dependency("click", "the command line"),
    "distributed": _Dependency("distributed", "Dask clusters"),
    "matplotlib": _Dependency("matplotlib", "plots"),
    "numba": _Dependency("numba", "training and the solvers"),
    "pyfftw": _Dependency("pyfftw", "Fourier transforms"),
    "scipy": _Dependency("scipy", "training and the solvers"),
    "skimage": _Dependency("scikit-image", "the demo"),
    "threadpoolctl": _Dependency("threadpoolctl", "training and the solvers"),
    "tifffile": _Dependency("tifffile imagecodecs", "TIFF files"),
    "tqdm": _Dependency("tqdm", "progress bars"),
    "yaml": _Dependency("pyyaml", "YOLO annotations"),
}


def require(module: str) -> ModuleType:
    """Import a dependency. If it is not installed, say what needs it and how to get it."""
    package, purpose = _DEPENDENCIES[module]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:  # it is installed but broken, and its own error says how
            raise
        message = f"fastcf needs {package} for {purpose}: pip install {package}"
        raise ModuleNotFoundError(message, name=module) from None
