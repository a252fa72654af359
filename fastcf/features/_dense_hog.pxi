# Kiani's per-pixel HOG. Windows are summed term by term: a running sum can dip below zero.


cdef inline index reflect(index i, index size) noexcept nogil:
    if 0 <= i < size:
        return i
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
    for group in range(ceil_div(count, 4)):
        for v in range(4):
            sums[v] = load(first + v * LANES)
        for i in range(1, terms):
            for v in range(4):
                sums[v] += load(first + i * step + v * LANES)
        for v in range(4):
            (<vec*> out)[v] = sums[v]
        first += 4 * LANES
        out += 4 * LANES


cdef inline vec window_sum(const float* first, index terms) noexcept nogil:
    cdef vec total = load(first)
    cdef index i
    for i in range(1, terms):
        total += load_shifted(first, i)
    return total


@cython.final
cdef class GreyGradients:
    """Magnitudes and nearest directions of the grey image, a row at a time."""

    cdef Rows rows
    cdef Scratch scratch
    cdef index pitch, upper_count
    cdef index held[3]  # which rows the ring holds
    cdef float* colours
    cdef float* grey  # a ring of three rows
    cdef const float[::1] boundaries

    def __init__(self, Rows rows, const float[::1] boundaries, index upper_count):
        self.rows = rows
        self.boundaries = boundaries
        self.upper_count = upper_count
        self.scratch = Scratch()
        self.pitch = padded(rows.width)
        self.colours = self.scratch.take(3 * self.pitch)
        self.grey = self.scratch.take(3 * self.pitch + LANES) + LANES
        self.held[0] = self.held[1] = self.held[2] = -1

    cdef void select(self, index n) noexcept nogil:
        self.rows.select(n)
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
        """`nearest` plus the boundaries passed. Two counters take turns, so that neither waits on itself."""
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
            dx = load(row + x + 1) - load(row + x - 1)
            dy = load(below + x) - load(above + x)
            (<vec*> magnitude)[v] = vsqrt(dx * dx + dy * dy)
            (<vec*> nearest)[v] = self.direction(dx, dy)
        store(magnitude + self.rows.width, splat(0))


cdef inline double row_sum(const float* row, index count) noexcept nogil:
    cdef vec lanes = splat(0)
    cdef index i
    for i in range(count):
        lanes += load(row + i * LANES)
    return sum_lanes(lanes)


cdef inline void pool_down(
    const float** window, index pitch, index cell, index first, index count, float* columns
) noexcept nogil:
    """Sum three directions' magnitudes down two cells that differ only in their end rows.

    `window` has `cell + 1` rows of magnitudes, each followed by its directions. The sums are six rows: each
    direction's upper cell, then its lower.
    """
    cdef index v, row, o, x
    cdef vec value, nearest
    cdef vec common[3]
    for v in range(count):
        x = v * LANES
        for o in range(3):
            common[o] = splat(0)
        for row in range(1, cell):
            value = load(window[row] + x)
            nearest = load(window[row] + pitch + x)
            for o in range(3):
                common[o] = add_if_equal(common[o], value, nearest, splat(first + o))
        for row in range(2):
            value = load(window[row * cell] + x)
            nearest = load(window[row * cell] + pitch + x)
            for o in range(3):
                store(columns + (2 * o + row) * pitch + x, add_if_equal(common[o], value, nearest, splat(first + o)))


cdef inline vec add_if_equal(vec total, vec value, vec a, vec b) noexcept nogil:
    return if_equal(a, b, total + value, total)


cdef inline void pool_across(float* columns, index cell, index width, float* out, float* energy) noexcept nogil:
    cdef index v, x, before = cell // 2
    cdef vec mean, area = splat(1.0 / (cell * cell))
    for v in range(vectors(width)):
        x = v * LANES
        mean = window_sum(columns + x - before, cell) * area
        store_within(out + x, mean, width - x)
        store(energy + x, load(energy + x) + mean * mean)


