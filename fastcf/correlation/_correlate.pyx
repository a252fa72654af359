"""Correlation without Numba: sliding filters directly, and products of complex spectra."""

include "_runtime/_vector.pxi"

ctypedef fused real:
    float
    double

cdef enum:
    TILE_ROWS = 8

TILE = (TILE_ROWS, LANES)
RUN_BYTES = RUN * sizeof(vec)


cdef inline vec add_scaled(vec total, vec value, real weight) noexcept nogil:
    if real is float:
        return total + value * weight
    else:
        return <vec> (<dvec> total + <dvec> value * weight)  # these casts keep the bits


cdef inline vec add_turned(vec total, vec z, real sign) noexcept nogil:
    """total - sign * i * z, for complex numbers as adjacent lanes."""
    return add_scaled(total, times_minus_i(z) if real is float else <vec> dvec_times_minus_i(<dvec> z), sign)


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
        x, h, dx = x + 1, h + 1, dx + 1
        if dx == n:
            x, h, dx = x + plane - n, h + (m - 1) * n, 0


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
    x, h = x + whole * pitch, h + whole * n
    if m - whole == 3:
        add_rows(sums, x, plane, pitch, h, channels, m, n, 3)
    elif m - whole == 2:
        add_rows(sums, x, plane, pitch, h, channels, m, n, 2)
    elif m - whole == 1:
        add_rows(sums, x, plane, pitch, h, channels, m, n, 1)
    for dy in range(TILE_ROWS):
        (<vec*> (out + dy * out_pitch))[0] = sums[dy]


