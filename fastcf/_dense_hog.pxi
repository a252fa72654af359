# Kiani's per-pixel HOG. Windows are summed term by term: a running sum can dip below zero.


cdef inline index reflect(index i, index size) noexcept nogil:
    i = (i % (2 * size) + 2 * size) % (2 * size)
    return i if i < size else 2 * size - 1 - i


cdef inline void reflect_ends(float* row, index width, index before, index after) noexcept nogil:
    cdef index i
    for i in range(before):
        row[-1 - i] = row[i if i < width else reflect(-1 - i, width)]
    for i in range(after):
        row[width + i] = row[width - 1 - i if i < width else reflect(width + i, width)]


cdef inline vec window_sum(const float* first, index step, index count) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef index i
    for i in range(count // 2):
        even += load(first + 2 * i * step)
        odd += load(first + (2 * i + 1) * step)
    if count & 1:
        even += load(first + (count - 1) * step)
    return even + odd


@cython.final
cdef class GreyGradients:
    """Magnitudes and nearest directions of the grey image, a row at a time."""

    cdef Rows rows
    cdef Scratch scratch
    cdef index pitch, orientations
    cdef index held[3]
    cdef float* colours
    cdef float* grey  # a ring of three rows
    cdef const float[:, ::1] boundaries

    def __init__(self, Rows rows, const float[:, ::1] boundaries, index orientations):
        self.rows, self.boundaries, self.orientations, self.scratch = rows, boundaries, orientations, Scratch()
        self.pitch = padded(rows.width)
        self.colours = self.scratch.take(3 * self.pitch)
        self.grey = self.scratch.take(3 * self.pitch + LANES) + LANES
        self.held[0] = self.held[1] = self.held[2] = -1

    cdef const float* grey_row(self, index y) noexcept nogil:
        y = min(max(y, 0), self.rows.height - 1)
        cdef float* row = self.grey + y % 3 * self.pitch
        cdef const float* red
        cdef index v
        if self.held[y % 3] == y:
            return row
        self.held[y % 3] = y
        self.rows.fetch(y, row if self.rows.colours == 1 else self.colours, self.pitch)
        if self.rows.colours == 3:
            for v in range(vectors(self.rows.width)):
                red = self.colours + v * LANES
                (<vec*> row)[v] = (
                    load(red) * splat(0.2125)
                    + load(red + self.pitch) * splat(0.7154)
                    + load(red + 2 * self.pitch) * splat(0.0721)
                )
        reflect_ends(row, self.rows.width, 1, 1)
        return row

    cdef inline vec direction(self, vec dx, vec dy) noexcept nogil:
        """Fold the gradient into the angles (0, 180], and count the boundaries that it has passed."""
        cdef vec zero = splat(0), one = splat(1), unfolded = zero, folded = zero, passed
        cdef vec sign = if_greater(if_equal(dy, zero, -dx, dy), zero, one, -one)
        cdef index b
        dx, dy = dx * sign, dy * sign
        for b in range(self.boundaries.shape[0]):
            passed = if_greater(dy * splat(self.boundaries[b, 0]), dx * splat(self.boundaries[b, 1]), one, zero)
            unfolded += passed * splat(self.boundaries[b, 2])
            folded += passed * splat(self.boundaries[b, 3]) + splat(self.boundaries[b, 4])
        passed = if_greater(sign, zero, unfolded, folded)
        return if_equal(passed, splat(self.orientations), zero, passed)

    cdef void measure(self, index y, float* magnitude, float* nearest) noexcept nogil:
        cdef const float* above = self.grey_row(y - 1)
        cdef const float* row = self.grey_row(y)
        cdef const float* below = self.grey_row(y + 1)
        cdef index v, x
        cdef vec dx, dy
        for v in range(vectors(self.rows.width)):
            x = v * LANES
            dx, dy = load(row + x + 1) - load(row + x - 1), load(below + x) - load(above + x)
            store_within(magnitude + x, vsqrt(dx * dx + dy * dy), self.rows.width - x)
            store(nearest + x, self.direction(dx, dy))


cdef inline double row_sum(const float* row, index count) noexcept nogil:
    cdef vec lanes = window_sum(row, LANES, count)
    cdef double total = 0
    cdef int i
    for i in range(LANES):
        total += (<float*> &lanes)[i]
    return total


cdef inline void pool_rows(
    const float* magnitude, const float* nearest, index pitch, index cell, index orientations, index count,
    float* columns,
) noexcept nogil:
    """Sum each direction's magnitudes down a ring of `cell` rows, four directions at a time."""
    cdef index group, v, row, o
    cdef vec value, found
    cdef vec sums[4]
    for group in range((orientations + 3) // 4):
        for v in range(count):
            for o in range(4):
                sums[o] = splat(0)
            for row in range(cell):
                value, found = load(magnitude + row * pitch + v * LANES), load(nearest + row * pitch + v * LANES)
                for o in range(4):
                    sums[o] = if_equal(found, splat(4 * group + o), sums[o] + value, sums[o])
            for o in range(4):
                store(columns + (4 * group + o) * pitch + v * LANES, sums[o])


def dense_cells(
    Rows rows, const float[:, ::1] boundaries, index cell, float[:, :, ::1] out, float[:, ::1] energy,
    double[::1] row_magnitude, index start, index stop,
):
    """Fill rows `start:stop` of the averaged channels, their summed squares, and the summed magnitudes.

    Rows of `energy` are padded to whole vectors. Each row of `boundaries` is a folded boundary's cosine and
    sine, whether it counts for unfolded and for folded gradients, and whether folded ones always pass it.
    """
    cdef index orientations = out.shape[0], width = rows.width, count = vectors(width), before = cell // 2
    cdef index margin = vectors(cell) * LANES, pitch = padded(width) + 2 * margin, y, o, v, x, ring
    cdef GreyGradients gradients = GreyGradients(rows, boundaries, orientations)
    cdef Scratch scratch = Scratch()
    cdef float* magnitude = scratch.take(cell * pitch)
    cdef float* nearest = scratch.take(cell * pitch)
    cdef float* columns = scratch.take((orientations + 4) * pitch) + margin
    cdef vec mean, squares, area = splat(1.0 / (cell * cell))
    with nogil:
        for y in range(start - cell + 1, stop):
            ring, x = (y + cell) % cell * pitch, y + cell - 1 - before
            gradients.measure(reflect(x, rows.height), magnitude + ring, nearest + ring)
            if start <= x < stop:
                row_magnitude[x] = row_sum(magnitude + ring, count)
            if y < start:
                continue
            pool_rows(magnitude, nearest, pitch, cell, orientations, count, columns)
            for o in range(orientations):
                reflect_ends(columns + o * pitch, width, before, cell - 1 - before)
            for v in range(count):
                x, squares = v * LANES, splat(0)
                for o in range(orientations):
                    mean = window_sum(columns + o * pitch + x - before, 1, cell) * area
                    squares += mean * mean
                    store_within(&out[o, y, x], mean, width - x)
                store(&energy[y, x], squares)


def dense_normalise(
    float[:, :, ::1] out, const float[:, ::1] energy, index window, float floor, index start, index stop
):
    """Divide rows `start:stop` by the root of the energy averaged over `window` pixels, plus `floor`."""
    cdef index height = out.shape[1], width = out.shape[2], count = vectors(width), before = window // 2
    cdef index margin = vectors(window) * LANES, y, row, o, v, x
    cdef Scratch scratch = Scratch()
    cdef float* columns = scratch.take(padded(width) + 2 * margin) + margin
    cdef float* scale = scratch.take(padded(width))
    cdef const float* source
    cdef float* channel
    cdef vec area = splat(1.0 / (<double> window * window))
    with nogil:
        for y in range(start, stop):
            if before <= y <= height - window + before:
                for v in range(count):
                    (<vec*> columns)[v] = window_sum(&energy[y - before, v * LANES], energy.shape[1], window)
            else:
                memset(columns, 0, count * LANES * sizeof(float))
                for row in range(y - before, y - before + window):
                    source = &energy[reflect(row, height), 0]
                    for v in range(count):
                        (<vec*> columns)[v] += load(source + v * LANES)
            reflect_ends(columns, width, before, window - 1 - before)
            for v in range(count):
                (<vec*> scale)[v] = splat(1) / (
                    vsqrt(window_sum(columns + v * LANES - before, 1, window) * area) + splat(floor)
                )
            for o in range(out.shape[0]):
                channel = &out[o, y, 0]
                for x in range(width):
                    channel[x] *= scale[x]
