# Dividing a response by the norm of each window of the image, for `match_template`.
# No sum is ever subtracted from, so a window's rounding errors depend on its own pixels alone.

from libc.math cimport INFINITY, sqrt, sqrtf


ctypedef fused pixel:
    uint8_t
    uint16_t
    float
    double


cdef inline void add_typed_row(
    const View* planes, const pixel* row, const double* before, double* out, index pitch
) noexcept nogil:
    cdef const double* squares = before
    cdef double value
    cdef index c, x
    for c in range(planes.shape[0]):
        for x in range(planes.shape[2]):
            value = row[x]
            out[(c + 1) * pitch + x] = before[(c + 1) * pitch + x] + value
        for x in range(planes.shape[2]):
            value = row[x]
            out[x] = squares[x] + value * value
        squares = out
        row += planes.strides[0] // <index> sizeof(pixel)


cdef void add_image_row(const View* planes, index y, const double* before, double* out, index pitch) noexcept nogil:
    """`out = before + terms`. The terms are a row of the squares of all colours, then a row for each colour."""
    cdef const void* row = row_at(planes, 0, y)
    if planes.itemsize == 1:
        add_typed_row(planes, <const uint8_t*> row, before, out, pitch)
    elif planes.itemsize == 2:
        add_typed_row(planes, <const uint16_t*> row, before, out, pitch)
    elif planes.itemsize == 4:
        add_typed_row(planes, <const float*> row, before, out, pitch)
    else:
        add_typed_row(planes, <const double*> row, before, out, pitch)


cdef inline void add_rows_of_doubles(const double* a, const double* b, double* out, index count) noexcept nogil:
    """`out` may be `a`, and `b` may lie ahead of it."""
    cdef index v, x
    for v in range(vectors(2 * count)):
        x = v * LANES
        store(<float*> out + x, add_scaled(load(<float*> a + x), load(<float*> b + x), <double> 1))


cdef inline void sum_across(double* runs, index count, index window, double* out) noexcept nogil:
    """`count` sums of `window` neighbours, made of runs of 1, 2, 4 and so on. It overwrites `runs`."""
    cdef index length = 1, covered = 0
    while covered < window:
        if window & length:
            if covered:
                add_rows_of_doubles(out, runs + covered, out, count)
            else:
                memcpy(out, runs, count * sizeof(double))
            covered += length
        if covered < window:
            add_rows_of_doubles(runs, runs + length, runs, count + window - 2 * length)
        length *= 2


cdef inline int divide_row(real* response, const real* spread, index count, real faint) noexcept nogil:
    """Returns how many windows have a spread below `faint`."""
    cdef int faint_count = 0
    cdef index x
    cdef real value
    for x in range(count):
        faint_count += spread[x] < faint
        value = response[x] / (sqrtf(spread[x]) if real is float else sqrt(spread[x]))
        response[x] = min(max(value, <real> -1), <real> 1)
    return faint_count


cdef index normalise_rows(
    View planes, View response, double rounding, double faint, double* work, index pitch, real like
) noexcept nogil:
    # A window's columns are a suffix of one block of m rows and a prefix of the next (van Herk's scheme).
    cdef index m = planes.shape[1] - response.shape[0] + 1, count = response.shape[1], n = planes.shape[2] - count + 1
    cdef index terms = planes.shape[0] + 1, size = terms * pitch, faint_count = 0, y, i, term, x
    cdef double* suffixes = work  # m rows of terms, and one that stays zero
    cdef double* prefix = suffixes + (m + 1) * size
    cdef double* runs = prefix + size
    cdef double* sums = runs + pitch  # each term's sums over the windows of one row
    cdef double* level = sums + pitch  # the part of the squares that the means explain
    cdef real* spread = <real*> runs  # the sum of squared differences from the window's mean
    cdef double remainder
    cdef double inverse_area = 1.0 / (m * n)
    memset(suffixes + m * size, 0, size * sizeof(double))
    for y in range(response.shape[0]):
        if y % m == 0:
            for i in range(m - 1, -1, -1):
                add_image_row(&planes, y + i, suffixes + (i + 1) * size, suffixes + i * size, pitch)
            memset(prefix, 0, size * sizeof(double))
        else:
            add_image_row(&planes, y + m - 1, prefix, prefix, pitch)
        for term in range(terms):
            add_rows_of_doubles(suffixes + y % m * size + term * pitch, prefix + term * pitch, runs, count + n - 1)
            sum_across(runs, count, n, sums + term * pitch)
        for x in range(count):
            level[x] *= level[x]
        for term in range(2, terms):
            for x in range(count):
                level[x] += sums[term * pitch + x] * sums[term * pitch + x]
        for x in range(count):
            remainder = sums[x] - level[x] * inverse_area
            spread[x] = <real> (remainder if remainder > sums[x] * rounding else INFINITY)  # so that flat gives 0
        faint_count += divide_row(<real*> row_at(&response, y, 0), spread, count, <real> faint)
    return faint_count


cdef int normalise(View* operands) noexcept nogil:
    """(planes, response, rounding, faint, work): divide a valid response by each window's norm, less its mean.

    A window is flat, and gives 0, if its squared norm is within the fraction `rounding` of its sum of squares.
    Any other with a squared norm below `faint` is refused.
    """
    cdef View planes = operands[0], response = operands[1], work = operands[4]
    cdef double rounding = number(&operands[2]), faint = number(&operands[3])
    cdef index faint_count
    if response.itemsize == 4:
        faint_count = normalise_rows(planes, response, rounding, faint, <double*> work.data, work.shape[1], <float> 1)
    else:
        faint_count = normalise_rows(planes, response, rounding, faint, <double*> work.data, work.shape[1], <double> 1)
    return REFUSE if faint_count else GO_ON
