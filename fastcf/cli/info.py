"""``fastcf info``."""

import platform
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import fastcf
from fastcf.cli._console import print_report

_PACKAGES = ("numpy", "scipy", "numba", "pyfftw", "pillow", "matplotlib", "scikit-image", "distributed")


def run(file: Path | None, as_json: bool) -> None:
    if file:
        loaded = fastcf.load(file)
        report = {"kind": type(loaded).__name__} | _summary(loaded.__getstate__())
    else:
        report = {
            "fastcf": fastcf.__version__,
            "python": platform.python_version(),
            "platform": platform.platform(),
            "simd": fastcf.simd_variant(),
            "threads": fastcf.get_num_threads(),
            "packages": {name: next((each.version for each in distributions(name=name)), None) for name in _PACKAGES},
        }
    print_report(report, as_json)


def _summary(state: dict[str, Any]) -> dict[str, Any]:
    """The state with arrays reduced to their shapes, and without a model's running sums."""
    summary = {}
    for name, value in state.items():
        if getattr(value, "ndim", 0):
            summary[f"{name.rstrip('_')}_shape"] = value.shape
        elif name == "templates_":
            summary["template_shape"] = value[0]["weights"].shape
            summary["templates"] = len(value)
        elif name == "report_" and isinstance(value, list | tuple):  # a detector's, with an entry for each class
            summary["report"] = dict(zip(state["classes_"], value, strict=False))
        elif name != "sums_":
            summary[name.rstrip("_")] = _summary(value) if isinstance(value, dict) else value
    return summary
