# Arrays and arithmetic for kernels that serve both float32 and float64. Include `_vector.pxi` first.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 16  # frequencies in a block of spectra, as in spectra.py


cdef struct View:
    # An array of up to four axes. A fused memoryview takes microseconds to get, as long as a small transform.
    char* data
    index itemsize
    index shape[4]
    index strides[4]  # in bytes


cdef View view(array) except *:
    """The caller must keep `array` alive while it uses the result."""
    cdef Py_buffer buffer
    cdef View result
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    result.data = <char*> buffer.buf
    result.itemsize = buffer.itemsize
    for axis in range(min(buffer.ndim, 4)):
        result.shape[axis] = buffer.shape[axis]
        result.strides[axis] = buffer.strides[axis]
    PyBuffer_Release(&buffer)
    return result


cdef inline float* row_at(View array, index i, index j) noexcept nogil:
    """The start of `array[i, j]`. Kernels count in floats, so a double takes two."""
    return <float*> (array.data + i * array.strides[0] + j * array.strides[1])


cdef inline index floats_in(View array, index axis) noexcept nogil:
    return array.shape[axis] * array.itemsize // 4


# A `vec` holds either type. The type of the last argument says which, and the casts keep the bits.

cdef inline vec scaled(vec value, real weight) noexcept nogil:
    if real is float:
        return value * weight
    else:
        return <vec> (<dvec> value * weight)


cdef inline vec add_scaled(vec total, vec value, real weight) noexcept nogil:
    if real is float:
        return total + value * weight
    else:
        return <vec> (<dvec> total + <dvec> value * weight)


cdef inline vec add_product(vec total, vec a, vec b, real sign) noexcept nogil:
    if real is float:
        return total + a * b * sign
    else:
        return <vec> (<dvec> total + <dvec> a * <dvec> b * sign)


cdef inline vec rotated(vec z, real sign) noexcept nogil:
    """-i * sign * z, for complex numbers as adjacent lanes."""
    if real is float:
        return times_minus_i(z) * sign
    else:
        return <vec> (dvec_times_minus_i(<dvec> z) * sign)


cdef inline vec as_complex(vec by_real, vec by_imag, real sign) noexcept nogil:
    """by_real + i * sign * by_imag: the product of z with a weight, from its products with the weight's parts."""
    return add_scaled(by_real, rotated(by_imag, -sign), <real> 1)
