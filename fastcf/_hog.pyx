"""Felzenszwalb's HOG, streamed a row of cells at a time so that its work stays in cache."""

include "_runtime/_vector.pxi"
include "features/_resample.pxi"
include "features/_dense_hog.pxi"


cdef inline vec direction(vec dx, vec dy) noexcept nogil:
    """The nearest of 18 directions: count the boundaries passed within a quadrant, then unfold."""
    cdef vec across = vabs(dx), down = vabs(dy), zero = splat(0)
    cdef vec within = if_greater(down, across * splat(0.17632698070846498), splat(1), zero)  # tan 10
    within = if_greater(down, across * splat(0.57735026918962576), splat(2), within)
    within = if_greater(down, across * splat(1.19175359259421), splat(3), within)
    within = if_greater(down, across * splat(2.7474774194546225), splat(4), within)
    cdef vec upward = if_greater(zero, dy, splat(9), zero)
    cdef vec folded_dx = if_greater(zero, dy, -dx, dx)
    cdef vec nearest = upward + if_greater(zero, folded_dx, splat(9) - within, within)
    return if_equal(nearest, splat(18), zero, nearest)


cdef inline void gradients(
    const float* above, const float* row, const float* below, index colours, index pitch, index count,
    float slot_size, float* magnitude, int32_t* slot,
) noexcept nogil:
    """Each pixel's strongest gradient, and the offset of its direction's histogram row."""
    cdef index v, c, x
    cdef vec dx, dy, power, other_dx, other_dy, other_power
    for v in range(count):
        x = v * LANES
        dx, dy = load(row + x + 1) - load(row + x - 1), load(below + x) - load(above + x)
        power = dx * dx + dy * dy
        for c in range(1, colours):
            x += pitch
            other_dx, other_dy = load(row + x + 1) - load(row + x - 1), load(below + x) - load(above + x)
            other_power = other_dx * other_dx + other_dy * other_dy
            dx, dy = if_greater(other_power, power, other_dx, dx), if_greater(other_power, power, other_dy, dy)
            power = if_greater(other_power, power, other_power, power)
        (<vec*> magnitude)[v] = vsqrt(power)
        (<ivec*> slot)[v] = to_int(direction(dx, dy) * splat(slot_size))


cdef inline float far_share(index phase, index cell) noexcept nogil:
    """The vote share of the later of two cells, for the pixel `phase` past the earlier one's centre."""
    return (phase + (0.0 if cell & 1 else 0.5)) / cell


cdef inline void vote(
    const float* magnitude, const int32_t* slot, index last, index cell, const float* shares, float* votes
) noexcept nogil:
    # Neighbours often share a bin, so stepping a whole cell at a time keeps their additions from queueing.
    cdef index phase, x
    cdef quad share
    cdef float* corner
    for phase in range(cell):
        share = (<const quad*> shares)[phase]
        x, corner = phase - (cell + 1) // 2, votes
        while x < 1:
            x, corner = x + cell, corner + 4
        while x <= last:
            (<quad*> (corner + slot[x]))[0] += share * magnitude[x]
            x, corner = x + cell, corner + 4


cdef inline void collect(const float* votes, index count, float* carried, float* histogram) noexcept nogil:
    """Finish the upper row of cells, and carry the lower row's votes on."""
    cdef index i
    for i in range(count):
        histogram[i] = carried[i] + votes[4 * i + 2] + votes[4 * i + 4]
        carried[i] = votes[4 * i + 3] + votes[4 * i + 5]


