"""The transform, the layout of spectra and their products, as steps of jobs. Nothing here imports Numba."""

from fastcf.spectral._fftw import export_wisdom, import_wisdom, set_fft_planning
from fastcf.spectral._layout import (
    BLOCK,
    Shape,
    Spectra,
    frequency_count,
    from_half_fft2,
    new_spectra,
    put_complex,
    scratch_spectra,
    to_complex,
    to_half_fft2,
)
from fastcf.spectral._products import conjugate_products
from fastcf.spectral._tiles import LIMITS, Grid, Tiles, fft, fft_listed, inverse_fft, readable, whole
from fastcf.spectral._transform import fast_shape, fft_of, inverse_fft_to, transform_time

__all__ = [
    "BLOCK",
    "LIMITS",
    "Grid",
    "Shape",
    "Spectra",
    "Tiles",
    "conjugate_products",
    "export_wisdom",
    "fast_shape",
    "fft",
    "fft_listed",
    "fft_of",
    "frequency_count",
    "from_half_fft2",
    "import_wisdom",
    "inverse_fft",
    "inverse_fft_to",
    "new_spectra",
    "put_complex",
    "readable",
    "scratch_spectra",
    "set_fft_planning",
    "to_complex",
    "to_half_fft2",
    "transform_time",
    "whole",
]
