"""Felzenszwalb's HOG, streamed a row of cells at a time so that its work stays in cache."""

include "_runtime/_vector.pxi"
include "features/_resample.pxi"
include "features/_dense_hog.pxi"

cdef enum:
    STRIP_PIXELS = 512  # the images of a batch lie side by side up to this width, so that vectors stay full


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
        dx = load(row + x + 1) - load(row + x - 1)
        dy = load(below + x) - load(above + x)
        power = dx * dx + dy * dy
        for c in range(1, colours):
            x += pitch
            other_dx = load(row + x + 1) - load(row + x - 1)
            other_dy = load(below + x) - load(above + x)
            other_power = other_dx * other_dx + other_dy * other_dy
            dx = if_greater(other_power, power, other_dx, dx)
            dy = if_greater(other_power, power, other_dy, dy)
            power = if_greater(other_power, power, other_power, power)
        (<vec*> magnitude)[v] = vsqrt(power)
        (<ivec*> slot)[v] = to_int(direction(dx, dy) * splat(slot_size))


cdef inline float far_weight(index phase, index cell) noexcept nogil:
    """The bilinear weight of the later of two cells, for the pixel `phase` past the earlier one's centre."""
    return (phase + (0.0 if cell & 1 else 0.5)) / cell


cdef inline void vote(
    const float* magnitude, const int32_t* slot, index last, index cell, const float* weights, float* votes,
    index images, index image_pixels, index image_corners,
) noexcept nogil:
    """Add pixels 1 to `last` of one row of each image to the corners that they lie at."""
    # Neighbours often fall in one bin, so stepping a whole cell at a time keeps their additions from queueing.
    cdef index phase, x, n, at
    cdef quad weight
    cdef float* corner
    for phase in range(cell):
        weight = (<const quad*> weights)[phase]
        x = phase - (cell + 1) // 2
        corner = votes
        while x < 1:
            x += cell
            corner += 4
        while x <= last:
            for n in range(images):
                at = n * image_pixels + x
                (<quad*> (corner + 4 * n * image_corners + slot[at]))[0] += weight * magnitude[at]
            x += cell
            corner += 4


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
        x = v * LANES
        total = splat(0)
        for o in range(9):
            both = load(histogram + o * pitch + x) + load(histogram + (o + 9) * pitch + x)
            total += both * both
        store(factors + x, total + load(energy + x))
        store(energy + x, total)
    for v in range(pitch // LANES):
        x = v * LANES
        store(factors + x, splat(1) / vsqrt(load(factors + x) + load(factors + x + 1) + splat(1e-4)))


cdef inline vec clipped_sum(vec value, const vec* factors, vec* textures) noexcept nogil:
    """Half the sum of `value` under the four normalisations, each of which also adds to its texture."""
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
    """Write the 31 channels, `plane` floats apart, of `count` cells from the second on."""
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
            forward = load(histogram + o * pitch + x + 1)
            backward = load(histogram + (o + 9) * pitch + x + 1)
            store_within(out + o * plane + x, clipped_sum(forward, factors, textures), count - x)
            store_within(out + (o + 9) * plane + x, clipped_sum(backward, factors, textures), count - x)
            store_within(out + (o + 18) * plane + x, clipped_sum(forward + backward, factors, NULL), count - x)
        for o in range(4):
            store_within(out + (o + 27) * plane + x, textures[o] * splat(0.2357), count - x)


cdef inline index cells_along(index pixels, index cell) noexcept nogil:
    return (2 * pixels + cell) // (2 * cell)


@cython.final
cdef class Voter:
    """Histograms of one row of cells after another, for a strip of up to `capacity` images side by side.

    `votes` is (18, pitch, 4): for each corner where four cells meet, the votes for its upper-left, lower-left,
    upper-right and lower-right cell, so that a pixel costs one 4-wide addition. Each image has corners of its
    own, which leaves one unused cell between neighbours.
    """

    cdef Rows rows
    cdef Scratch scratch
    cdef index cell, pitch, pixel_pitch
    cdef index image_pixels, image_corners  # from one image of the strip to the next
    cdef index last_x, last_y  # the last pixel that votes
    cdef index first_image, images, fetched
    cdef float* pixels  # a ring of three rows
    cdef float* magnitude
    cdef int32_t* slot
    cdef float* weights
    cdef float* votes
    cdef float* carried

    def __init__(self, Rows rows, index cell, index capacity):
        cdef index cells_across = cells_along(rows.width, cell)
        self.rows = rows
        self.cell = cell
        self.last_x = cells_across * cell - 2
        self.last_y = cells_along(rows.height, cell) * cell - 2
        self.image_pixels = max(rows.width, cells_across * cell)
        self.image_corners = cells_across + 1
        self.pitch = vectors(capacity * self.image_corners) * LANES
        self.pixel_pitch = padded(capacity * self.image_pixels)
        self.scratch = Scratch()
        self.pixels = self.scratch.take(3 * rows.colours * self.pixel_pitch + LANES) + LANES
        self.magnitude = self.scratch.take(self.pixel_pitch)
        self.slot = <int32_t*> self.scratch.take(self.pixel_pitch)
        self.votes = self.scratch.take(4 * 18 * self.pitch + LANES)
        self.carried = self.scratch.take(18 * self.pitch)
        self.weights = self.scratch.take(4 * cell * cell)
        self.fill_weights()

    cdef void fill_weights(self) noexcept nogil:
        cdef index y, x
        cdef float lower, right
        cdef float* weight = self.weights
        for y in range(self.cell):
            lower = far_weight(y, self.cell)
            for x in range(self.cell):
                right = far_weight(x, self.cell)
                weight[0] = (1 - lower) * (1 - right)
                weight[1] = lower * (1 - right)
                weight[2] = (1 - lower) * right
                weight[3] = lower * right
                weight += 4

    cdef void start_strip(self, index first_image, index images) noexcept nogil:
        self.first_image = first_image
        self.images = images
        self.fetched = -1

    cdef inline float* ring(self, index y) noexcept nogil:
        return self.pixels + y % 3 * self.rows.colours * self.pixel_pitch

    cdef void fetch_around(self, index y) noexcept nogil:
        """Have rows `y - 1` to `y + 1` in the ring."""
        cdef index row, n
        cdef float* strip
        for row in range(max(self.fetched + 1, y - 1), y + 2):
            strip = self.ring(row)
            for n in range(self.images):
                if self.rows.image_step:
                    self.rows.select(self.first_image + n)
                self.rows.fetch(row, strip + n * self.image_pixels, self.pixel_pitch)
        self.fetched = y + 1

    cdef void measure(self, index y) noexcept nogil:
        """Fill `magnitude` and `slot` for row `y`."""
        cdef index last = min(self.last_x, self.rows.width - 2)  # the last pixel with a gradient of its own
        cdef index count = vectors((self.images - 1) * self.image_pixels + last + 1)
        cdef index x, n, left
        self.fetch_around(y)
        cdef const float* above = self.ring(y - 1)
        cdef const float* below = self.ring(y + 1)
        if self.rows.colours == 3:
            gradients(above, self.ring(y), below, 3, self.pixel_pitch, count, 4 * self.pitch, self.magnitude, self.slot)
        else:
            gradients(above, self.ring(y), below, 1, 0, count, 4 * self.pitch, self.magnitude, self.slot)
        for x in range(last + 1, self.last_x + 1):
            for n in range(self.images):
                left = n * self.image_pixels
                self.magnitude[left + x] = self.magnitude[left + last]
                self.slot[left + x] = self.slot[left + last]

    cdef void finish_row(self, index row, float* histogram) noexcept nogil:
        """Count the pixels between the centres of cell rows `row` and `row + 1`, which completes `row`."""
        cdef index top = (row + 1) * self.cell - (self.cell + 1) // 2, y
        cdef const float* weights
        memset(self.votes, 0, 4 * 18 * self.pitch * sizeof(float))
        for y in range(max(top, 1), min(top + self.cell, self.last_y + 1)):
            self.measure(min(y, self.rows.height - 2))
            weights = self.weights + 4 * self.cell * (y - top)
            if self.images == 1:  # a constant removes the innermost loop
                vote(self.magnitude, self.slot, self.last_x, self.cell, weights, self.votes, 1, 0, 0)
            else:
                vote(
                    self.magnitude, self.slot, self.last_x, self.cell, weights, self.votes,
                    self.images, self.image_pixels, self.image_corners,
                )
        collect(self.votes, 18 * self.pitch, self.carried, histogram)


@cython.final
cdef class Normaliser:
    """The last two rows of a voter's histograms, and the factors of the blocks above and below the earlier."""

    cdef Voter voter
    cdef Scratch scratch
    cdef float* histogram
    cdef float* previous
    cdef float* energy
    cdef float* up
    cdef float* down

    def __init__(self, Voter voter):
        self.voter = voter
        self.scratch = Scratch()
        self.histogram = self.scratch.take(18 * voter.pitch + LANES)
        self.previous = self.scratch.take(18 * voter.pitch + LANES)
        self.energy = self.scratch.take(voter.pitch)
        self.up = self.scratch.take(voter.pitch + LANES)
        self.down = self.scratch.take(voter.pitch + LANES)

    cdef void advance(self, index row) noexcept nogil:
        """Take in cell row `row`. Once four in a row have come, output row `row - 2` is ready."""
        self.histogram, self.previous = self.previous, self.histogram
        self.up, self.down = self.down, self.up
        self.voter.finish_row(row, self.histogram)
        block_factors(self.histogram, self.voter.pitch, self.energy, self.down)

    cdef void write(self, index count, float* out, index plane) noexcept nogil:
        normalise(self.previous, self.voter.pitch, self.up, self.down, count, out, plane)


def fhog(Rows rows, index cell, float[:, :, :] out, index start, index stop):
    """Fill rows `start:stop` of the 31 channels. Each row of `out` must be contiguous."""
    cdef Voter voter = Voter(rows, cell, 1)
    cdef Normaliser normaliser = Normaliser(voter)
    cdef index plane = out.strides[0] // sizeof(float), row
    with nogil:
        voter.start_strip(0, 1)
        for row in range(start - 1, stop + 2):
            normaliser.advance(row)
            if row >= start + 2:
                normaliser.write(out.shape[2], &out[0, row - 2, 0], plane)


cdef inline void split_strip(const float* strip, Voter voter, float[:, :, :, ::1] out, index row) noexcept nogil:
    """Copy one row of a strip's channels to each of its images."""
    cdef index columns = out.shape[3], plane = out.shape[2] * columns, pitch = voter.pitch, n, k, v
    cdef const float* source
    cdef float* target
    for n in range(voter.images):
        for v in range(vectors(columns)):
            source = strip + n * voter.image_corners + v * LANES
            target = &out[voter.first_image + n, 0, row, v * LANES]
            for k in range(31):
                store_within(target + k * plane, load(source + k * pitch), columns - v * LANES)


def fhog_batch(Rows rows, index cell, float[:, :, :, ::1] out, index start, index stop):
    """Fill `out[start:stop]` from those images of the batch."""
    cdef index capacity = max(min(STRIP_PIXELS // rows.width, stop - start), 1)
    cdef Voter voter = Voter(rows, cell, capacity)
    cdef Normaliser normaliser = Normaliser(voter)
    cdef Scratch scratch = Scratch()
    cdef float* strip = scratch.take(31 * voter.pitch + LANES)
    cdef index row
    with nogil:
        while start < stop:
            voter.start_strip(start, min(capacity, stop - start))
            for row in range(-1, out.shape[2] + 2):
                normaliser.advance(row)
                if row >= 2:
                    normaliser.write((voter.images - 1) * voter.image_corners + out.shape[3], strip, voter.pitch)
                    split_strip(strip, voter, out, row - 2)
            start += capacity
