"""Peaks of responses: finding them, placing them between pixels, and measuring how far they stand out."""

from libc.math cimport INFINITY, fabs, log, sqrt

include "_runtime/_vector.pxi"

cdef extern from *:
    int trailing_zeros "__builtin_ctz"(unsigned bits) nogil

ctypedef fused real:
    float
    double


cdef inline index neighbour(index at, index size, bint circular) noexcept nogil:
    """The position `at`, which may be one past either end: wrapped if `circular`, and otherwise -1 there."""
    if 0 <= at < size:
        return at
    if not circular:
        return -1
    return size - 1 if at < 0 else 0


cdef inline double vertex(double before, double at, double after, bint gaussian) noexcept nogil:
    """Where the parabola through three evenly spaced values, or their logarithms, peaks relative to the middle."""
    if gaussian and before > 0 and after > 0:
        before, at, after = log(before / at), 0, log(after / at)
    cdef double curvature = 2 * at - before - after
    return min(max(0.5 * (after - before) / curvature, -0.5), 0.5) if 0 < curvature < INFINITY else 0


cdef inline double refined(
    const real* line, index step, index size, index at, bint circular, bint gaussian
) noexcept nogil:
    """The position, to a fraction of a pixel, of the peak `at` on a line of `size` values `step` apart."""
    cdef index before = neighbour(at - 1, size, circular)
    cdef index after = neighbour(at + 1, size, circular)
    if before < 0 or after < 0:
        return at
    return at + vertex(line[before * step], line[at * step], line[after * step], gaussian)


cdef inline void locate(
    const real* plane, index height, index width, index y, index x, bint circular, bint gaussian, double* point
) noexcept nogil:
    point[0] = refined(plane + y * width, 1, width, x, circular, gaussian)
    point[1] = refined(plane + x, width, height, y, circular, gaussian)


cdef inline bint is_peak(const real[:, ::1] response, index y, index x, real least, bint circular) noexcept nogil:
    """Of equal neighbours, only the first in reading order counts."""
    cdef real value = response[y, x]
    cdef index dy, dx, row, column
    if not value >= least:
        return False
    if (x > 0 and response[y, x - 1] >= value) or (y > 0 and response[y - 1, x] >= value):  # most stop here
        return False
    for dy in range(-1, 2):
        row = neighbour(y + dy, response.shape[0], circular)
        for dx in range(-1, 2):
            column = neighbour(x + dx, response.shape[1], circular)
            if row < 0 or column < 0:
                continue
            if response[row, column] > value:
                return False
            if response[row, column] == value and (row < y or (row == y and column < x)):
                return False
    return True


cdef inline vec as_floats(const real* values) noexcept nogil:
    if real is float:
        return load(values)
    else:
        return load_doubles(values)


cdef inline vec highest_of_three(const real* middle) noexcept nogil:
    return vmax(vmax(as_floats(middle - 1), as_floats(middle)), as_floats(middle + 1))


cdef inline unsigned likely_peaks(const real* row, index width, vec least) noexcept nogil:
    """A bit for each of `LANES` pixels away from the border: `is_peak` for floats, and no less for doubles."""
    cdef vec value = as_floats(row)
    cdef unsigned every = (1 << LANES) - 1
    if greater_lanes(least, value) == every:
        return 0
    cdef vec earlier = vmax(highest_of_three(row - width), as_floats(row - 1))
    cdef vec later = vmax(highest_of_three(row + width), as_floats(row + 1))
    cdef unsigned beaten = greater_lanes(vmax(later, least), value)
    if real is float:
        return greater_lanes(value, earlier) & ~beaten
    else:  # rounding makes ties of unequal doubles
        return every & ~(greater_lanes(earlier, value) | beaten)


cdef index peaks_in_row(
    const real[:, ::1] response, index y, real least, bint circular, int32_t* columns
) noexcept nogil:
    """Put the columns of the peaks in row `y` in `columns`, and count them."""
    cdef const real* row = &response[y, 0]
    cdef index width = response.shape[1], count = 0, done = 0, start, x
    cdef unsigned bits
    if 0 < y < response.shape[0] - 1 and width >= LANES + 2:
        if is_peak(response, y, 0, least, circular):
            columns[0] = 0
            count = 1
        done = 1
        while done < width - 1:
            start = min(done, width - 1 - LANES)  # the last vector overlaps the one before
            bits = likely_peaks(row + start, width, splat(least)) >> (done - start)
            while bits:
                x = done + trailing_zeros(bits)
                bits &= bits - 1
                if real is float or is_peak(response, y, x, least, circular):
                    columns[count] = x
                    count += 1
            done = start + LANES
    for x in range(done, width):
        if is_peak(response, y, x, least, circular):
            columns[count] = x
            count += 1
    return count


cdef inline bint all_below_infinity(const real* values, index count) noexcept nogil:
    cdef int32_t invalid = 0
    cdef index i
    for i in range(count):
        invalid |= values[i] - <real> INFINITY != -<real> INFINITY
    return not invalid


cdef inline void replace_least(double* heap, index size, double value) noexcept nogil:
    cdef index at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = value


