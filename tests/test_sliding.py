import naive
import numpy as np
import pytest
from support import TOLERANCE, assert_close

from fastcf._runtime.fft import fast_length, fast_rows
from fastcf.correlation import _sliding

# (K, H, W, R, m, n)
CASES = [
    (1, 40, 37, 2, 6, 9),
    (1, 19, 30, 1, 5, 12),
    (1, 1, 1, 1, 1, 1),
    (2, 7, 5, 1, 7, 5),
    (3, 41, 97, 2, 5, 8),
    (31, 19, 23, 1, 6, 3),
    (2, 150, 9, 35, 17, 2),
]


def by_fourier(x, bank):
    (height, width), (m, n) = x.shape[1:], bank.shape[2:]
    return _sliding.slide_by_fourier(x, bank, (fast_rows(height), fast_length(width)), (height - m + 1, width - n + 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "slide", [_sliding.slide_directly, _sliding.slide_by_windows, _sliding.slide_by_columns, by_fourier]
)
def test_each_way_equals_the_sum(simd, rng, slide, dtype):
    for channels, height, width, count, m, n in CASES:
        x, bank = (rng.normal(size=s).astype(dtype) for s in ((channels, height, width), (count, channels, m, n)))
        assert_close(slide(x, bank), naive.correlate(x, bank), TOLERANCE[dtype])


@pytest.mark.parametrize("shape", [(3, 18, 11), (4, 7, 20)])
def test_circular_responses_from_kept_spectra(simd, rng, shape):
    x, bank = rng.normal(size=shape), rng.normal(size=(2, *shape))
    spectra = np.array([_sliding.paired_spectrum(h, shape[1:]) for h in bank])
    assert_close(_sliding.circular_responses(x, spectra), naive.correlate(x, bank, "circular"))
