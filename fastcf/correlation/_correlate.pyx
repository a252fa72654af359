"""Sliding filters directly, and normalising responses."""

include "_runtime/_vector.pxi"
include "_runtime/_buffers.pxi"
include "correlation/_normalise.pxi"

cdef enum:
    TILE_ROWS = 8

TILE = (TILE_ROWS, LANES)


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


cdef inline vec slide_tile(
    const real* x, index plane, index pitch, const real* h, index channels, index m, index n,
    real* out, index out_pitch,
) noexcept nogil:
    """Returns zeros if the results are finite, and otherwise NaN."""
    cdef index dy, whole = m - m % 4
    cdef vec sums[TILE_ROWS]
    cdef vec flags = splat(0)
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
        flags = add_scaled(flags, sums[dy], <real> 0)
    return flags


cdef int slide(View* operands, real* precision) noexcept nogil:
    """(x, h, out, pieces): fill these rows of tiles of the valid responses, which span at least one `TILE`.

    `h`, `out` and the rows of `x` are contiguous. Results that are not finite are refused.
    """
    cdef View x = operands[0], h = operands[1], out = operands[2], pieces = operands[3]
    # A tile is one vector wide and lives in registers. The last in each direction overlaps its neighbour.
    cdef index lanes = sizeof(vec) // sizeof(real), width = out.shape[3], piece, sample, column, y, r, left
    cdef index plane = x.strides[1] // sizeof(real), pitch = x.strides[2] // sizeof(real)
    cdef index pieces_a_sample = (out.shape[2] + TILE_ROWS - 1) // TILE_ROWS
    cdef vec flags = splat(0), tile_flags
    for piece in range(<index> pieces.data, <index> pieces.data + pieces.shape[0]):
        sample = piece // pieces_a_sample
        y = min(piece % pieces_a_sample * TILE_ROWS, out.shape[2] - TILE_ROWS)
        for column in range((width + lanes - 1) // lanes):
            left = min(column * lanes, width - lanes)
            for r in range(h.shape[0]):
                tile_flags = slide_tile(
                    <const real*> row_at(&x, sample, 0) + y * pitch + left, plane, pitch,
                    <const real*> row_at(&h, r, 0), h.shape[1], h.shape[2], h.shape[3],
                    <real*> row_at(&out, sample, r) + y * width + left, width,
                )
                flags = add_scaled(flags, tile_flags, <real> 1)
    return GO_ON if sum_lanes(flags) == 0 else REFUSE


cdef dict kernels(real like):
    return {"slide": <size_t> &slide[real], "normalise": <size_t> &normalise[real]}


KERNELS = {32: kernels(<float> 1), 64: kernels(<double> 1)}
