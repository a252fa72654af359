"""The two steps of a crop: averaging over upright areas, and bilinear sampling along turned axes.

Colours stay interleaved throughout, so a row is one run of values.
"""

from libc.math cimport ceil

include "_runtime/_vector.pxi"
include "features/_pixels.pxi"

cdef enum:
    BAND = 4  # output rows averaged across together, so that each weight is loaded once for them all
    GROUP = 4  # vectors averaged down together, so that no sum waits on itself


@cython.final
cdef class Taps:
    """Along one axis: output `i` is the sum of `count[i]` source pixels from `first[i]` on, each with a weight.

    There is room for spans of up to `longest` pixels on an axis of `size`.
    """

    cdef Scratch scratch
    cdef index outputs, size, capacity
    cdef int32_t* first
    cdef int32_t* count
    cdef float* weights  # those of all outputs, end to end

    def __init__(self, index outputs, index size, double longest):
        self.outputs = outputs
        self.size = size
        self.capacity = <index> min(longest, <double> size) + 2 * outputs + 2
        self.scratch = Scratch()
        self.first = <int32_t*> self.scratch.take(outputs)
        self.count = <int32_t*> self.scratch.take(outputs)
        self.weights = self.scratch.take(self.capacity)

    cdef void plan(self, double start, double stop, double gain) noexcept nogil:
        """Each output averages its part of the span, widened to one pixel. The end pixels reach to infinity."""
        cdef double step = (stop - start) / self.outputs
        cdef double width = max(step, 1.0)
        cdef double density = gain / width
        cdef double low, covered, so_far
        cdef float* weight = self.weights
        cdef index i, k, first, last
        for i in range(self.outputs):
            low = start + (i + 0.5) * step - 0.5 * width
            first = <index> min(max(low, 0.0), self.size - 1.0)
            last = <index> min(max(ceil(low + width) - 1, <double> first), self.size - 1.0)
            so_far = 0
            for k in range(first, last):
                covered = (k + 1 - low) * density
                weight[k - first] = covered - so_far
                so_far = covered
            weight[last - first] = gain - so_far
            weight += last - first + 1
            self.first[i] = first
            self.count[i] = last - first + 1


cdef inline vec load_pixels(const pixel* source) noexcept nogil:
    if pixel is uint8_t:
        return load_uint8(source)
    elif pixel is uint16_t:
        return load_uint16(source)
    elif pixel is float:
        return load(source)
    else:
        return load_doubles(source)


cdef void average_down(
    const pixel* source, index row_step, const float* weights, index taps, index count, float* out
) noexcept nogil:
    """The weighted sum of `taps` rows of `count` values, `row_step` bytes apart."""
    cdef index group, tap, v
    cdef index starts[GROUP]
    cdef vec sums[GROUP]
    cdef const pixel* row
    if count < LANES:
        memset(out, 0, count * sizeof(float))
        for tap in range(taps):
            row = <const pixel*> (<const char*> source + tap * row_step)
            for v in range(count):
                out[v] += weights[tap] * <float> row[v]
        return
    for group in range(ceil_div(count, GROUP * LANES)):
        for v in range(GROUP):
            starts[v] = min((group * GROUP + v) * LANES, count - LANES)  # the last vectors overlap, not overrun
            sums[v] = splat(0)
        for tap in range(taps):
            row = <const pixel*> (<const char*> source + tap * row_step)
            for v in range(GROUP):
                sums[v] += splat(weights[tap]) * load_pixels(row + starts[v])
        for v in range(GROUP):
            store(out + starts[v], sums[v])


cdef struct Piece:
    int32_t source  # where its first vector of input begins
    int32_t target  # where its output begins
    int32_t taps


