"""Statistics and structured solves, in Numba. Arrays in, arrays out."""

from fastcf.solvers._system import ToeplitzSystem
from fastcf.solvers.cg import ConvergenceWarning, SolveResult
from fastcf.solvers.circulant import solve_circulant, toeplitz_to_circulant
from fastcf.solvers.hermitian import solve_hermitian
from fastcf.solvers.mccf import SpectralStats, solve_asef, solve_mccf
from fastcf.solvers.operator import ToeplitzOperator
from fastcf.solvers.stationary import StationaryStats
from fastcf.solvers.toeplitz import solve_toeplitz

__all__ = [
    "ConvergenceWarning",
    "SolveResult",
    "SpectralStats",
    "StationaryStats",
    "ToeplitzOperator",
    "ToeplitzSystem",
    "solve_asef",
    "solve_circulant",
    "solve_hermitian",
    "solve_mccf",
    "solve_toeplitz",
    "toeplitz_to_circulant",
]
