"""Correlation without Numba: sliding a filter directly, and summing products of spectra."""

include "_vector.pxi"

ctypedef fused real:
    float
    double

cdef enum:
    TILE_ROWS = 8

TILE = (TILE_ROWS, LANES)


cdef inline vec add_scaled(vec total, vec value, real weight) noexcept nogil:
    if real is float:
        return total + value * weight
    else:
        return <vec> (<dvec> total + <dvec> value * weight)  # these casts keep the bits


cdef inline void add_taps(
    vec* sums, const real* x, index pitch, const real* h, index h_pitch, index taps
) noexcept nogil:
    """Add `taps` filter values of one column. Each vector of `x` that is loaded serves up to `taps` rows."""
    cdef index row, tap
    cdef vec value
    cdef real weights[4]
    for tap in range(taps):
        weights[tap] = h[tap * h_pitch]
    for row in range(TILE_ROWS + taps - 1):
        value = (<const vec*> (x + row * pitch))[0]
        for tap in range(taps):
            if 0 <= row - tap < TILE_ROWS:
                sums[row - tap] = add_scaled(sums[row - tap], value, weights[tap])


cdef inline void slide_tile(
    const real* x, index plane, index pitch, const real* h, index channels, index m, index n,
    real* out, index out_pitch,
) noexcept nogil:
    cdef index k, dy, dx
    cdef const real* source
    cdef const real* weights
    cdef vec sums[TILE_ROWS]
    for dy in range(TILE_ROWS):
        sums[dy] = splat(0)
    for k in range(channels):
        for dy in range(0, m, 4):
            source, weights = x + k * plane + dy * pitch, h + (k * m + dy) * n
            if m - dy >= 4:
                for dx in range(n):
                    add_taps(sums, source + dx, pitch, weights + dx, n, 4)
            elif m - dy == 3:
                for dx in range(n):
                    add_taps(sums, source + dx, pitch, weights + dx, n, 3)
            elif m - dy == 2:
                for dx in range(n):
                    add_taps(sums, source + dx, pitch, weights + dx, n, 2)
            else:
                for dx in range(n):
                    add_taps(sums, source + dx, pitch, weights + dx, n, 1)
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
