"""The inner loops of correlation: sliding filters directly, and products of spectra."""

include "_runtime/_vector.pxi"
include "_runtime/_buffers.pxi"
include "correlation/_normalise.pxi"

cdef enum:
    TILE_ROWS = 8

TILE = (TILE_ROWS, LANES)
RUN_BYTES = RUN * sizeof(vec)


cdef inline void add_column(vec* sums, const vec* x, real weight) noexcept nogil:
    cdef index row
    for row in range(TILE_ROWS):
        sums[row] = add_scaled(sums[row], x[row], weight)


cdef inline void add_taps(
    vec* sums, const real* x, index pitch, const real* h, index h_pitch, index taps
) noexcept nogil:
    """Add `taps` filter values of one column. Each vector of `x` that is loaded serves up to `taps` rows."""
    cdef index row, tap
    cdef vec rows[TILE_ROWS + 3]
    for row in range(TILE_ROWS + taps - 1):
        rows[row] = load(<const float*> (x + row * pitch))
    for tap in range(taps):
        add_column(sums, rows + tap, h[tap * h_pitch])


cdef inline void add_rows(
    vec* sums, const real* x, index plane, index pitch, const real* h, index channels, index m, index n, index taps
) noexcept nogil:
    """Add `taps` rows of the filter. Channels and columns make one loop, which narrow filters need."""
    cdef index step, dx = 0
    for step in range(channels * n):
        add_taps(sums, x, pitch, h, n, taps)
        x += 1
        h += 1
        dx += 1
        if dx == n:
            x += plane - n
            h += (m - 1) * n
            dx = 0


cdef inline void slide_tile(
    const real* x, index plane, index pitch, const real* h, index channels, index m, index n,
    real* out, index out_pitch,
) noexcept nogil:
    cdef index dy, whole = m - m % 4
    cdef vec sums[TILE_ROWS]
    for dy in range(TILE_ROWS):
        sums[dy] = splat(0)
    for dy in range(0, whole, 4):
        add_rows(sums, x + dy * pitch, plane, pitch, h + dy * n, channels, m, n, 4)
    x += whole * pitch
    h += whole * n
    if m - whole == 3:
        add_rows(sums, x, plane, pitch, h, channels, m, n, 3)
    elif m - whole == 2:
        add_rows(sums, x, plane, pitch, h, channels, m, n, 2)
    elif m - whole == 1:
        add_rows(sums, x, plane, pitch, h, channels, m, n, 1)
    for dy in range(TILE_ROWS):
        (<vec*> (out + dy * out_pitch))[0] = sums[dy]