cdef inline void block_factors(const float* histogram, index pitch, float* energy, float* factors) noexcept nogil:
    """The factors of the 2x2 blocks that end in this row. `energy` holds the row above, then this one."""
    cdef index v, o, x
    cdef vec total, both
    for v in range(pitch // LANES):
        x, total = v * LANES, splat(0)
        for o in range(9):
            both = load(histogram + o * pitch + x) + load(histogram + (o + 9) * pitch + x)
            total += both * both
        store(factors + x, total + load(energy + x))
        store(energy + x, total)
    for v in range(pitch // LANES):
        x = v * LANES
        store(factors + x, splat(1) / vsqrt(load(factors + x) + load(factors + x + 1) + splat(1e-4)))


cdef inline vec clipped_sum(vec value, const vec* factors, vec* textures) noexcept nogil:
    cdef vec total = splat(0), clipped
    cdef int f
    for f in range(4):
        clipped = vmin(value * factors[f], splat(0.2))
        total += clipped
        if textures != NULL:
            textures[f] += clipped
    return total * splat(0.5)


cdef inline void normalise(
    const float* histogram, index pitch, const float* up, const float* down, index count, float* out, index plane
) noexcept nogil:
    cdef index v, o, x
    cdef vec forward, backward
    cdef vec factors[4]
    cdef vec textures[4]
    for v in range(vectors(count)):
        x = v * LANES
        factors[0], factors[1] = load(down + x + 1), load(up + x + 1)
        factors[2], factors[3] = load(down + x), load(up + x)
        for o in range(4):
            textures[o] = splat(0)
        for o in range(9):
            forward, backward = load(histogram + o * pitch + x + 1), load(histogram + (o + 9) * pitch + x + 1)
            store_within(out + o * plane + x, clipped_sum(forward, factors, textures), count - x)
            store_within(out + (o + 9) * plane + x, clipped_sum(backward, factors, textures), count - x)
            store_within(out + (o + 18) * plane + x, clipped_sum(forward + backward, factors, NULL), count - x)
        for o in range(4):
            store_within(out + (o + 27) * plane + x, textures[o] * splat(0.2357), count - x)


@cython.final
cdef class Voter:
    """Histograms of one row of cells after another.

    `votes` is (18, pitch, 4): for each corner where four cells meet, the votes for its upper-left, lower-left,
    upper-right and lower-right cell, so that a pixel costs one 4-wide addition.
    """

    cdef Rows rows
    cdef Scratch scratch
    cdef index cell, pitch, pixel_pitch, last_x, last_y, fetched
    cdef float* pixels  # a ring of three rows
    cdef float* magnitude
    cdef int32_t* slot
    cdef float* shares
    cdef float* votes
    cdef float* carried

    def __init__(self, Rows rows, index cell):
        cdef index cells_across = (2 * rows.width + cell) // (2 * cell), y, x
        cdef float lower, right
        cdef float* share
        self.rows, self.cell, self.fetched, self.scratch = rows, cell, -1, Scratch()
        self.last_x, self.last_y = cells_across * cell - 2, (2 * rows.height + cell) // (2 * cell) * cell - 2
        self.pitch, self.pixel_pitch = vectors(cells_across + 1) * LANES, padded(rows.width + cell)
        self.pixels = self.scratch.take(3 * rows.colours * self.pixel_pitch + LANES) + LANES
        self.magnitude = self.scratch.take(self.pixel_pitch)
        self.slot = <int32_t*> self.scratch.take(self.pixel_pitch)
        self.votes = self.scratch.take(4 * 18 * self.pitch + LANES)
        self.carried = self.scratch.take(18 * self.pitch)
        self.shares = self.scratch.take(4 * cell * cell)
        for y in range(cell):
            for x in range(cell):
                lower, right, share = far_share(y, cell), far_share(x, cell), self.shares + 4 * (y * cell + x)
                share[0], share[1] = (1 - lower) * (1 - right), lower * (1 - right)
                share[2], share[3] = (1 - lower) * right, lower * right

    cdef inline float* ring(self, index y) noexcept nogil:
        return self.pixels + y % 3 * self.rows.colours * self.pixel_pitch

    cdef void measure(self, index y) noexcept nogil:
        cdef index last = min(self.last_x, self.rows.width - 2), count = vectors(last + 1), row, x
        for row in range(max(self.fetched + 1, y - 1), y + 2):
            self.rows.fetch(row, self.ring(row), self.pixel_pitch)
        self.fetched = y + 1
        cdef const float* above = self.ring(y - 1)
        cdef const float* below = self.ring(y + 1)
        if self.rows.colours == 3:
            gradients(above, self.ring(y), below, 3, self.pixel_pitch, count, 4 * self.pitch, self.magnitude, self.slot)
        else:
            gradients(above, self.ring(y), below, 1, 0, count, 4 * self.pitch, self.magnitude, self.slot)
        for x in range(last + 1, self.last_x + 1):
            self.magnitude[x], self.slot[x] = self.magnitude[last], self.slot[last]

    cdef void finish_row(self, index row, float* histogram) noexcept nogil:
        """Count the pixels between the centres of cell rows `row` and `row + 1`, which completes `row`."""
        cdef index top = (row + 1) * self.cell - (self.cell + 1) // 2, y
        memset(self.votes, 0, 4 * 18 * self.pitch * sizeof(float))
        for y in range(max(top, 1), min(top + self.cell, self.last_y + 1)):
            self.measure(min(y, self.rows.height - 2))
            vote(self.magnitude, self.slot, self.last_x, self.cell, self.shares + 4 * self.cell * (y - top), self.votes)
        collect(self.votes, 18 * self.pitch, self.carried, histogram)


def fhog(Rows rows, index cell, float[:, :, :] out, index start, index stop):
    """Fill rows `start:stop` of the 31 channels. Each row of `out` must be contiguous."""
    cdef Voter voter = Voter(rows, cell)
    cdef Scratch scratch = Scratch()
    cdef index pitch = voter.pitch, size = 18 * pitch + LANES, plane = out.strides[0] // sizeof(float), row
    cdef float* histogram = scratch.take(size)
    cdef float* previous = scratch.take(size)
    cdef float* energy = scratch.take(pitch)
    cdef float* down = scratch.take(pitch + LANES)
    cdef float* up = scratch.take(pitch + LANES)
    with nogil:
        for row in range(start - 1, stop + 2):
            histogram, previous, down, up = previous, histogram, up, down
            voter.finish_row(row, histogram)
            block_factors(histogram, pitch, energy, down)
            if row >= start + 2:
                normalise(previous, pitch, up, down, out.shape[2], &out[0, row - 2, 0], plane)
