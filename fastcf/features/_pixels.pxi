# What every kernel that reads images needs. Images come through the buffer protocol, in any of these types.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

ctypedef fused pixel:
    uint8_t
    uint16_t
    float
    double


cdef inline index ceil_div(index numerator, index denominator) noexcept nogil:
    return (numerator + denominator - 1) // denominator


cdef inline vec mix(vec a, vec b, vec weight) noexcept nogil:
    return a + (b - a) * weight
