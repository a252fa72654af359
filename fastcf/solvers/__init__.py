"""Statistics and structured solves, in Numba. Arrays in, arrays out."""

from fastcf.solvers._cg import ConvergenceWarning, SolveResult
from fastcf.solvers._circulant import solve_circulant, toeplitz_to_circulant
from fastcf.solvers._hermitian import HermitianFactors, factor_hermitian, solve_hermitian
from fastcf.solvers._mccf import solve_asef, solve_mccf
from fastcf.solvers._operator import ToeplitzOperator
from fastcf.solvers._spectral_stats import SpectralStats
from fastcf.solvers._stationary import StationaryStats
from fastcf.solvers._toeplitz import solve_toeplitz

__all__ = [
    "ConvergenceWarning",
    "HermitianFactors",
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
