# Dividing a response by the norm of each window of the image, for `match_template`.
# No sum is ever subtracted from, so a window's rounding errors depend on its own pixels alone.

from libc.math cimport INFINITY, sqrt, sqrtf


cdef inline void add_image_row(
    View planes, index y, const double* before, double* out, index pitch, real like
) noexcept nogil:
    """`out = before + terms`. The terms are a row of the squares of all colours, then a row for each colour."""
    cdef const real* row
    cdef const double* squares = before
    cdef const double* sums
    cdef double* new_sums
    cdef double value
    cdef index c, x
    for c in range(planes.shape[0]):
        row = <const real*> row_at(planes, c, y)
        sums = before + (c + 1) * pitch
        new_sums = out + (c + 1) * pitch
        for x in range(planes.shape[2]):
            new_sums[x] = sums[x] + row[x]
        for x in range(planes.shape[2]):
            value = row[x]
            out[x] = squares[x] + value * value
        squares = out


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
    for y in range(response.shape[0]):
        if y % m == 0:
            for i in range(m - 1, -1, -1):
                add_image_row(planes, y + i, suffixes + (i + 1) * size, suffixes + i * size, pitch, like)
            memset(prefix, 0, size * sizeof(double))
        else:
            add_image_row(planes, y + m - 1, prefix, prefix, pitch, like)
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
        faint_count += divide_row(<real*> row_at(response, y, 0), spread, count, <real> faint)
    return faint_count


def normalise(planes, response, double rounding, double faint):
    """Divide a valid response by the norm of each window of (C, H, W) `planes`, less its mean.

    A window is flat, and gives 0, if its squared norm is within the fraction `rounding` of its sum of squares.
    Returns how many others have a squared norm below `faint`.
    """
    cdef View image = view(planes), target = view(response)
    cdef index pitch = padded(2 * image.shape[2]) // 2, m = image.shape[1] - target.shape[0] + 1, faint_count
    cdef Scratch scratch = Scratch()
    cdef double* work = <double*> scratch.take(2 * pitch * ((m + 3) * (image.shape[0] + 1) + 1))
    with nogil:
        if image.itemsize == 4:
            faint_count = normalise_rows(image, target, rounding, faint, work, pitch, <float> 1)
        else:
            faint_count = normalise_rows(image, target, rounding, faint, work, pitch, <double> 1)
    return faint_count
