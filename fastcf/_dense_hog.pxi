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


cdef inline void window_sums(const float* first, index step, index terms, index count, float* out) noexcept nogil:
    """`count` vectors of sums of `terms` values, `step` apart. It runs up to three vectors over."""
    cdef index group, i, v
    cdef vec sums[4]
    for group in range((count + 3) // 4):
        for v in range(4):
            sums[v] = load(first + v * LANES)
        for i in range(1, terms):
            for v in range(4):
                sums[v] += load(first + i * step + v * LANES)
        for v in range(4):
            (<vec*> out)[v] = sums[v]
        first, out = first + 4 * LANES, out + 4 * LANES


cdef inline vec window_sum(const float* first, index terms) noexcept nogil:
    cdef vec total = load(first)
    cdef index i
    for i in range(1, terms):
        total += load(first + i)
    return total


@cython.final
cdef class GreyGradients:
    """Magnitudes and nearest directions of the grey image, a row at a time."""

    cdef Rows rows
    cdef Scratch scratch
    cdef index pitch, upper_count
    cdef index held[3]
    cdef float* colours
    cdef float* grey  # a ring of three rows
    cdef const float[::1] boundaries

    def __init__(self, Rows rows, const float[::1] boundaries, index upper_count):
        self.rows, self.boundaries, self.upper_count, self.scratch = rows, boundaries, upper_count, Scratch()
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
        """Fold the gradient into the angles (0, 180], and find the last boundary that it has passed."""
        cdef vec zero = splat(0), upper = if_equal(dy, zero, -dx, dy)
        cdef vec cotangent = if_equal(dy, zero, splat(-1e30), dx / dy)
        cdef vec nearest = self.last_passed(cotangent, 0, self.upper_count, zero)
        if self.upper_count < self.boundaries.shape[0]:
            nearest = if_greater(
                upper, zero, nearest,
                self.last_passed(cotangent, self.upper_count, self.boundaries.shape[0], splat(self.upper_count)),
            )
        return if_equal(nearest, splat(self.boundaries.shape[0]), zero, nearest)

    cdef inline vec last_passed(self, vec cotangent, index first, index end, vec nearest) noexcept nogil:
        cdef vec other = nearest, one = splat(1)
        cdef index b
        for b in range(first, end):
            nearest, other = if_greater(splat(self.boundaries[b]), cotangent, other + one, other), nearest
        return nearest + other - splat(first)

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
    cdef vec lanes = splat(0)
    cdef double total = 0
    cdef index i
    for i in range(count):
        lanes += load(row + i * LANES)
    for i in range(LANES):
        total += (<float*> &lanes)[i]
    return total


cdef inline void pool_down(
    const float* magnitude, const float* nearest, index pitch, index cell, index orientations, index count,
    float* columns,
) noexcept nogil:
    """Sum each direction's magnitudes down a ring of `cell` rows, three directions at a time."""
    cdef index group, v, row, o
    cdef vec value, found
    cdef vec sums[3]
    for group in range((orientations + 2) // 3):
        for v in range(count):
            for o in range(3):
                sums[o] = splat(0)
            for row in range(cell):
                value, found = load(magnitude + row * pitch + v * LANES), load(nearest + row * pitch + v * LANES)
                for o in range(3):
                    sums[o] = if_equal(found, splat(3 * group + o), sums[o] + value, sums[o])
            for o in range(3):
                store(columns + (3 * group + o) * pitch + v * LANES, sums[o])


cdef inline void pool(
    const float* magnitude, const float* nearest, index pitch, index cell, index orientations, index width,
    float* columns, float* out, index plane, float* energy,
) noexcept nogil:
    """Average the ring of rows into one row of each channel, and sum their squares."""
    cdef index o, v, x, before = cell // 2
    cdef vec mean, squares, area = splat(1.0 / (cell * cell))
    pool_down(magnitude, nearest, pitch, cell, orientations, vectors(width), columns)
    for o in range(orientations):
        reflect_ends(columns + o * pitch, width, before, cell - 1 - before)
    for v in range(vectors(width)):
        x, squares = v * LANES, splat(0)
        for o in range(orientations):
            mean = window_sum(columns + o * pitch + x - before, cell) * area
            squares += mean * mean
            store_within(out + o * plane + x, mean, width - x)
        store(energy + x, squares)


def dense_cells(
    Rows rows, const float[::1] boundaries, index upper_count, index cell, float[:, :, ::1] out,
    float[:, ::1] energy, double[::1] row_magnitude, index start, index stop,
):
    """Fill rows `start:stop` of the averaged channels, their summed squares, and the summed magnitudes.

    Rows of `energy` are padded to a multiple of 64. `boundaries` are the cotangents of the angles between
    directions, of which the first `upper_count` are below 180 degrees.
    """
    cdef index count = out.shape[0], width = rows.width, plane = out.shape[1] * width
    cdef index margin = vectors(cell) * LANES, pitch = padded(width) + 2 * margin, y, newest, ring
    cdef GreyGradients gradients = GreyGradients(rows, boundaries, upper_count)
    cdef Scratch scratch = Scratch()
    cdef float* magnitude = scratch.take(cell * pitch)
    cdef float* nearest = scratch.take(cell * pitch)
    cdef float* columns = scratch.take((count + 3) * pitch) + margin
    with nogil:
        for y in range(start - cell + 1, stop):
            ring, newest = (y + cell) % cell * pitch, y + cell - 1 - cell // 2
            gradients.measure(reflect(newest, rows.height), magnitude + ring, nearest + ring)
            if y >= start:
                row_magnitude[y] = row_sum(magnitude + (y + cell // 2 + 1) % cell * pitch, vectors(width))
                # The usual cell sizes get unrolled loops.
                if cell == 6:
                    pool(magnitude, nearest, pitch, 6, count, width, columns, &out[0, y, 0], plane, &energy[y, 0])
                elif cell == 5:
                    pool(magnitude, nearest, pitch, 5, count, width, columns, &out[0, y, 0], plane, &energy[y, 0])
                elif cell == 4:
                    pool(magnitude, nearest, pitch, 4, count, width, columns, &out[0, y, 0], plane, &energy[y, 0])
                elif cell == 3:
                    pool(magnitude, nearest, pitch, 3, count, width, columns, &out[0, y, 0], plane, &energy[y, 0])
                else:
                    pool(magnitude, nearest, pitch, cell, count, width, columns, &out[0, y, 0], plane, &energy[y, 0])


def dense_normalise(
    float[:, :, ::1] out, const float[:, ::1] energy, index cell, index cells, float floor, index start, index stop
):
    """Divide rows `start:stop` by the root of the energy averaged over `cells` cells a side, plus `floor`.

    Each axis is summed over one cell, then over `cells` of those sums, which takes fewer terms.
    """
    cdef index height = out.shape[1], width = out.shape[2], count = vectors(width), window = cell * cells
    cdef index before = window // 2, margin = vectors(window) * LANES, pitch = padded(width) + 2 * margin + 4 * LANES
    cdef index y, row, o, v, x
    cdef Scratch scratch = Scratch()
    cdef float* ring = scratch.take(window * pitch)  # sums over the cell that starts at each row
    cdef float* columns = scratch.take(pitch) + margin
    cdef float* scale = scratch.take(pitch)
    cdef float* sums
    cdef float* channel
    cdef vec area = splat(1.0 / (<double> window * window))
    with nogil:
        for y in range(start - window + cell, stop):
            row = y - before + window - cell
            sums = ring + (y + 2 * window - cell) % window * pitch
            if 0 <= row <= height - cell:
                window_sums(&energy[row, 0], energy.shape[1], cell, count, sums)
            else:
                memset(sums, 0, count * LANES * sizeof(float))
                for x in range(row, row + cell):
                    for v in range(count):
                        (<vec*> sums)[v] += load(&energy[reflect(x, height), v * LANES])
            if y < start:
                continue
            window_sums(ring + y % cell * pitch, cell * pitch, cells, count, columns)
            reflect_ends(columns, width, before, window - 1 - before)
            window_sums(columns - before, 1, cell, vectors(width + window - cell), scale)
            window_sums(scale, cell, cells, count, scale)
            for v in range(count):
                (<vec*> scale)[v] = splat(1) / (vsqrt((<vec*> scale)[v] * area) + splat(floor))
            for o in range(out.shape[0]):
                channel = &out[o, y, 0]
                for x in range(width):
                    channel[x] *= scale[x]
