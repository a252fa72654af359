"""``fastcf info``."""

import platform
from pathlib import Path
from typing import Any

import click

import fastcf
from fastcf.cli._options import PATH
from fastcf.cli._report import json_option, print_report

_PACKAGES = ("numpy", "scipy", "numba", "pyfftw", "pillow", "matplotlib", "scikit-image", "distributed")


@click.command()
@click.argument("file", type=PATH, required=False)
@json_option
def info(file: Path | None, as_json: bool) -> None:
    """Describe a model or statistics file, or this installation.

    Without FILE it gives the versions, the SIMD variant and the number of threads.
    """
    print_report(_contents(fastcf.load(file)) if file else _installation(), as_json)


def _installation() -> dict[str, Any]:
    return {
        "fastcf": fastcf.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "simd": fastcf.simd_variant(),
        "threads": fastcf.get_num_threads(),
        "packages": {name: _version(name) for name in _PACKAGES},
    }


def _version(package: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _contents(loaded: Any) -> dict[str, Any]:
    return {"kind": type(loaded).__name__} | _summary(loaded.__getstate__())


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
