# Dividing a response by the norm of each window of the image, for `match_template`.
# No sum is ever subtracted from, so a window's rounding errors depend on its own pixels alone.

from libc.math cimport INFINITY, sqrt, sqrtf

ctypedef fused pixel:
    uint8_t
    uint16_t
    float
    double

ctypedef fused total:  # whole numbers, where they cannot overflow, take half the time
    int32_t
    double


cdef inline void add_image_row(
    const View* planes, const pixel* row, const total* before, total* out, index pitch
) noexcept nogil:
    """`out = before + terms`. The terms are a row of the squares of all colours, then a row for each colour."""
    cdef const total* squares = before
    cdef index c, x
    for c in range(planes.shape[0]):
        for x in range(planes.shape[2]):
            out[(c + 1) * pitch + x] = before[(c + 1) * pitch + x] + <total> row[x]
        for x in range(planes.shape[2]):
            out[x] = squares[x] + <total> row[x] * <total> row[x]
        squares = out
        row += planes.strides[0] // <index> sizeof(pixel)


cdef inline void add_runs(const total* a, const total* b, total* out, index count) noexcept nogil:
    """`out` may be `a`, and `b` may lie ahead of it."""
    cdef index v
    for v in range(vectors(count * sizeof(total) // 4)):
        if total is double:
            (<dvec*> out)[v] = (<const dvec*> a)[v] + (<const dvec*> b)[v]
        else:
            (<ivec*> out)[v] = (<const ivec*> a)[v] + (<const ivec*> b)[v]


cdef inline void sum_across(total* runs, index count, index window, const total* zeros, total* out) noexcept nogil:
    """`count` sums of `window` neighbours, made of runs of 1, 2, 4 and so on. It overwrites `runs`."""
    cdef index length = 1, covered = 0
    while covered < window:
        if window & length:
            add_runs(<const total*> out if covered else zeros, runs + covered, out, count)
            covered += length
        if covered < window:
            add_runs(runs, runs + length, runs, count + window - 2 * length)
        length *= 2


cdef int normalise_rows(const View* operands, const pixel* image, total* work, real* response) noexcept nogil:
    # A window's columns are a suffix of one block of m rows and a prefix of the next (van Herk's scheme).
    cdef View planes = operands[0]
    cdef index rows = operands[1].shape[1], count = operands[1].shape[2], pitch = operands[4].shape[1], y, i, term, x
    cdef index m = planes.shape[1] - rows + 1, n = planes.shape[2] - count + 1, terms = planes.shape[0] + 1
    cdef index size = terms * pitch, step = planes.strides[1] // <index> sizeof(pixel)
    cdef total* zeros = work + m * size  # after m rows of suffixes
    cdef total* prefix = zeros + size
    cdef total* sums = prefix + size  # each term's sums over the windows of one row
    cdef total* runs = sums + size
    cdef real* spreads = <real*> runs  # the sums of squared differences from the windows' means
    cdef double rounding = number(&operands[2]), inverse_area = 1.0 / (m * n), level, spread
    cdef real faint = <real> number(&operands[3]), value
    cdef int faint_count = 0
    memset(zeros, 0, size * sizeof(total))
    for y in range(rows):
        for x in range(0, count, 16):  # the rows of a strip lie too far apart for the CPU to foresee them
            prefetch(<char*> (response + x) + operands[1].strides[1])
            prefetch(image + (y + m) * step + n + x)
        if y % m == 0:
            for i in range(m - 1, -1, -1):
                add_image_row(&planes, image + (y + i) * step, work + (i + 1) * size, work + i * size, pitch)
            memset(prefix, 0, size * sizeof(total))
        else:
            add_image_row(&planes, image + (y + m - 1) * step, prefix, prefix, pitch)
        for term in range(terms):
            add_runs(work + y % m * size + term * pitch, prefix + term * pitch, runs, count + n - 1)
            sum_across(runs, count, n, zeros, sums + term * pitch)
        for x in range(count):
            level = <double> sums[pitch + x] * sums[pitch + x]
            if terms > 2:
                level += <double> sums[2 * pitch + x] * sums[2 * pitch + x]
                level += <double> sums[3 * pitch + x] * sums[3 * pitch + x]
            spread = sums[x] - level * inverse_area
            spreads[x] = <real> (spread if spread > sums[x] * rounding else INFINITY)  # so that flat gives 0
        for x in range(count):
            faint_count += spreads[x] < faint
            value = response[x] / (sqrtf(spreads[x]) if real is float else sqrt(spreads[x]))
            response[x] = min(max(value, <real> -1), <real> 1)
        response += operands[1].strides[1] // <index> sizeof(real)
    return REFUSE if faint_count else GO_ON


cdef int normalise(View* operands, real* precision) noexcept nogil:
    """(planes, response, rounding, faint, work): divide a (1, rows, columns) response by each window's norm.

    Norms are taken about the mean. A window is flat, and gives 0, if its squared norm is within the fraction
    `rounding` of its sum of squares. Any other with a squared norm below `faint` is refused.
    """
    cdef const void* image = operands[0].data
    cdef real* response = <real*> operands[1].data
    if real is float and operands[4].itemsize == 4:
        return normalise_rows(operands, <const uint8_t*> image, <int32_t*> operands[4].data, response)
    if real is float and operands.itemsize == 2:
        return normalise_rows(operands, <const uint16_t*> image, <double*> operands[4].data, response)
    return normalise_rows(operands, <const real*> image, <double*> operands[4].data, response)
