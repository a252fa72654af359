"""The two steps of a crop: averaging over upright areas, and bilinear sampling along turned axes.

Colours stay interleaved. A pixel is handled as one `quad` whatever its number of colours: the spare lanes hold
whatever follows it, and the next pixel's store overwrites them.
"""

from libc.math cimport ceil

include "_runtime/_vector.pxi"
include "features/_pixels.pxi"

cdef enum:
    BAND = 4  # output rows averaged across together, so that each weight is loaded once for them all
    GROUP = 4  # vectors averaged down together, so that no sum waits on itself


@cython.final
cdef class Taps:
    """Along one axis: output `i` is the sum of `count[i]` source pixels from `first[i]` on, each with a weight."""

    cdef Scratch scratch
    cdef index outputs, size
    cdef int32_t* first
    cdef int32_t* count
    cdef float* weights  # those of all outputs, end to end

    def __init__(self, index outputs, index size, double longest):
        """For spans of up to `longest` pixels on an axis of `size`."""
        self.outputs = outputs
        self.size = size
        self.scratch = Scratch()
        self.first = <int32_t*> self.scratch.take(outputs)
        self.count = <int32_t*> self.scratch.take(outputs)
        self.weights = self.scratch.take(<index> min(longest, <double> size) + 3 * outputs + 1)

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


cdef inline quad quad_at(const float* source) noexcept nogil:
    return (<const quad*> source)[0]


cdef void average_across(
    const float* band, index pitch, index step, Taps taps, index colours, float* out, index out_pitch
) noexcept nogil:
    """Apply `taps` to `BAND` rows whose pixels are `step` floats apart, and which begin at the first tap."""
    cdef const float* weights = taps.weights
    cdef const int32_t* first = taps.first
    cdef const int32_t* counts = taps.count
    cdef const float* source
    cdef quad sums[BAND]
    cdef index origin = first[0], x, tap, row, count
    for x in range(taps.outputs):
        source = band + (first[x] - origin) * step
        count = counts[x]
        for row in range(BAND):
            sums[row] = quad_at(source + row * pitch) * weights[0]
        for tap in range(1, count):
            source += step
            for row in range(BAND):
                sums[row] += quad_at(source + row * pitch) * weights[tap]
        for row in range(BAND):
            (<quad*> (out + row * out_pitch + x * colours))[0] = sums[row]
        weights += count


cdef inline vec copy_row(const float* source, index count, float* out, vec nan_flag) noexcept nogil:
    """Copy `count` values. `nan_flag` comes back with a NaN if any of them is not finite."""
    cdef index v
    cdef vec value
    for v in range(vectors(count)):
        value = load_within(source + v * LANES, count - v * LANES)
        store_within(out + v * LANES, value, count - v * LANES)
        nan_flag += value - value
    return nan_flag


cdef inline void reverse_colours(float* row, index pixels) noexcept nogil:
    cdef index x
    for x in range(pixels):
        row[3 * x], row[3 * x + 2] = row[3 * x + 2], row[3 * x]


@cython.final
cdef class AreaSampler:
    """Resamples upright boxes of one (H, W, 1 or 3) image to one shape, for one thread.

    Each row of the image must be a run of pixels 1 to 4 values apart, whose colours are adjacent in either order.
    """

    cdef Py_buffer image
    cdef Scratch scratch
    cdef Taps down, across
    cdef index colours, step, pitch, out_pitch
    cdef bint reversed
    cdef float* band  # BAND rows averaged down
    cdef float* finished  # the same rows averaged across

    def __init__(self, image, index rows, index columns, double tallest, double widest):
        PyObject_GetBuffer(image, &self.image, PyBUF_STRIDES)
        self.colours = self.image.shape[2]
        self.step = self.image.strides[1] // self.image.itemsize if self.image.shape[1] > 1 else self.colours
        self.reversed = self.colours == 3 and self.image.strides[2] < 0
        self.down = Taps(rows, self.image.shape[0], tallest)
        self.across = Taps(columns, self.image.shape[1], widest)
        self.pitch = padded(<index> min(widest + 4, <double> self.image.shape[1]) * self.step)
        self.out_pitch = padded(columns * self.colours)
        self.scratch = Scratch()
        self.band = self.scratch.take(BAND * self.pitch)
        self.finished = self.scratch.take(BAND * self.out_pitch)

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
        cdef index length = self.across.outputs * self.colours, band, rows, row
        cdef const float* weights = self.down.weights
        cdef vec nan_flag = splat(0)
        self.across.plan(box[0], box[2], 1)
        self.down.plan(box[1], box[3], 1 / self.white())
        for band in range(ceil_div(self.down.outputs, BAND)):
            rows = min(<index> BAND, self.down.outputs - band * BAND)
            for row in range(rows):
                self.read(band * BAND + row, weights, self.band + row * self.pitch)
                weights += self.down.count[band * BAND + row]
            average_across(self.band, self.pitch, self.step, self.across, self.colours, self.finished, self.out_pitch)
            for row in range(rows):
                nan_flag = copy_row(self.finished + row * self.out_pitch, length, out, nan_flag)
                if self.reversed:
                    reverse_colours(out, self.across.outputs)
                out += length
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
