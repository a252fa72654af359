"""Applying filters, and reading their responses. Nothing here imports Numba."""

from fastcf.correlation._correlation import correlate, unwrap_filter
from fastcf.correlation._peak_finding import Peaks, describe_peaks, find_peaks, local_maxima, psr
from fastcf.correlation._sliding import circular_responses, paired_spectrum, reversed_responses, slide_directly
from fastcf.correlation._windows import cosine_window, gaussian_response

__all__ = [
    "Peaks",
    "circular_responses",
    "correlate",
    "cosine_window",
    "describe_peaks",
    "find_peaks",
    "gaussian_response",
    "local_maxima",
    "paired_spectrum",
    "psr",
    "reversed_responses",
    "slide_directly",
    "unwrap_filter",
]
