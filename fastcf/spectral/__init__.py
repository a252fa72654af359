"""The transform, the layout of spectra and their products, as steps of jobs. Nothing here imports Numba."""

from fastcf.spectral._fftw import export_wisdom, import_wisdom, set_fft_planning
from fastcf.spectral._half_fft2 import from_half_fft2, put_complex, to_complex, to_half_fft2
from fastcf.spectral._layout import (
    BLOCK,
    Blocks,
    Shape,
    by_frequency,
    by_problem,
    frequency_count,
    new_spectra,
    problems_at_once,
    scratch_spectra,
)
from fastcf.spectral._products import conjugate_products
from fastcf.spectral._spectra import Spectra, as_planes, broadcast, rearranged, reshaped
from fastcf.spectral._tiles import (
    Grid,
    Planes,
    Tiles,
    Transformed,
    check_planes,
    fft,
    inverse_fft,
    known_spectra,
    planes_of,
    readable,
    samples_of,
    spectra_of,
    transform,
    whole,
)
from fastcf.spectral._transform import fast_shape, fft_of, inverse_fft_to, transform_time
