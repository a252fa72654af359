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
    pass


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastcf.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'fastcf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastcf.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
