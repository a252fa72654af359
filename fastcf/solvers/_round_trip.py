"""Linear maps that act at each frequency, as conjugate gradients applies them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from fastcf._runtime import Shape, Spectra, borrow_transform, fft, inverse_fft, new_spectra, threads_for, transform_time
from fastcf.solvers._cg import LinearMap


@contextmanager
def round_trip(
    planes: tuple[int, ...], shape: Shape, dtype: type, operate: Callable[[Spectra], None]
) -> Iterator[LinearMap]:
    """Yield a function that transforms (P, h, w) planes, lets `operate` change the spectra, and transforms back.

    It takes and returns the planes in any shape of their size, and keeps its buffers between calls.
    """
    count, _, columns = planes
    spectra = new_spectra(shape, count, dtype)

    def on_one_thread(x: np.ndarray) -> np.ndarray:
        result: np.ndarray = np.empty(planes, dtype)
        transform.forward(x.reshape(planes), spectra)
        operate(spectra)
        transform.inverse(spectra, result)
        return result.reshape(x.shape)

    def on_threads(x: np.ndarray) -> np.ndarray:
        fft(x.reshape(planes), shape, spectra)
        operate(spectra)
        return inverse_fft(spectra, shape, np.empty(planes, dtype)).reshape(x.shape)

    if threads_for(transform_time(count, shape)) > 1:
        yield on_threads
    else:
        with borrow_transform(count, shape, spectra.dtype, columns) as transform:
            yield on_one_thread
