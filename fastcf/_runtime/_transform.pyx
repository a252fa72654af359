"""The steps of a real 2-D transform that lie around FFTW's passes. `transform.py` puts them in order.

Complex arrays come viewed as reals. A function whose target is a buffer of the transform may write up to two
vectors past the end of a row; rows are written in an order that repairs this.
"""

include "_runtime/_vector.pxi"
include "_runtime/_buffers.pxi"

REGISTER_BYTES = sizeof(vec)

cdef enum:
    PREFETCH_FLOATS = 1024
    COMBINE_RUN = 48  # rows that stay in L1 while each of their vectors is combined


cdef inline vec zipped(vec a, vec b, int half, real like) noexcept nogil:
    """Half 0 or 1 of the items a[0], b[0], a[1], b[1] and so on."""
    cdef int32_t source[LANES]
    cdef int lane, item, size = sizeof(real) // 4
    for lane in range(LANES):
        item = (half * LANES + lane) // size
        source[lane] = item % 2 * LANES + item // 2 * size + lane % size
    return pick(a, b, (<ivec*> source)[0])


cdef inline vec unzipped(vec low, vec high, int parity, real like) noexcept nogil:
    """The even or the odd items of `low` followed by `high`."""
    cdef int32_t source[LANES]
    cdef int lane, size = sizeof(real) // 4
    for lane in range(LANES):
        source[lane] = (lane // size * 2 + parity) * size + lane % size
    return pick(low, high, (<ivec*> source)[0])


cdef inline vec magnitudes(vec values, real like) noexcept nogil:
    if real is float:
        return vabs(values)
    else:
        return <vec> (<ivec> values & ~<ivec> scaled(splat(0), <double> -1))  # -0.0 is the sign bit


cdef inline vec load_row(const float* source, index room) noexcept nogil:
    """A vector with zeros from lane `room` on. All of it must be readable: masked loads are slow from memory."""
    if room >= LANES:
        return load(source)
    return if_greater(splat(room), lane_numbers(), load(source), splat(0))


cdef inline void clear(float* row, index start, index stop) noexcept nogil:
    while start < stop:
        store(row + start, splat(0))
        start += LANES


cdef inline void copy_strided(
    const char* source, index step, char* target, index target_step, index count, real like
) noexcept nogil:
    cdef index x
    for x in range(count):
        (<real*> (target + x * target_step))[0] = (<const real*> (source + x * step))[0]


cdef double pad_planes(View planes, View space, real one) noexcept nogil:
    cdef index count = floats_in(planes, 2), width = floats_in(space, 2), p, y, v
    cdef const float* source
    cdef float* row
    cdef vec values, row_total, total = splat(0)
    cdef const float* end = NULL  # up to here, whole vectors can be read
    cdef index ahead = planes.strides[1] // 4 * (PREFETCH_FLOATS // count + 1)
    if planes.strides[0] >= 0 and planes.strides[1] >= 0 and planes.strides[2] == sizeof(real):
        end = row_at(planes, planes.shape[0] - 1, planes.shape[1] - 1) + count
    for p in range(planes.shape[0]):
        for y in range(planes.shape[1]):
            source = row_at(planes, p, y)
            row = row_at(space, p, y)
            if planes.strides[2] != sizeof(real):
                copy_strided(<const char*> source, planes.strides[2], <char*> row, sizeof(real), planes.shape[2], one)
                source = row
            row_total = splat(0)
            for v in range(vectors(count)):
                prefetch(source + v * LANES + ahead)
                if source + (v + 1) * LANES <= end:
                    values = load_row(source + v * LANES, count - v * LANES)
                else:
                    values = load_within(source + v * LANES, count - v * LANES)
                row_total = add_scaled(row_total, magnitudes(values, one), one)
                store(row + v * LANES, values)
            total = add_scaled(total, row_total, one)
            clear(row, vectors(count) * LANES, width)
        for y in range(planes.shape[1], space.shape[1]):
            clear(row_at(space, p, y), 0, width)
    cdef real lanes[LANES]
    cdef double norm = 0
    memcpy(lanes, &total, sizeof(vec))
    for v in range(<index> (sizeof(vec) // sizeof(real))):
        norm += lanes[v]
    return norm


def copy_in(planes, space):
    """Copy (P, h, w) planes of any strides into `space`, pad them with zeros, and return their 1-norm."""
    cdef View source = view(planes), target = view(space)
    cdef double norm
    with nogil:
        norm = pad_planes(source, target, <float> 1) if source.itemsize == 4 else pad_planes(source, target, <double> 1)
    return norm


cdef void crop_planes(View space, View planes, real like) noexcept nogil:
    cdef index count = floats_in(planes, 2), p, y, v, x
    cdef const float* source
    cdef float* row
    for p in range(planes.shape[0]):
        for y in range(planes.shape[1]):
            source = row_at(space, p, y)
            row = row_at(planes, p, y)
            if planes.strides[2] != sizeof(real):
                copy_strided(<const char*> source, sizeof(real), <char*> row, planes.strides[2], planes.shape[2], like)
            elif count < LANES:
                store_within(row, load(source), count)
            else:
                for v in range(vectors(count)):
                    x = min(v * LANES, count - LANES)
                    store(row + x, load(source + x))


def copy_out(space, planes):
    """Fill (P, h, w) planes of any strides from the top-left corners of `space`."""
    cdef View source = view(space), target = view(planes)
    with nogil:
        if source.itemsize == 4:
            crop_planes(source, target, <float> 1)
        else:
            crop_planes(source, target, <double> 1)


cdef void split_rows(View packed, View out, index planes, real one) noexcept nogil:
    cdef index rows = packed.shape[1], count = floats_in(packed, 2), width = floats_in(out, 2), p, k, v
    cdef const float* direct
    cdef const float* mirror
    cdef float* row
    cdef vec a, b, real_parts, imag_parts
    for p in range(planes):
        for k in range(out.shape[1]):
            direct = row_at(packed, p, k)
            mirror = row_at(packed, p, rows - k if k else 0)
            row = row_at(out, p, k)
            for v in range(vectors(count)):
                a = scaled(load(direct + v * LANES), one / 2)
                b = load(mirror + v * LANES)
                real_parts = add_scaled(a, b, one / 2)
                imag_parts = rotated(add_scaled(a, b, -one / 2), one)
                store(row + 2 * v * LANES, zipped(real_parts, imag_parts, 0, one))
                store(row + 2 * v * LANES + LANES, zipped(real_parts, imag_parts, 1, one))
            clear(row, 2 * count, width)


def split_columns(packed, out, index planes):
    """From the transforms Z of columns a + ib, get A[k] = (Z[k] + conj Z[-k]) / 2 and B[k] = (Z[k] - conj Z[-k]) / 2i.

    `out` has the frequencies from 0 to H // 2. Its columns past those of `packed` become zero.
    """
    cdef View source = view(packed), target = view(out)
    with nogil:
        if source.itemsize == 4:
            split_rows(source, target, planes, <float> 1)
        else:
            split_rows(source, target, planes, <double> 1)


cdef void join_rows(View half, View packed, real weight) noexcept nogil:
    cdef index rows = packed.shape[1], count = floats_in(packed, 2), width = floats_in(half, 2), p, k, v, x
    cdef const float* row
    cdef float* direct
    cdef float* mirror
    cdef vec low, high, real_parts, imag_parts
    cdef real imag_weight
    for p in range(half.shape[0]):
        for k in range(half.shape[1]):
            row = row_at(half, p, k)
            direct = row_at(packed, p, k)
            mirror = row_at(packed, p, rows - k if k else 0)
            imag_weight = 0 if direct == mirror else weight
            for v in range(vectors(count)):
                x = 2 * v * LANES
                low = load_row(row + x, width - x)
                high = load_row(row + x + LANES, width - x - LANES)
                real_parts = scaled(unzipped(low, high, 0, weight), weight)
                imag_parts = rotated(unzipped(low, high, 1, weight), imag_weight)
                store(direct + v * LANES, add_scaled(real_parts, imag_parts, <real> -1))
                store(mirror + v * LANES, add_scaled(real_parts, imag_parts, <real> 1))


def join_columns(half, packed, double weight):
    """The inverse of `split_columns`, times `weight`: Z[k] = A[k] + iB[k] and Z[-k] = conj A[k] + i conj B[k]."""
    cdef View source = view(half), target = view(packed)
    with nogil:
        if source.itemsize == 4:
            join_rows(source, target, <float> weight)
        else:
            join_rows(source, target, weight)


cdef void scatter(View flat, View spectra, index first, index planes, real like) noexcept nogil:
    cdef index part = BLOCK * sizeof(real) // 4, block, p, v, room
    cdef const float* source
    cdef float* entry
    cdef vec low, high
    for block in range(spectra.shape[0]):
        room = floats_in(flat, 1) - 2 * block * part
        for p in range(planes):
            source = row_at(flat, p, 0) + 2 * block * part
            entry = row_at(spectra, block, first + p)
            for v in range(part // LANES):
                low = load_row(source + 2 * v * LANES, room - 2 * v * LANES)
                high = load_row(source + 2 * v * LANES + LANES, room - 2 * v * LANES - LANES)
                store(entry + v * LANES, unzipped(low, high, 0, like))
                store(entry + part + v * LANES, unzipped(low, high, 1, like))


def to_blocks(flat, spectra, index first, index planes):
    """Copy the first rows of `flat`, one transform each, to the planes of `spectra` from `first` on."""
    cdef View source = view(flat), target = view(spectra)
    with nogil:
        if source.itemsize == 4:
            scatter(source, target, first, planes, <float> 1)
        else:
            scatter(source, target, first, planes, <double> 1)


cdef void gather(View spectra, index first, index planes, View flat, real weight) noexcept nogil:
    cdef index part = BLOCK * sizeof(real) // 4, step, block, p, v
    cdef const float* entry
    cdef float* target
    cdef vec real_parts, imag_parts
    for step in range(spectra.shape[0]):
        block = spectra.shape[0] - 1 - step  # the last block runs over into the next plane, so it goes first
        for p in range(planes):
            entry = row_at(spectra, block, first + p)
            target = row_at(flat, p, 0) + 2 * block * part
            for v in range(part // LANES):
                real_parts = scaled(load(entry + v * LANES), weight)
                imag_parts = scaled(load(entry + part + v * LANES), weight)
                store(target + 2 * v * LANES, zipped(real_parts, imag_parts, 0, weight))
                store(target + 2 * v * LANES + LANES, zipped(real_parts, imag_parts, 1, weight))


def from_blocks(spectra, index first, index planes, flat, double weight):
    """The inverse of `to_blocks`, times `weight`."""
    cdef View source = view(spectra), target = view(flat)
    with nogil:
        if source.itemsize == 4:
            gather(source, first, planes, target, <float> weight)
        else:
            gather(source, first, planes, target, weight)


cdef inline void multiply_tile(View a, index top, const vec* strip, View out, index x, real one) noexcept nogil:
    """Up to four rows of a complex product, one vector wide."""
    cdef index count = min(4, a.shape[0] - top), i, j
    cdef const real* rows[4]
    cdef vec by_real[4]
    cdef vec by_imag[4]
    for i in range(4):
        rows[i] = <const real*> row_at(a, top + min(i, count - 1), 0)
        by_real[i] = by_imag[i] = splat(0)
    for j in range(a.shape[1] // 2):
        for i in range(4):
            by_real[i] = add_scaled(by_real[i], strip[j], rows[i][2 * j])
            by_imag[i] = add_scaled(by_imag[i], strip[j], rows[i][2 * j + 1])
    for i in range(4):
        if i < count:
            store_within(row_at(out, top + i, 0) + x, as_complex(by_real[i], by_imag[i], one), floats_in(out, 1) - x)


cdef void multiply_matrices(View a, View b, View out, vec* strip, real one) noexcept nogil:
    cdef index width = floats_in(out, 1), v, i
    for v in range(vectors(width)):
        for i in range(b.shape[0]):
            strip[i] = load_within(row_at(b, i, 0) + v * LANES, width - v * LANES)
        for i in range(0, a.shape[0], 4):
            multiply_tile(a, i, strip, out, v * LANES, one)


def matmul(a, b, out):
    """`out = a @ b` for complex matrices. BLAS would start threads of its own."""
    cdef View left = view(a), right = view(b), target = view(out)
    cdef Scratch scratch = Scratch()
    cdef vec* strip = <vec*> scratch.take(right.shape[0] * LANES)
    with nogil:
        if left.itemsize == 4:
            multiply_matrices(left, right, target, strip, <float> 1)
        else:
            multiply_matrices(left, right, target, strip, <double> 1)


cdef inline void combine_parts(
    const char* source, index part_step, index radix, const vec* weights, char* target,
    index count, index step, real one,
) noexcept nogil:
    cdef vec by_real, by_imag, values
    cdef vec kept[10]
    cdef index n, j
    for j in range(2 * radix):
        kept[j] = weights[j]
    for n in range(count):
        by_real = load(<const float*> (source + n * step))  # the first part's weight is 1
        by_imag = splat(0)
        for j in range(1, radix):
            values = load(<const float*> (source + n * step + j * part_step))
            by_real = add_product(by_real, values, kept[2 * j], one)
            by_imag = add_product(by_imag, values, kept[2 * j + 1], one)
        store(<float*> (target + n * step), as_complex(by_real, by_imag, one))


cdef void combine_all(
    char* parts, char* out, const index[:, ::1] offsets, View weights, index part_step,
    index count, index step, real one,
) noexcept nogil:
    cdef index radix = weights.shape[1], run, size, t
    cdef const vec* row
    cdef char* source
    cdef char* target
    for run in range((count + COMBINE_RUN - 1) // COMBINE_RUN):
        size = min(COMBINE_RUN, count - run * COMBINE_RUN)
        for t in range(offsets.shape[0]):
            row = <const vec*> row_at(weights, t, 0)
            source = parts + run * COMBINE_RUN * step + offsets[t, 0]
            target = out + run * COMBINE_RUN * step + offsets[t, 1]
            if radix == 2:  # a constant radix keeps the weights in registers
                combine_parts(source, part_step, 2, row, target, size, step, one)
            elif radix == 3:
                combine_parts(source, part_step, 3, row, target, size, step, one)
            elif radix == 4:
                combine_parts(source, part_step, 4, row, target, size, step, one)
            else:
                combine_parts(source, part_step, 5, row, target, size, step, one)


def combine(parts, out, const index[:, ::1] offsets, weights, index part_step, index count, index step):
    """The last stage of a Cooley-Tukey transform of radix 2 to 5: weighted sums of the transforms of its parts.

    Row t of `offsets` has the byte offsets of one vector in the first part and in `out`; `weights[t, j]` has the
    real and the imaginary vector of part j's twiddle factors. This repeats `count` times, `step` bytes apart.
    """
    cdef View source = view(parts), target = view(out), twiddles = view(weights)
    with nogil:
        if source.itemsize == 4:
            combine_all(source.data, target.data, offsets, twiddles, part_step, count, step, <float> 1)
        else:
            combine_all(source.data, target.data, offsets, twiddles, part_step, count, step, <double> 1)
