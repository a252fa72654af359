"""Stationary statistics, and the Toeplitz and circulant systems that they give."""
