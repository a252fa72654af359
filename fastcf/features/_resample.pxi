# Rows of an image as planar floats from 0 to 255, read as they are or resampled on the way.

include "features/_pixels.pxi"


cdef inline float intensity(pixel value) noexcept nogil:
    if pixel is uint8_t:
        return value
    elif pixel is uint16_t:
        return value * <float> (1.0 / 257)
    else:
        return <float> (value * <pixel> 255)


cdef inline void unpack_plane(const pixel* source, index step, index count, float* out) noexcept nogil:
    cdef index x
    for x in range(count):
        out[x] = intensity(source[x * step])


cdef inline void unpack_colours(
    const pixel* source, index step, index count, float* first, float* second, float* third
) noexcept nogil:
    cdef index x
    for x in range(count):
        first[x] = intensity(source[x * step])
        second[x] = intensity(source[x * step + 1])
        third[x] = intensity(source[x * step + 2])


cdef void unpack(
    const pixel* source, index step, index colour_step, index colours, index count, float* out, index pitch
) noexcept nogil:
    """Split `count` pixels into planes `pitch` floats apart. The steps come in bytes."""
    # The usual layouts get constant steps, which the compiler vectorises.
    cdef index c
    step //= <index> sizeof(pixel)
    colour_step //= <index> sizeof(pixel)
    if colours == 3 and colour_step == 1 and step == 3:
        unpack_colours(source, 3, count, out, out + pitch, out + 2 * pitch)
    elif colours == 3 and colour_step == -1 and step == 3:
        unpack_colours(source - 2, 3, count, out + 2 * pitch, out + pitch, out)
    else:
        for c in range(colours):
            if step == 1:
                unpack_plane(source + c * colour_step, 1, count, out + c * pitch)
            else:
                unpack_plane(source + c * colour_step, step, count, out + c * pitch)


