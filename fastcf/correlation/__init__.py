"""Applying filters, and reading their responses. Nothing here imports Numba."""

from fastcf.correlation._filter_bank import FilterBank, correlate
from fastcf.correlation._match_template import match_template
from fastcf.correlation._peaks import local_maxima
from fastcf.correlation._responses import cosine_window, describe_peaks, gaussian_response, psr
from fastcf.correlation._tiles import conjugate_products
from fastcf.correlation._unwrap import unwrap_filter

__all__ = [
    "FilterBank",
    "conjugate_products",
    "correlate",
    "cosine_window",
    "describe_peaks",
    "gaussian_response",
    "local_maxima",
    "match_template",
    "psr",
    "unwrap_filter",
]