def list_peaks(
    const real[:, :, ::1] stack, double least, index most, bint circular, index[::1] positions, double[::1] values
):
    """Write the flat positions and the values of the peaks of at least `least`, in reading order; count them.

    Unless `most` is 0, a peak is left out if so many in its plane are higher. Both outputs need an entry for each
    2x2 block of each plane. The count is -1 if a value is NaN or +inf.
    """
    cdef Scratch scratch = Scratch()
    cdef index height = stack.shape[1], width = stack.shape[2], count = 0, found, first, last, plane, y, k
    cdef int32_t* columns = <int32_t*> scratch.take(width)
    cdef double* best = <double*> scratch.take(2 * most + 2)  # a heap, whose root is what a peak must reach
    cdef const real[:, ::1] response
    with nogil:
        for plane in range(stack.shape[0]):
            response, first = stack[plane], count
            for k in range(most + 1):
                best[k] = least
            for y in range(height):
                found = peaks_in_row(response, y, <real> best[0], circular, columns)
                for k in range(min(found, values.shape[0] - count)):
                    positions[count] = (plane * height + y) * width + columns[k]
                    values[count] = response[y, columns[k]]
                    if most and values[count] > best[0]:
                        replace_least(best, most, values[count])
                    count += 1
                if not all_below_infinity(&response[y, 0], width):
                    with gil:
                        return -1
            last, count = count, first if most else count
            for k in range(count, last):
                positions[count], values[count] = positions[k], values[k]
                count += values[k] >= <real> best[0]
    return count


def locate_peaks(
    const real[:, :, ::1] stack, index[::1] positions, index first, bint circular, bint gaussian, double[:, ::1] points
):
    """Write the (x, y) at each flat position, and replace that by `first` plus its plane. Planes come in order."""
    cdef index height = stack.shape[1], width = stack.shape[2], plane = 0, row, k
    with nogil:
        for k in range(positions.shape[0]):
            row = positions[k] // width
            while row >= (plane + 1) * height:
                plane += 1
            locate(
                &stack[plane, 0, 0], height, width, row - plane * height, positions[k] - row * width, circular,
                gaussian, &points[k, 0],
            )
            positions[k] = first + plane


def local_maxima(const float[:, ::1] response, double least, index start, index stop, double[:, ::1] out):
    """Write (x, y, value, row, column) for the peaks of at least `least` in rows `start:stop`; count them."""
    cdef Scratch scratch = Scratch()
    cdef int32_t* columns = <int32_t*> scratch.take(response.shape[1])
    cdef index count = 0, y, x, k
    for y in range(start, stop):
        for k in range(min(peaks_in_row(response, y, <float> least, False, columns), out.shape[0] - count)):
            x = columns[k]
            locate(&response[0, 0], response.shape[0], response.shape[1], y, x, False, False, &out[count, 0])
            out[count, 2] = response[y, x]
            out[count, 3] = y
            out[count, 4] = x
            count += 1
    return count


cdef inline void add_depths(
    const real* row, index start, index stop, real peak, double* sums, double* squares
) noexcept nogil:
    """Each column has its own sums, so that the loop vectorises."""
    cdef index x
    cdef double depth
    for x in range(start, stop):
        depth = peak - row[x]
        sums[x] += depth
        squares[x] += depth * depth


cdef double sidelobe_ratio(
    const real[:, ::1] response, index y, index x, index exclude, bint wrap, double noise, double* sums, double* squares
) noexcept nogil:
    """(peak - mean) / std of the sidelobe, or 0 if that lies within the fraction `noise` of the peak."""
    cdef index height = response.shape[0], width = response.shape[1]
    cdef real peak = response[y, x]
    # In the rows near the peak, the sidelobe is the columns first:left and right:end.
    cdef index left = x - exclude
    cdef index right = x + exclude + 1
    cdef index first = max(right - width, 0) if wrap else 0
    cdef index end = min(left + width, width) if wrap else width
    cdef index count = 0, row, column, distance
    cdef double mean = 0, mean_square = 0
    for column in range(width):
        sums[column] = squares[column] = 0
    for row in range(height):
        distance = max(row - y, y - row)
        if distance <= exclude or (wrap and height - distance <= exclude):
            add_depths(&response[row, 0], first, left, peak, sums, squares)
            add_depths(&response[row, 0], right, end, peak, sums, squares)
            count += max(left - first, 0) + max(end - right, 0)
        else:
            add_depths(&response[row, 0], 0, width, peak, sums, squares)
            count += width
    for column in range(width):
        mean += sums[column]
        mean_square += squares[column]
    if count == 0 or sqrt(mean_square / count) <= noise * fabs(peak):
        return 0
    mean /= count
    mean_square /= count
    # A flat sidelobe gives a large ratio, not an infinite one.
    return mean / sqrt(max(mean_square - mean * mean, 1e-14 * mean_square))


def describe(
    const real[:, :, ::1] responses, const index[::1] positions, index exclude, bint wrap, double noise,
    double[:, ::1] out,
):
    """Write (x, y, peak-to-sidelobe ratio) for the peak at each response's flat position."""
    cdef index width = responses.shape[2], r, y, x
    cdef Scratch scratch = Scratch()
    cdef double* sums = <double*> scratch.take(2 * width)
    cdef double* squares = <double*> scratch.take(2 * width)
    with nogil:
        for r in range(responses.shape[0]):
            y, x = positions[r] // width, positions[r] % width
            locate(&responses[r, 0, 0], responses.shape[1], width, y, x, False, False, &out[r, 0])
            out[r, 2] = sidelobe_ratio(responses[r], y, x, exclude, wrap, noise, sums, squares)
