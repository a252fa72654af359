"""The Numba kernels. They check nothing: the solvers validate and allocate."""