cdef void slide_rows(View x, View h, View out, index start, index stop, real like) noexcept nogil:
    # A tile is one vector wide and lives in registers. The last in each direction overlaps its neighbour.
    cdef index lanes = sizeof(vec) // sizeof(real), width = out.shape[2], row, column, y, r, left
    cdef index plane = x.strides[0] // sizeof(real), pitch = x.strides[1] // sizeof(real)
    for row in range((stop - start + TILE_ROWS - 1) // TILE_ROWS):
        y = min(start + row * TILE_ROWS, stop - TILE_ROWS)
        for column in range((width + lanes - 1) // lanes):
            left = min(column * lanes, width - lanes)
            for r in range(h.shape[0]):
                slide_tile(
                    <const real*> row_at(x, 0, y) + left, plane, pitch,
                    <const real*> row_at(h, r, 0), h.shape[1], h.shape[2], h.shape[3],
                    <real*> row_at(out, r, y) + left, width,
                )


def slide(x, h, out, index start, index stop):
    """Fill rows `start:stop` of the valid responses, which must span at least one `TILE`.

    `h`, `out` and the rows of `x` are contiguous.
    """
    cdef View channels = view(x), filters = view(h), responses = view(out)
    with nogil:
        if channels.itemsize == 4:
            slide_rows(channels, filters, responses, start, stop, <float> 1)
        else:
            slide_rows(channels, filters, responses, start, stop, <double> 1)


cdef inline void slide_spectra_tile(
    View x, View h, View out, index frequency, index left, index first, index filters, real one
) noexcept nogil:
    """One or two filters at one frequency. Sums are kept as x times the real parts of h, and x times the imaginary."""
    cdef index taps = h.shape[3] // 2, k, tap, r, i
    cdef const float* source
    cdef const real* weights[2]
    cdef vec values[RUN]
    cdef vec by_real[2][RUN]
    cdef vec by_imag[2][RUN]
    for r in range(filters):
        for i in range(RUN):
            by_real[r][i] = by_imag[r][i] = splat(0)
    for k in range(x.shape[0]):
        source = row_at(x, k, frequency) + left
        for r in range(filters):
            weights[r] = <const real*> (<char*> row_at(h, first + r, k) + frequency * h.strides[2])
        for tap in range(taps):
            for i in range(RUN):
                values[i] = load(source + tap * sizeof(real) // 2 + i * LANES)
            for r in range(filters):
                for i in range(RUN):
                    by_real[r][i] = add_scaled(by_real[r][i], values[i], weights[r][2 * tap])
                    by_imag[r][i] = add_scaled(by_imag[r][i], values[i], weights[r][2 * tap + 1])
    for r in range(filters):
        for i in range(RUN):
            store(row_at(out, first + r, frequency) + left + i * LANES, as_complex(by_real[r][i], by_imag[r][i], -one))


cdef void slide_spectra_rows(View x, View h, View out, real one) noexcept nogil:
    cdef index count = h.shape[0], frequency, run, pair
    for frequency in range(x.shape[1]):
        for run in range(floats_in(out, 2) // (RUN * LANES)):
            for pair in range(count // 2):
                slide_spectra_tile(x, h, out, frequency, run * RUN * LANES, 2 * pair, 2, one)
            if count % 2:
                slide_spectra_tile(x, h, out, frequency, run * RUN * LANES, count - 1, 1, one)


def slide_spectra(x, h, out):
    """Correlate along rows that are each one vertical frequency. All arrays are complex, viewed as reals.

    `x` is (K, frequencies, columns), `h` (R, K, frequencies, taps), and `out` (R, frequencies, a multiple of
    `RUN_BYTES`).
    """
    cdef View channels = view(x), filters = view(h), responses = view(out)
    with nogil:
        if channels.itemsize == 4:
            slide_spectra_rows(channels, filters, responses, <float> 1)
        else:
            slide_spectra_rows(channels, filters, responses, <double> 1)


cdef inline void dot_entries(
    const float* x, index x_step, const float* v, index inner, float* out, real one
) noexcept nogil:
    """For one block of frequencies, the sum of x[j] conj(v[j])."""
    cdef index part = BLOCK * sizeof(real) // 4, lane, j
    cdef const float* a
    cdef const float* b
    cdef vec sums[4]
    for lane in range(part // LANES):
        sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
        for j in range(inner):
            a = x + j * x_step + lane * LANES
            b = v + j * 2 * part + lane * LANES
            sums[0] = add_product(sums[0], load(a), load(b), one)
            sums[1] = add_product(sums[1], load(a + part), load(b + part), one)
            sums[2] = add_product(sums[2], load(a + part), load(b), one)
            sums[3] = add_product(sums[3], load(a), load(b + part), one)
        store(out + lane * LANES, add_scaled(sums[0], sums[1], one))
        store(out + part + lane * LANES, add_scaled(sums[2], sums[3], -one))


cdef inline void multiply_blocks(
    View x, View v, View out, index inner, bint transpose_x, bint transpose_out, real one
) noexcept nogil:
    cdef index rows = x.shape[1] // inner, columns = v.shape[1] // inner, entry = x.strides[1] // 4, block, g, r
    cdef index x_step = rows * entry if transpose_x else entry
    for block in range(x.shape[0]):
        for r in range(columns):
            for g in range(rows):
                dot_entries(
                    row_at(x, block, g if transpose_x else g * inner), x_step, row_at(v, block, r * inner), inner,
                    row_at(out, block, r * rows + g if transpose_out else g * columns + r), one,
                )


def conjugate_products(x, v, out, index inner, bint transpose_x, bint transpose_out):
    cdef View left = view(x), right = view(v), target = view(out)
    with nogil:
        if left.itemsize == 4:
            multiply_blocks(left, right, target, inner, transpose_x, transpose_out, <float> 1)
        else:
            multiply_blocks(left, right, target, inner, transpose_x, transpose_out, <double> 1)