@cython.final
cdef class Rows:
    """A row reader for one thread, over an (H, W, 1 or 3) image or a batch (N, H, W, 1 or 3).

    With a `grid` (rows, columns, x, y, x_step, y_step), pixel (i, j) is the bilinear sample of the square
    whose corner is (x + j * x_step, y + i * y_step). The border repeats, and `x_step` is at most 2.
    """

    cdef Py_buffer image
    cdef Scratch scratch
    cdef const char* data  # the selected image
    cdef index item_size, source_height, image_step, row_step, column_step, colour_step
    cdef index height, width, colours
    cdef bint resamples
    cdef double top, y_step
    cdef index first_column, span, cache_pitch
    cdef index cached[2]  # which source rows the cache holds
    cdef float* cache
    cdef int32_t* window_start  # for each vector of output, where its two vectors of input begin
    cdef int32_t* left  # for each output, its left neighbour within those two vectors
    cdef float* right_weight

    def __init__(self, image, grid=None):
        PyObject_GetBuffer(image, &self.image, PyBUF_STRIDES)  # read-only, and of any pixel type
        cdef int batched = self.image.ndim == 4
        cdef const Py_ssize_t* shape = &self.image.shape[batched]
        cdef const Py_ssize_t* strides = &self.image.strides[batched]
        self.item_size = self.image.itemsize
        self.source_height = shape[0]
        self.height, self.width, self.colours = shape[0], shape[1], shape[2]
        self.image_step = self.image.strides[0] if batched else 0
        self.row_step, self.column_step, self.colour_step = strides[0], strides[1], strides[2]
        self.select(0)
        if grid is not None:
            self.height, self.width = grid.rows, grid.columns
            self.top = grid.y
            self.y_step = grid.y_step
            self.plan_columns(grid.x, grid.x_step, shape[1])

    def __dealloc__(self):
        PyBuffer_Release(&self.image)

    cdef inline void select(self, index n) noexcept nogil:
        """Read from image `n` of the batch."""
        self.data = <const char*> self.image.buf + n * self.image_step
        self.cached[0] = self.cached[1] = -1

    cdef plan_columns(self, double origin, double step, index source_width):
        cdef index x, column = 0
        cdef double position
        if not 0 < step <= 2:
            raise ValueError(f"x_step must be above 0 and at most 2, got {step}")
        self.resamples = True
        self.scratch = Scratch()
        self.window_start = <int32_t*> self.scratch.take(vectors(self.width))
        self.left = <int32_t*> self.scratch.take(padded(self.width))
        self.right_weight = self.scratch.take(padded(self.width))
        for x in range(self.width):
            position = sample_position(origin, step, x, source_width)
            column = <index> position
            if x == 0:
                self.first_column = column
            if x % LANES == 0:
                self.window_start[x // LANES] = column - self.first_column
            self.left[x] = min(column - self.first_column - self.window_start[x // LANES], 2 * LANES - 2)
            self.right_weight[x] = position - (self.first_column + self.window_start[x // LANES] + self.left[x])
        self.span = min(column + 2, source_width) - self.first_column
        self.cache_pitch = padded(self.span)
        self.cache = self.scratch.take(2 * self.colours * self.cache_pitch)

    cdef inline void read(self, index y, index x, index count, float* out, index pitch) noexcept nogil:
        cdef const char* start = self.data + y * self.row_step + x * self.column_step
        cdef index step = self.column_step
        cdef index colour_step = self.colour_step
        if self.item_size == 1:
            unpack(<const uint8_t*> start, step, colour_step, self.colours, count, out, pitch)
        elif self.item_size == 2:
            unpack(<const uint16_t*> start, step, colour_step, self.colours, count, out, pitch)
        elif self.item_size == 4:
            unpack(<const float*> start, step, colour_step, self.colours, count, out, pitch)
        else:
            unpack(<const double*> start, step, colour_step, self.colours, count, out, pitch)

    cdef const float* cached_row(self, index y) noexcept nogil:
        cdef float* row = self.cache + (y & 1) * self.colours * self.cache_pitch
        if self.cached[y & 1] != y:
            self.cached[y & 1] = y
            self.read(y, self.first_column, self.span, row, self.cache_pitch)
        return row

    cdef void fetch(self, index y, float* out, index pitch) noexcept nogil:
        """Write row `y`, one colour every `pitch` floats, in whole vectors."""
        if not self.resamples:
            self.read(y, 0, self.width, out, pitch)
            return
        cdef double position = sample_position(self.top, self.y_step, y, self.source_height)
        cdef index row = <index> position, c
        cdef const float* above = self.cached_row(row)
        cdef const float* below = self.cached_row(min(row + 1, self.source_height - 1))
        for c in range(self.colours):
            interpolate(
                above + c * self.cache_pitch, below + c * self.cache_pitch, splat(position - row),
                self.window_start, self.left, self.right_weight, vectors(self.width), out + c * pitch,
            )


cdef inline double sample_position(double origin, double step, index i, index size) noexcept nogil:
    return min(max(origin + (i + 0.5) * step - 0.5, 0.0), <double> (size - 1))


cdef inline void interpolate(
    const float* above, const float* below, vec below_weight,
    const int32_t* window_start, const int32_t* left, const float* right_weight, index count, float* out,
) noexcept nogil:
    cdef index v, x
    cdef vec low, high
    cdef ivec lanes
    for v in range(count):
        x = window_start[v]
        low = mix(load(above + x), load(below + x), below_weight)
        high = mix(load(above + x + LANES), load(below + x + LANES), below_weight)
        lanes = (<const ivec*> left)[v]
        (<vec*> out)[v] = mix(pick(low, high, lanes), pick(low, high, lanes + 1), load(right_weight + v * LANES))


def resample(Rows rows, float[:, :, ::1] out, index start, index stop):
    """Fill rows `start:stop` of the planar image `out`, from 0 to 1."""
    cdef Scratch scratch = Scratch()
    cdef index pitch = padded(rows.width), y, c, v, x
    cdef float* row = scratch.take(rows.colours * pitch)
    with nogil:
        for y in range(start, stop):
            rows.fetch(y, row, pitch)
            for c in range(rows.colours):
                for v in range(vectors(rows.width)):
                    x = v * LANES
                    store_within(&out[c, y, x], load(row + c * pitch + x) * splat(1.0 / 255), rows.width - x)
