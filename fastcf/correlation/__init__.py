"""Applying filters, and reading their responses. Nothing here imports Numba."""

from fastcf.correlation._correlation import correlate, unwrap_filter
from fastcf.correlation._peaks import local_maxima
from fastcf.correlation._responses import cosine_window, describe_peaks, gaussian_response, psr
from fastcf.correlation._sliding import circular_responses, paired_spectrum, reversed_responses, slide_directly

__all__ = [
    "circular_responses",
    "correlate",
    "cosine_window",
    "describe_peaks",
    "gaussian_response",
    "local_maxima",
    "paired_spectrum",
    "psr",
    "reversed_responses",
    "slide_directly",
    "unwrap_filter",
]
