# Arrays and arithmetic for kernels that serve both float32 and float64. Include `_vector.pxi` first.

include "_runtime/_views.pxi"

ctypedef fused real:
    float
    double


cdef inline float* row_at(const View* array, index i, index j) noexcept nogil:
    """The start of `array[i, j]`. Kernels count in floats, so a double takes two."""
    return <float*> (array.data + i * array.strides[0] + j * array.strides[1])


cdef inline index floats_in(const View* array, index axis) noexcept nogil:
    return array.shape[axis] * array.itemsize // 4


cdef inline double number(const View* operand) noexcept nogil:
    return (<double*> operand.data)[0]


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


cdef inline vec as_complex(vec by_real, vec by_imag, real one) noexcept nogil:
    """by_real + i * by_imag: the product of z with a weight, from its products with the weight's parts."""
    if real is float:
        return by_real - times_minus_i(by_imag)
    else:
        return <vec> (<dvec> by_real - dvec_times_minus_i(<dvec> by_imag))


cdef inline vec load_as(const char* source, index itemsize, real like) noexcept nogil:
    """One vector of `real`, from uint8, uint16, float32 or `real` itself."""
    if itemsize == sizeof(real):
        return load(<const float*> source)
    if real is float:
        return load_uint8(<const uint8_t*> source) if itemsize == 1 else load_uint16(<const uint16_t*> source)
    else:
        return <vec> widen(<const float*> source)


cdef inline void store_as(char* to, index itemsize, vec values, real like) noexcept nogil:
    """As float32 or as `real` itself."""
    if itemsize == sizeof(real):
        store(<float*> to, values)
    else:
        store_narrowed(<float*> to, <dvec> values)


cdef inline void clear(float* row, index start, index stop) noexcept nogil:
    """It may write up to a vector past `stop`."""
    while start < stop:
        store(row + start, splat(0))
        start += LANES


cdef inline vec filled(real value) noexcept nogil:
    if real is float:
        return splat(value)
    else:
        return <vec> (value - <dvec> splat(0))


cdef inline vec first_lanes(vec values, index room) noexcept nogil:
    """With zeros from lane `room` on. A masked load would be slow from memory."""
    return values if room >= LANES else if_greater(splat(room), lane_numbers(), values, splat(0))


cdef inline vec alternate(vec a, vec b, real like) noexcept nogil:
    """The even items of `a`, and the odd items of `b`."""
    cdef float odd[LANES]
    cdef int lane
    for lane in range(LANES):
        odd[lane] = lane // (sizeof(real) // 4) % 2
    return if_greater(load(odd), splat(0), b, a)
