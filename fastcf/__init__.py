"""Fast correlation filters and linear detectors on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that inference never pays for Numba and `--help` never pays for NumPy.
_HOMES = {
    "features": ["dense_hog", "fhog"],
    "pyramid": ["Level", "Pyramid"],
    "_threads": ["get_num_threads", "set_num_threads"],
    "_simd": ["simd_variant"],
    "_fft": ["export_wisdom", "import_wisdom", "set_fft_planning"],
    "solvers.correlation": ["correlate", "unwrap_filter"],
    "solvers.responses": ["cosine_window", "gaussian_response", "psr"],
    "solvers.hermitian": ["solve_hermitian"],
    "solvers.mccf": ["SpectralStats", "solve_asef", "solve_mccf"],
    "solvers.stationary": ["StationaryStats"],
    "solvers.circulant": ["solve_circulant", "toeplitz_to_circulant"],
    "solvers.cg": ["ConvergenceWarning", "SolveResult"],
    "solvers.toeplitz": ["solve_toeplitz"],
    "solvers.operator": ["ToeplitzOperator"],
    "models.background": ["background_stats"],
    "models.detector": ["Detections", "Detector"],
    "models.landmarks": ["LandmarkLocalizer", "Landmarks"],
    "models.patches": ["PatchClassifier"],
    "io.images": ["read_image"],
    "io.annotations": ["Dataset", "read_annotations"],
    "io.model_files": ["load", "save"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_SUBMODULES = ("distributed", "metrics", "plot")
__all__ = sorted(_HOME_OF)

if TYPE_CHECKING:
    from fastcf._fft import (
        export_wisdom as export_wisdom,
        import_wisdom as import_wisdom,
        set_fft_planning as set_fft_planning,
    )
    from fastcf._simd import simd_variant as simd_variant
    from fastcf._threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
    from fastcf.features import dense_hog as dense_hog, fhog as fhog
    from fastcf.io.annotations import Dataset as Dataset, read_annotations as read_annotations
    from fastcf.io.images import read_image as read_image
    from fastcf.io.model_files import load as load, save as save
    from fastcf.models.background import background_stats as background_stats
    from fastcf.models.detector import Detections as Detections, Detector as Detector
    from fastcf.models.landmarks import LandmarkLocalizer as LandmarkLocalizer, Landmarks as Landmarks
    from fastcf.models.patches import PatchClassifier as PatchClassifier
    from fastcf.pyramid import Level as Level, Pyramid as Pyramid
    from fastcf.solvers.cg import ConvergenceWarning as ConvergenceWarning, SolveResult as SolveResult
    from fastcf.solvers.circulant import (
        solve_circulant as solve_circulant,
        toeplitz_to_circulant as toeplitz_to_circulant,
    )
    from fastcf.solvers.correlation import correlate as correlate, unwrap_filter as unwrap_filter
    from fastcf.solvers.hermitian import solve_hermitian as solve_hermitian
    from fastcf.solvers.mccf import SpectralStats as SpectralStats, solve_asef as solve_asef, solve_mccf as solve_mccf
    from fastcf.solvers.operator import ToeplitzOperator as ToeplitzOperator
    from fastcf.solvers.responses import (
        cosine_window as cosine_window,
        gaussian_response as gaussian_response,
        psr as psr,
    )
    from fastcf.solvers.stationary import StationaryStats as StationaryStats
    from fastcf.solvers.toeplitz import solve_toeplitz as solve_toeplitz


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastcf.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'fastcf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastcf.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
