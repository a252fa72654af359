"""The kernels round FFTW's passes, and products of spectra. `KERNELS` has their addresses, for jobs to call.

A kernel may touch a few vectors past the end of a row of scratch; rows are written in an order that repairs this.
"""

include "_runtime/_vector.pxi"
include "_runtime/_buffers.pxi"

cdef enum:
    BLOCK = 16  # frequencies in a block of spectra, as in _layout.py

include "spectral/_copies.pxi"
include "spectral/_passes.pxi"
include "spectral/_blocks.pxi"
include "spectral/_products.pxi"

REGISTER_BYTES = sizeof(vec)
KERNELS = {
    "load": <size_t> &load_tiles,
    "load_listed": <size_t> &load_listed,
    "store": <size_t> &store_tiles,
    "clear": <size_t> &clear_rows,
    "to_complex": <size_t> &to_complex,
    "to_real": <size_t> &to_real,
    "execute": <size_t> &execute,
    "combine": <size_t> &combine,
    "matrix_pass": <size_t> &matrix_pass,
    "to_blocks": <size_t> &to_blocks,
    "from_blocks": <size_t> &from_blocks,
    "conjugate_products": <size_t> &conjugate_products,
}
