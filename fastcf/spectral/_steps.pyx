"""The kernels round FFTW's passes, and products of spectra.

A kernel may touch a few vectors past the end of a row of scratch; rows are written in an order that repairs this.
"""

include "_runtime/_vector.pxi"
include "_runtime/_buffers.pxi"
include "spectral/_copies.pxi"
include "spectral/_passes.pxi"
include "spectral/_blocks.pxi"
include "spectral/_products.pxi"


cdef dict kernels(real like):
    return {
        "load": <size_t> &load_tiles[real], "load_listed": <size_t> &load_listed[real],
        "store": <size_t> &store_tiles[real], "clear": <size_t> &clear_planes[real],
        "execute": <size_t> &execute[real], "combine": <size_t> &combine[real],
        "matrix_pass": <size_t> &matrix_pass[real], "products": <size_t> &conjugate_products[real],
        "split": <size_t> &split[real], "join": <size_t> &join[real],
        "unzip": <size_t> &unzip[real], "zip": <size_t> &zip_doubled[real],
        "to_complex": <size_t> &to_complex[real], "to_real": <size_t> &to_real[real], "gather": <size_t> &gather[real],
        "multiply_planes": <size_t> &multiply_planes[real],
    }


REGISTER_BYTES = sizeof(vec)
KERNELS = {32: kernels(<float> 1), 64: kernels(<double> 1)}