cdef void slide_rows(
    const real[:, :, ::1] x, const real[:, :, :, ::1] h, real[:, :, ::1] out, index start, index stop
) noexcept nogil:
    # A tile is one vector wide and lives in registers. The last in each direction overlaps its neighbour.
    cdef index lanes = sizeof(vec) // sizeof(real), width = out.shape[2], pitch = x.shape[2], row, column, y, r, left
    for row in range((stop - start + TILE_ROWS - 1) // TILE_ROWS):
        y = min(start + row * TILE_ROWS, stop - TILE_ROWS)
        for column in range((width + lanes - 1) // lanes):
            left = min(column * lanes, width - lanes)
            for r in range(h.shape[0]):
                slide_tile(
                    &x[0, y, left], x.shape[1] * pitch, pitch, &h[r, 0, 0, 0], h.shape[1], h.shape[2], h.shape[3],
                    &out[r, y, left], width,
                )


def slide(const real[:, :, ::1] x, const real[:, :, :, ::1] h, real[:, :, ::1] out, index start, index stop):
    """Fill rows `start:stop` of the valid responses, which must span at least one `TILE`."""
    with nogil:
        slide_rows(x, h, out, start, stop)


def interleave(const real[:, :, ::1] x, index top, index left, real[:, :, :] out, const index[::1] row_of):
    """Copy `x` from (top, left) on into the complex planes `out`, two channels to each, and pad with zeros.

    `out` is viewed as reals, each of its rows must be contiguous, and row y goes to `row_of[y]`.
    """
    cdef index count = min(out.shape[2] // 2, x.shape[2] - left), pair, y, i, filled
    cdef const real* first
    cdef const real* second
    cdef real* row
    cdef real present
    with nogil:
        for pair in range(out.shape[0]):
            present = 2 * pair + 1 < x.shape[0]
            for y in range(out.shape[1]):
                row, filled = &out[pair, row_of[y], 0], count if top + y < x.shape[1] else 0
                first, second = &x[2 * pair, top + y, left], &x[2 * pair + <index> present, top + y, left]
                for i in range(filled):
                    row[2 * i], row[2 * i + 1] = first[i], second[i] * present
                memset(row + 2 * filled, 0, (out.shape[2] - 2 * filled) * sizeof(real))


cdef inline void slide_spectra_tile(
    const real* x, index plane, index pairs, index taps, const real* h, index h_step, index filters,
    real* out, index out_step,
) noexcept nogil:
    """Complex sums for one frequency, kept as x times the real parts of h and x times the imaginary parts."""
    cdef index lanes = sizeof(vec) // sizeof(real), pair, tap, r, i
    cdef const real* weight = h
    cdef vec values[RUN]
    cdef vec by_real[2][RUN]
    cdef vec by_imag[2][RUN]
    for r in range(filters):
        for i in range(RUN):
            by_real[r][i] = by_imag[r][i] = splat(0)
    for pair in range(pairs):
        for i in range(RUN + 1):
            prefetch(x + (pair + 2) * plane + i * lanes)
        for tap in range(taps):
            for i in range(RUN):
                values[i] = load(<const float*> (x + pair * plane + 2 * tap + i * lanes))
            for r in range(filters):
                for i in range(RUN):
                    by_real[r][i] = add_scaled(by_real[r][i], values[i], weight[r * h_step])
                    by_imag[r][i] = add_scaled(by_imag[r][i], values[i], weight[r * h_step + 1])
            weight += 2
    for r in range(filters):
        for i in range(RUN):
            store(<float*> (out + r * out_step + i * lanes), add_turned(by_real[r][i], by_imag[r][i], <real> 1))


def slide_spectra(const real[:, :, ::1] x, const real[:, :, ::1] h, index taps, index width, real[:, :, ::1] out):
    """Correlate along rows that are each one vertical frequency. All arrays are complex, viewed as reals.

    `x` is (pairs, frequencies, columns), `h` (filters, frequencies, pairs * taps), and `out` (filters,
    frequencies, columns). `width` must be a multiple of `RUN_BYTES` of complex values.
    """
    cdef index run = RUN * sizeof(vec) // sizeof(real), plane = x.shape[1] * x.shape[2], f, r, column
    cdef index h_step = h.shape[1] * h.shape[2], out_step = out.shape[1] * out.shape[2]
    cdef const real* source
    with nogil:
        for f in range(x.shape[1]):
            for column in range(2 * width // run):
                source = &x[0, f, column * run]
                for r in range(0, h.shape[0] - 1, 2):
                    slide_spectra_tile(
                        source, plane, x.shape[0], taps, &h[r, f, 0], h_step, 2, &out[r, f, column * run], out_step
                    )
                if h.shape[0] & 1:
                    r = h.shape[0] - 1
                    slide_spectra_tile(source, plane, x.shape[0], taps, &h[r, f, 0], 0, 1, &out[r, f, column * run], 0)


cdef inline void multiply_tile(
    const real* a, index a_pitch, index count, const vec* b, index inner, real* out, index pitch, index room
) noexcept nogil:
    """Up to four rows of a complex product, one vector wide."""
    cdef index i, j
    cdef const real* rows[4]
    cdef vec by_real[4]
    cdef vec by_imag[4]
    for i in range(4):
        rows[i], by_real[i], by_imag[i] = a + min(i, count - 1) * a_pitch, splat(0), splat(0)
    for j in range(inner):
        for i in range(4):
            by_real[i] = add_scaled(by_real[i], b[j], rows[i][2 * j])
            by_imag[i] = add_scaled(by_imag[i], b[j], rows[i][2 * j + 1])
    for i in range(4):
        if i < count:
            store_within(<float*> (out + i * pitch), add_turned(by_real[i], by_imag[i], <real> -1), room)


def matmul(const real[:, :, ::1] a, const real[:, :, ::1] b, real[:, :, ::1] out, index inner, index columns):
    """`out[p, :, :columns] = a[p, :, :inner] @ b[p, :inner, :columns]`, for complex arrays viewed as reals.

    `a` or `b` may hold one matrix for all p, and `out` may be `b`.
    """
    cdef index floats = 2 * columns * sizeof(real) // 4, rows = out.shape[1], p, v, i, at
    cdef Scratch scratch = Scratch()
    cdef vec* strip = <vec*> scratch.take(inner * LANES)
    with nogil:
        for p in range(out.shape[0]):
            for v in range(vectors(floats)):
                at = v * sizeof(vec) // sizeof(real)
                for i in range(inner):
                    strip[i] = load_within(<const float*> &b[min(p, b.shape[0] - 1), i, at], floats - v * LANES)
                for i in range(0, rows, 4):
                    multiply_tile(
                        &a[min(p, a.shape[0] - 1), i, 0], a.shape[2], rows - i, strip, inner,
                        &out[p, i, at], out.shape[2], floats - v * LANES,
                    )


def real_parts(const real[:, :, ::1] z, const index[::1] row_of, double scale, real[:, :, :] out):
    """Copy the scaled real parts of complex planes, viewed as reals, into `out`, whose rows are contiguous."""
    cdef index p, y, i
    cdef const real* source
    cdef real* row
    with nogil:
        for p in range(out.shape[0]):
            for y in range(out.shape[1]):
                source, row = &z[p, row_of[y], 0], &out[p, y, 0]
                for i in range(out.shape[2]):
                    row[i] = source[2 * i] * <real> scale


def sum_products(const real[:, ::1] x, const real[:, :, ::1] h, real[:, ::1] out):
    """`out[r] = sum over k of x[k] * conj(h[r, k])`, for complex rows viewed as pairs of reals."""
    cdef index r, k, i
    cdef const real* a
    cdef const real* b
    cdef real* total
    with nogil:
        for r in range(h.shape[0]):
            total = &out[r, 0]
            memset(total, 0, out.shape[1] * sizeof(real))
            for k in range(x.shape[0]):
                a, b = &x[k, 0], &h[r, k, 0]
                for i in range(x.shape[1] // 2):
                    total[2 * i], total[2 * i + 1] = (
                        total[2 * i] + a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1],
                        total[2 * i + 1] + a[2 * i + 1] * b[2 * i] - a[2 * i] * b[2 * i + 1],
                    )
