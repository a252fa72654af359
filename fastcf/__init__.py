"""Fast correlation filters and linear detectors on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that inference never pays for Numba and `--help` never pays for NumPy.
_HOMES = {
    "_runtime": ["get_num_threads", "set_num_threads", "simd_variant"],
    "correlation": [
        "FilterBank",
        "Peaks",
        "correlate",
        "cosine_window",
        "find_peaks",
        "gaussian_response",
        "match_template",
        "psr",
        "unwrap_filter",
    ],
    "features": ["Level", "Pyramid", "crop", "dense_hog", "fhog"],
    "geometry": ["nms"],
    "io": ["Dataset", "read_annotations", "read_image"],
    "models": [
        "Detections",
        "Detector",
        "LandmarkLocalizer",
        "Landmarks",
        "PatchClassifier",
        "Tracked",
        "Tracker",
        "background_stats",
    ],
    "serialization": ["load", "save"],
    "solvers": [
        "ConstrainedFilter",
        "ConvergenceWarning",
        "HermitianFactors",
        "factor_hermitian",
        "RunningFilter",
        "SolveResult",
        "SpectralStats",
        "StationaryStats",
        "ToeplitzOperator",
        "solve_asef",
        "solve_circulant",
        "solve_hermitian",
        "solve_mccf",
        "solve_toeplitz",
        "toeplitz_to_circulant",
    ],
    "spectral": ["Spectra", "export_wisdom", "import_wisdom", "set_fft_planning"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_SUBMODULES = ("distributed", "io", "metrics", "plot")
__all__ = sorted(_HOME_OF)

if TYPE_CHECKING:
    from fastcf._runtime import (
        get_num_threads as get_num_threads,
        set_num_threads as set_num_threads,
        simd_variant as simd_variant,
    )
    from fastcf.correlation import (
        FilterBank as FilterBank,
        Peaks as Peaks,
        correlate as correlate,
        cosine_window as cosine_window,
        find_peaks as find_peaks,
        gaussian_response as gaussian_response,
        match_template as match_template,
        psr as psr,
        unwrap_filter as unwrap_filter,
    )
    from fastcf.features import Level as Level, Pyramid as Pyramid, crop as crop, dense_hog as dense_hog, fhog as fhog
    from fastcf.geometry import nms as nms
    from fastcf.io import Dataset as Dataset, read_annotations as read_annotations, read_image as read_image
    from fastcf.models import (
        Detections as Detections,
        Detector as Detector,
        LandmarkLocalizer as LandmarkLocalizer,
        Landmarks as Landmarks,
        PatchClassifier as PatchClassifier,
        Tracked as Tracked,
        Tracker as Tracker,
        background_stats as background_stats,
    )
    from fastcf.serialization import load as load, save as save
    from fastcf.solvers import (
        ConstrainedFilter as ConstrainedFilter,
        ConvergenceWarning as ConvergenceWarning,
        HermitianFactors as HermitianFactors,
        RunningFilter as RunningFilter,
        SolveResult as SolveResult,
        SpectralStats as SpectralStats,
        StationaryStats as StationaryStats,
        ToeplitzOperator as ToeplitzOperator,
        factor_hermitian as factor_hermitian,
        solve_asef as solve_asef,
        solve_circulant as solve_circulant,
        solve_hermitian as solve_hermitian,
        solve_mccf as solve_mccf,
        solve_toeplitz as solve_toeplitz,
        toeplitz_to_circulant as toeplitz_to_circulant,
    )
    from fastcf.spectral import (
        Spectra as Spectra,
        export_wisdom as export_wisdom,
        import_wisdom as import_wisdom,
        set_fft_planning as set_fft_planning,
    )


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastcf.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'fastcf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastcf.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
