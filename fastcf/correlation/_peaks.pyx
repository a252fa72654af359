"""Peaks of responses."""

from libc.math cimport sqrt

ctypedef Py_ssize_t index

ctypedef fused real:
    float
    double


cdef inline double vertex(double before, double at, double after) noexcept nogil:
    """Where the parabola through three evenly spaced values peaks, relative to the middle one."""
    cdef double curvature = 2 * at - before - after
    return min(max(0.5 * (after - before) / curvature, -0.5), 0.5) if curvature > 0 else 0


cdef inline bint is_peak(const float[:, ::1] response, index y, index x) noexcept nogil:
    """Of equal neighbours, only the first in reading order counts."""
    cdef index row, column
    for row in range(max(y - 1, 0), min(y + 2, response.shape[0])):
        for column in range(max(x - 1, 0), min(x + 2, response.shape[1])):
            if response[row, column] > response[y, x]:
                return False
            if response[row, column] == response[y, x] and (row < y or row == y and column < x):
                return False
    return True


cdef inline void locate(const real[:, ::1] response, index y, index x, double* out) noexcept nogil:
    out[0], out[1] = x, y
    if 0 < x < response.shape[1] - 1:
        out[0] += vertex(response[y, x - 1], response[y, x], response[y, x + 1])
    if 0 < y < response.shape[0] - 1:
        out[1] += vertex(response[y - 1, x], response[y, x], response[y + 1, x])


def local_maxima(const float[:, ::1] response, double least, index start, index stop, double[:, ::1] out):
    """Write (x, y, value, row, column) for the peaks of at least `least` in rows `start:stop`; count them.

    `x` and `y` are refined to a fraction of a cell. `out` needs a row for each 2x2 block of `response`.
    """
    cdef index y, x, count = 0
    for y in range(start, stop):
        for x in range(response.shape[1]):
            if response[y, x] >= least and count < out.shape[0] and is_peak(response, y, x):
                locate(response, y, x, &out[count, 0])
                out[count, 2], out[count, 3], out[count, 4] = response[y, x], y, x
                count += 1
    return count


cdef void add_depths(const real* row, index start, index stop, real peak, double* sums, double* squares) noexcept nogil:
    """Each column has its own sums, so that the loop vectorises."""
    cdef index x
    cdef double depth
    for x in range(start, stop):
        depth = peak - row[x]
        sums[x] += depth
        squares[x] += depth * depth


cdef double sidelobe_ratio(
    const real[:, ::1] response, index y, index x, index exclude, double[:, ::1] work
) noexcept nogil:
    cdef index height = response.shape[0], width = response.shape[1], count = height * width, row, column
    cdef index left = max(x - exclude, 0), right = min(x + exclude + 1, width)
    cdef double mean = 0, square = 0
    for column in range(width):
        work[0, column] = work[1, column] = 0
    for row in range(height):
        if y - exclude <= row <= y + exclude:
            add_depths(&response[row, 0], 0, left, response[y, x], &work[0, 0], &work[1, 0])
            add_depths(&response[row, 0], right, width, response[y, x], &work[0, 0], &work[1, 0])
            count -= right - left
        else:
            add_depths(&response[row, 0], 0, width, response[y, x], &work[0, 0], &work[1, 0])
    for column in range(width):
        mean += work[0, column] / count
        square += work[1, column] / count
    # A flat sidelobe gives a large ratio, not an infinite one.
    return mean / sqrt(max(square - mean * mean, 1e-14 * square)) if square > 0 else 0


def describe(const real[:, :, ::1] responses, const index[::1] peaks, index exclude, double[:, ::1] work, double[:, ::1] out):
    """Write (x, y, peak-to-sidelobe ratio) for each response's peak, given as a flat index. `work` is (2, W)."""
    cdef index r, y, x
    with nogil:
        for r in range(responses.shape[0]):
            y, x = peaks[r] // responses.shape[2], peaks[r] % responses.shape[2]
            locate(responses[r], y, x, &out[r, 0])
            out[r, 2] = sidelobe_ratio(responses[r], y, x, exclude, work)
