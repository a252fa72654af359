"""Statistics and structured solves, in Numba. Arrays in, arrays out."""

from typing import TYPE_CHECKING, Any

from fastcf._dependencies import require

# ruff: noqa: E402
require("numba")
require("scipy")

from fastcf.solvers._cg import ConvergenceWarning, SolveResult
from fastcf.solvers._hermitian import HermitianFactors, factor_hermitian, solve_hermitian
from fastcf.solvers._ridge import RidgeSolution, RidgeSums
from fastcf.solvers.filters.admm import ConstrainedFilter
from fastcf.solvers.filters.mccf import solve_asef, solve_mccf
from fastcf.solvers.filters.running import RunningFilter
from fastcf.solvers.filters.spectral_stats import SpectralStats
from fastcf.solvers.stationary.circulant import solve_circulant, toeplitz_to_circulant
from fastcf.solvers.stationary.stationary_stats import StationaryStats
from fastcf.solvers.stationary.toeplitz import solve_toeplitz

if TYPE_CHECKING:
    from fastcf.solvers.stationary.operator import ToeplitzOperator

__all__ = [
    "ConstrainedFilter",
    "ConvergenceWarning",
    "HermitianFactors",
    "RidgeSolution",
    "RidgeSums",
    "RunningFilter",
    "SolveResult",
    "SpectralStats",
    "StationaryStats",
    "ToeplitzOperator",
    "factor_hermitian",
    "solve_asef",
    "solve_circulant",
    "solve_hermitian",
    "solve_mccf",
    "solve_toeplitz",
    "toeplitz_to_circulant",
]


def __getattr__(name: str) -> Any:
    if name != "ToeplitzOperator":
        raise AttributeError(f"module 'fastcf.solvers' has no attribute {name!r}")
    from fastcf.solvers.stationary.operator import ToeplitzOperator  # SciPy's sparse package is slow to import

    return ToeplitzOperator