@cython.final
cdef class RowFilter:
    """Taps along a row of interleaved colours, cut into pieces that each make one vector of output.

    A piece holds as many consecutive values as have their first taps within one vector of input. One shuffle
    then brings every lane its tap, and the same shuffle one pixel on brings the next.
    """

    cdef Scratch scratch
    cdef index colours, step, length, count
    cdef bint reversed
    cdef Piece* pieces
    cdef int32_t* lanes  # a vector a piece: the input lane of each output lane
    cdef float* weights  # a vector a tap of each piece

    def __init__(self, Taps taps, index colours, index step, bint reversed):
        self.colours = colours
        self.step = step
        self.reversed = reversed
        self.length = taps.outputs * colours
        self.scratch = Scratch()
        # There are no more pieces than pixels, and no pixel lies in more than two pieces.
        self.pieces = <Piece*> self.scratch.take(3 * taps.outputs)
        self.lanes = <int32_t*> self.scratch.take(taps.outputs * LANES)
        self.weights = self.scratch.take(2 * taps.capacity * LANES)

    cdef void plan(self, Taps taps) noexcept nogil:
        cdef const float* pixel_weights = taps.weights
        cdef float* weights = self.weights
        cdef int32_t* lanes = self.lanes
        cdef Piece* piece = self.pieces
        cdef index lane = 0, x, c, tap, start, source, count
        piece.source = piece.target = piece.taps = 0
        store(<float*> lanes, splat(0))
        for x in range(taps.outputs):
            start = (taps.first[x] - taps.first[0]) * self.step
            count = taps.count[x]
            for c in range(self.colours):
                source = start + (2 - c if self.reversed else c)
                if lane == LANES or source - piece.source >= LANES:
                    weights += piece.taps * LANES
                    lanes += LANES
                    store(<float*> lanes, splat(0))
                    piece += 1
                    piece.source = start
                    piece.target = x * self.colours + c
                    piece.taps = lane = 0
                while piece.taps < count:
                    store(weights + piece.taps * LANES, splat(0))
                    piece.taps += 1
                for tap in range(count):
                    weights[tap * LANES + lane] = pixel_weights[tap]
                lanes[lane] = source - piece.source
                lane += 1
            pixel_weights += count
        self.count = piece - self.pieces + 1

    cdef inline vec apply(self, const float* band, index pitch, index rows, float* out) noexcept nogil:
        """Filter `rows` rows that begin at the first tap. The result holds a NaN unless all the output is finite."""
        cdef const float* weights = self.weights
        cdef const float* source
        cdef index length = self.length, step = self.step, p, tap, row
        cdef vec sums[BAND]
        cdef vec nan_flag = splat(0)
        cdef ivec lanes
        cdef Piece piece
        for p in range(self.count):
            piece = self.pieces[p]
            lanes = (<const ivec*> self.lanes)[p]
            source = band + piece.source
            for row in range(rows):
                sums[row] = splat(0)
            for tap in range(piece.taps):
                for row in range(rows):
                    sums[row] += shuffle(load(source + row * pitch), lanes) * load(weights)
                source += step
                weights += LANES
            for row in range(rows):
                # The next piece overwrites the spare lanes.
                store_within(out + row * length + piece.target, sums[row], length - piece.target)
                nan_flag += sums[row] * splat(0)
        return nan_flag


@cython.final
cdef class AreaSampler:
    """Resamples upright boxes of one (H, W, 1 or 3) image to one shape, for one thread.

    Each row of the image must be a run of pixels 1 to 4 values apart, whose colours are adjacent in either order.
    """

    cdef Py_buffer image
    cdef Scratch scratch
    cdef Taps down, across
    cdef RowFilter row_filter
    cdef index colours, step, pitch
    cdef bint reversed
    cdef float* band  # BAND rows averaged down

    def __init__(self, image, index rows, index columns, double tallest, double widest):
        PyObject_GetBuffer(image, &self.image, PyBUF_STRIDES)
        self.colours = self.image.shape[2]
        self.step = self.image.strides[1] // self.image.itemsize if self.image.shape[1] > 1 else self.colours
        self.reversed = self.colours == 3 and self.image.strides[2] < 0
        self.down = Taps(rows, self.image.shape[0], tallest)
        self.across = Taps(columns, self.image.shape[1], widest)
        # A lane with fewer taps than its piece reads on past them, by less than the width of one output.
        cdef double width = self.image.shape[1]
        self.pitch = padded(<index> (min(widest + 4, width) + min(widest / columns + 2, width)) * self.step)
        self.row_filter = RowFilter(self.across, self.colours, self.step, self.reversed)
        self.scratch = Scratch()
        self.band = self.scratch.take(BAND * self.pitch)

    def __dealloc__(self):
        PyBuffer_Release(&self.image)

    cdef double white(self) noexcept nogil:
        if self.image.itemsize == 1:
            return 255
        return 65535 if self.image.itemsize == 2 else 1

    cdef void read(self, index y, const float* weights, float* out) noexcept nogil:
        """Average the source rows of output row `y`, over the columns that the box needs."""
        cdef index left = self.across.first[0]
        cdef index last = self.across.outputs - 1
        cdef index count = (self.across.first[last] + self.across.count[last] - 1 - left) * self.step + self.colours
        cdef index row_step = self.image.strides[0]
        cdef index taps = self.down.count[y]
        cdef const char* start = <const char*> self.image.buf + self.down.first[y] * row_step
        start += left * self.image.strides[1]
        if self.reversed:
            start -= 2 * self.image.itemsize
        if self.image.itemsize == 1:
            average_down(<const uint8_t*> start, row_step, weights, taps, count, out)
        elif self.image.itemsize == 2:
            average_down(<const uint16_t*> start, row_step, weights, taps, count, out)
        elif self.image.itemsize == 4:
            average_down(<const float*> start, row_step, weights, taps, count, out)
        else:
            average_down(<const double*> start, row_step, weights, taps, count, out)

    cdef bint sample(self, const double* box, float* out) noexcept nogil:
        """Fill `out` from `box`, and say whether it is finite."""
        cdef index length = self.row_filter.length, band, rows, row
        cdef const float* weights = self.down.weights
        cdef vec nan_flag = splat(0)
        self.across.plan(box[0], box[2], 1)
        self.row_filter.plan(self.across)
        self.down.plan(box[1], box[3], 1 / self.white())
        for band in range(ceil_div(self.down.outputs, BAND)):
            rows = min(<index> BAND, self.down.outputs - band * BAND)
            for row in range(rows):
                self.read(band * BAND + row, weights, self.band + row * self.pitch)
                weights += self.down.count[band * BAND + row]
            if rows == BAND:
                nan_flag += self.row_filter.apply(self.band, self.pitch, BAND, out)
            else:
                for row in range(rows):
                    nan_flag += self.row_filter.apply(self.band + row * self.pitch, 0, 1, out + row * length)
            out += rows * length
        return sum_lanes(nan_flag) == 0