cdef inline void pool(
    const float** window, index pitch, index cell, float* columns, float[:, :, ::1] out, float[:, ::1] energy,
    index y, index rows,
) noexcept nogil:
    """Average `rows`, 1 or 2, of each channel from `y` on, and sum their squares."""
    cdef index group, o, row, width = out.shape[2]
    memset(&energy[y, 0], 0, rows * energy.shape[1] * sizeof(float))
    for group in range(ceil_div(out.shape[0], 3)):
        pool_down(window, pitch, cell, 3 * group, vectors(width), columns)
        for row in range(6):
            reflect_ends(columns + row * pitch, width, cell // 2, (cell - 1) // 2)
        for o in range(min(3, out.shape[0] - 3 * group)):
            for row in range(rows):
                pool_across(
                    columns + (2 * o + row) * pitch, cell, width, &out[3 * group + o, y + row, 0], &energy[y + row, 0]
                )


cdef inline void normalise_rows(
    float[:, :, ::1] out, const float[:, ::1] energy, index cell, index cells, float floor, index start, index stop,
    float* ring, float* columns, float* scale, index pitch,
) noexcept nogil:
    """Divide rows `start:stop` by `floor` plus the root of the mean energy over `cells` cells a side."""
    # Each axis is summed over one cell, then over `cells` of those sums, which takes fewer terms.
    cdef index height = out.shape[1], width = out.shape[2], count = vectors(width), window = cell * cells
    cdef index before = window // 2, y, row, o, v, x
    cdef float* sums
    cdef float* channel
    cdef vec area = splat(1.0 / (<double> window * window)), factor
    for y in range(start - window + cell, stop):
        row = y - before + window - cell
        sums = ring + <unsigned> (y + 2 * window - cell) % <unsigned> window * pitch
        if 0 <= row <= height - cell:
            window_sums(&energy[row, 0], energy.shape[1], cell, count, sums)
        else:
            memset(sums, 0, count * LANES * sizeof(float))
            for x in range(row, row + cell):
                for v in range(count):
                    (<vec*> sums)[v] += load(&energy[reflect(x, height), 0] + v * LANES)
        if y < start:
            continue
        window_sums(ring + <unsigned> y % <unsigned> cell * pitch, cell * pitch, cells, count, columns)
        reflect_ends(columns, width, before, window - 1 - before)
        window_sums(columns - before, 1, cell, vectors(width + window - cell), scale)
        window_sums(scale, cell, cells, count, scale)
        for v in range(count):
            x = v * LANES
            factor = splat(1) / (vsqrt((<vec*> scale)[v] * area) + splat(floor))
            for o in range(out.shape[0]):
                channel = &out[o, y, x]
                store_within(channel, load_within(channel, width - x) * factor, width - x)


@cython.final
cdef class DenseHog:
    """The two passes of dense HOG, for one thread.

    `boundaries` are the cotangents of the angles between directions, of which the first `upper_count` are
    below 180 degrees. Rows of `energy` are padded to a multiple of 64.
    """

    cdef GreyGradients gradients
    cdef Scratch scratch
    cdef index cell, cells, pitch
    cdef float* ring  # in the first pass, magnitudes and directions; in the second, sums of energy
    cdef const float** window
    cdef float* columns

    def __init__(self, Rows rows, const float[::1] boundaries, index upper_count, index cell, index cells):
        cdef index margin = vectors(cell * cells) * LANES
        self.gradients = GreyGradients(rows, boundaries, upper_count)
        self.scratch = Scratch()
        self.cell = cell
        self.cells = cells
        self.pitch = padded(rows.width) + 2 * margin + 2 * LANES
        self.ring = self.scratch.take(max(2 * (cell + 1), cell * cells) * self.pitch)
        self.window = <const float**> self.scratch.take(2 * (cell + 1))
        self.columns = self.scratch.take(7 * self.pitch) + margin

    cdef void average(
        self, float[:, :, ::1] out, float[:, ::1] energy, double[::1] row_magnitude, index start, index stop
    ) noexcept nogil:
        cdef index cell = self.cell, pitch = self.pitch, y, row, count
        cdef float* slot
        for y in range(start, stop, 2):
            for row in range(cell + 1):
                self.window[row] = slot = self.ring + <unsigned> (y + row) % <unsigned> (cell + 1) * 2 * pitch
                if y == start or row >= cell - 1:
                    self.gradients.measure(reflect(y + row - cell // 2, out.shape[1]), slot, slot + pitch)
            count = min(2, stop - y)
            for row in range(count):
                row_magnitude[y + row] = row_sum(self.window[cell // 2 + row], vectors(out.shape[2]))
            # The usual cell sizes get unrolled loops.
            if cell == 6:
                pool(self.window, pitch, 6, self.columns, out, energy, y, count)
            elif cell == 5:
                pool(self.window, pitch, 5, self.columns, out, energy, y, count)
            elif cell == 4:
                pool(self.window, pitch, 4, self.columns, out, energy, y, count)
            elif cell == 3:
                pool(self.window, pitch, 3, self.columns, out, energy, y, count)
            else:
                pool(self.window, pitch, cell, self.columns, out, energy, y, count)

    cdef void divide(
        self, float[:, :, ::1] out, float[:, ::1] energy, double[::1] row_magnitude, index start, index stop
    ) noexcept nogil:
        cdef double total = 0
        cdef index y
        for y in range(out.shape[1]):
            total += row_magnitude[y]
        cdef float floor = max(0.1 * total / (out.shape[1] * out.shape[2]), 1e-30)  # so a blank gives 0, not 0 / 0
        cdef float* scale = self.columns + 2 * self.pitch
        if self.cell == 6 and self.cells == 3:
            normalise_rows(out, energy, 6, 3, floor, start, stop, self.ring, self.columns, scale, self.pitch)
        else:
            normalise_rows(
                out, energy, self.cell, self.cells, floor, start, stop, self.ring, self.columns, scale, self.pitch
            )

    def first_pass(
        self, float[:, :, ::1] out, float[:, ::1] energy, double[::1] row_magnitude, index start, index stop
    ):
        """Fill rows `start:stop` of the averaged channels, their summed squares, and the summed magnitudes."""
        with nogil:
            self.average(out, energy, row_magnitude, start, stop)

    def second_pass(
        self, float[:, :, ::1] out, float[:, ::1] energy, double[::1] row_magnitude, index start, index stop
    ):
        """Normalise rows `start:stop`, once the first pass has covered every row."""
        with nogil:
            self.divide(out, energy, row_magnitude, start, stop)

    def both_passes(
        self, float[:, :, :, ::1] out, float[:, ::1] energy, double[::1] row_magnitude, index start, index stop
    ):
        """Fill `out[start:stop]` from those images of the batch."""
        cdef index n
        with nogil:
            for n in range(start, stop):
                self.gradients.select(n)
                self.average(out[n], energy, row_magnitude, 0, out.shape[2])
                self.divide(out[n], energy, row_magnitude, 0, out.shape[2])
