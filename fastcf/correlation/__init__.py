"""Applying filters, and reading their responses. Nothing here imports Numba."""

from fastcf.correlation._filter_bank import FilterBank, correlate
from fastcf.correlation._match_template import match_template
from fastcf.correlation._peak_finding import Peaks, describe_peaks, find_peaks, local_maxima, psr
from fastcf.correlation._unwrap import unwrap_filter
from fastcf.correlation._windows import cosine_window, gaussian_response

__all__ = [
    "FilterBank",
    "Peaks",
    "correlate",
    "cosine_window",
    "describe_peaks",
    "find_peaks",
    "gaussian_response",
    "local_maxima",
    "match_template",
    "psr",
    "unwrap_filter",
]