def average_areas(image, const double[:, ::1] boxes, float[:, :, :, ::1] out):
    """Fill each of `out` from its box of `image`, with values from 0 to 1. Say whether all are finite."""
    cdef double tallest = 0, widest = 0
    cdef bint finite = True
    cdef index n
    for n in range(boxes.shape[0]):
        widest = max(widest, boxes[n, 2] - boxes[n, 0])
        tallest = max(tallest, boxes[n, 3] - boxes[n, 1])
    cdef AreaSampler sampler = AreaSampler(image, out.shape[1], out.shape[2], tallest, widest)
    with nogil:
        for n in range(boxes.shape[0]):
            finite &= sampler.sample(&boxes[n, 0], &out[n, 0, 0, 0])
    return finite


cdef inline quad quad_at(const float* source) noexcept nogil:
    """A pixel of any number of colours. The spare lanes hold whatever follows it."""
    return (<const quad*> source)[0]


cdef inline void place_along(
    double start, double step, index size, index count, int32_t* before, float* weight
) noexcept nogil:
    """For `count` evenly spaced positions on an axis: the pixel before each, and the weight of the next pixel."""
    cdef index v
    cdef vec position
    cdef ivec whole
    for v in range(vectors(count)):
        position = splat(start + v * LANES * step) + lane_numbers() * splat(step)
        position = vmin(vmax(position, splat(0)), splat(size - 1))
        whole = to_int(vmin(position, splat(size - 2)))
        (<ivec*> before)[v] = whole
        store(weight + v * LANES, position - to_float(whole))


def sample_affine(const float[:, :, ::1] source, corner, across, down, float[:, :, ::1] out):
    """Fill `out[i, j]` with the bilinear sample at the point `corner + j * across + i * down`.

    The border repeats. The last row of `source` is only room for reading whole quads, and at least two rows
    of four pixels come before it.
    """
    cdef double x, y, across_x, across_y, down_x, down_y
    x, y = corner
    across_x, across_y = across
    down_x, down_y = down
    cdef index columns = out.shape[1], colours = out.shape[2], pitch = source.shape[1] * colours, i, j
    cdef Scratch scratch = Scratch()
    cdef int32_t* left = <int32_t*> scratch.take(padded(columns))
    cdef int32_t* top = <int32_t*> scratch.take(padded(columns))
    cdef float* right_weight = scratch.take(padded(columns))
    cdef float* lower_weight = scratch.take(padded(columns))
    cdef float* row = scratch.take(padded(columns * colours))
    cdef const float* pixels = &source[0, 0, 0]
    cdef const float* at
    cdef quad before, after
    with nogil:
        for i in range(out.shape[0]):
            place_along(x + i * down_x, across_x, source.shape[1], columns, left, right_weight)
            place_along(y + i * down_y, across_y, source.shape[0] - 1, columns, top, lower_weight)
            for j in range(columns):
                at = pixels + top[j] * pitch + left[j] * colours
                before = quad_at(at) + (quad_at(at + pitch) - quad_at(at)) * lower_weight[j]
                at += colours
                after = quad_at(at) + (quad_at(at + pitch) - quad_at(at)) * lower_weight[j]
                (<quad*> (row + j * colours))[0] = before + (after - before) * right_weight[j]
            memcpy(&out[i, 0, 0], row, columns * colours * sizeof(float))
