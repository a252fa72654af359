"""The second stage's inner loops: describing crops, and multiplying rows by a fixed matrix."""

from libc.math cimport fabsf, sqrtf

include "_runtime/_vector.pxi"

cdef enum:
    TILE_ROWS = 6  # by two vectors: twelve sums, which leave room for the operands in sixteen registers
    HOG = 31

PANEL = 2 * LANES


cdef inline void multiply_tile(
    const float** rows, const float* panel, index depth, vec* left, vec* right
) noexcept nogil:
    cdef index k, r
    cdef vec a, b, value
    for r in range(TILE_ROWS):
        left[r] = right[r] = splat(0)
    for k in range(depth):
        a = load(panel + 2 * k * LANES)
        b = load(panel + (2 * k + 1) * LANES)
        for r in range(TILE_ROWS):
            value = splat(rows[r][k])
            left[r] += value * a
            right[r] += value * b


def multiply(const float[:, :] x, const float[:, :, ::1] panels, float[:, ::1] out):
    """out = x @ W. `panels` is (count, depth, PANEL): W's columns in groups. Each row of `x` is contiguous."""
    cdef index last = x.shape[0] - 1, p, tile, r, row, column
    cdef const float* rows[TILE_ROWS]
    cdef vec left[TILE_ROWS]
    cdef vec right[TILE_ROWS]
    with nogil:
        for p in range(panels.shape[0]):
            column = 2 * p * LANES
            for tile in range((last + TILE_ROWS) // TILE_ROWS):
                for r in range(TILE_ROWS):
                    rows[r] = &x[min(tile * TILE_ROWS + r, last), 0]  # the last tile repeats the last row
                multiply_tile(rows, &panels[p, 0, 0], panels.shape[1], left, right)
                for r in range(TILE_ROWS):
                    row = min(tile * TILE_ROWS + r, last)
                    store_within(&out[row, column], left[r], out.shape[1] - column)
                    if column + LANES < out.shape[1]:
                        store_within(&out[row, column + LANES], right[r], out.shape[1] - column - LANES)


cdef inline void split_colours(const float* pixels, index colours, index count, float* planes) noexcept nogil:
    """Four planes of `count` values: brightness, one left for its gradient, red less green, and yellow less blue."""
    cdef index i
    cdef float red, green, blue
    if colours == 1:
        memcpy(planes, pixels, count * sizeof(float))
        return
    for i in range(count):
        red, green, blue = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        planes[i] = <float> 0.299 * red + <float> 0.587 * green + <float> 0.114 * blue
        planes[2 * count + i] = red - green
        planes[3 * count + i] = <float> 0.5 * (red + green) - blue


cdef inline void gradient_sizes(const float* plane, index side, float* out) noexcept nogil:
    """Right for all but the outermost pixels."""
    cdef index i
    for i in range(side, side * (side - 1)):
        out[i] = fabsf(plane[i + 1] - plane[i - 1]) + fabsf(plane[i + side] - plane[i - side])


cdef inline void cell_sums(const float* plane, index cells, index cell, float* columns, float* out) noexcept nogil:
    """Sum the `cells` by `cells` squares that lie inside a ring of one more."""
    cdef index side = (cells + 2) * cell, i, j, k, v
    cdef vec down
    cdef float across
    for i in range(cells):
        for v in range(vectors(cells * cell)):
            down = splat(0)
            for k in range(cell):
                down += load(plane + ((i + 1) * cell + k) * side + cell + v * LANES)
            store(columns + v * LANES, down)
        for j in range(cells):
            across = 0
            for k in range(cell):
                across += columns[j * cell + k]
            out[i * cells + j] = across


cdef inline void remove_gain(float* sums, index count) noexcept nogil:
    """Divide four planes by the cell's brightness plus the window's, so that no scale of intensities is assumed."""
    cdef index i, plane
    cdef float level = 1e-20, gain
    for i in range(count):
        level += fabsf(sums[i]) / count
    for i in range(count):
        gain = 1 / (fabsf(sums[i]) + level)
        for plane in range(4):
            sums[plane * count + i] *= gain
        sums[count + i] = sqrtf(sums[count + i])


def describe(const float[:, :, :, ::1] crops, const float[:, :, :, ::1] hog, float[:, :, :, ::1] out):
    """Fill (n, 35, cells, cells): the root of `hog`, then each cell's brightness, contrast and two chromas."""
    cdef index side = crops.shape[1], cells = out.shape[2], area = side * side, count = cells * cells, n, i
    cdef Scratch scratch = Scratch()
    cdef float* planes = scratch.take(padded(4 * area))
    cdef float* columns = scratch.take(padded(side))
    cdef const float* source
    cdef float* target
    with nogil:
        for n in range(crops.shape[0]):
            source, target = &hog[n, 0, 0, 0], &out[n, 0, 0, 0]
            for i in range(HOG * count):
                target[i] = sqrtf(max(source[i], <float> 0))
            split_colours(&crops[n, 0, 0, 0], crops.shape[3], area, planes)
            gradient_sizes(planes, side, planes + area)
            for i in range(4):
                cell_sums(planes + i * area, cells, side // (cells + 2), columns, target + (HOG + i) * count)
            remove_gain(target + HOG * count, count)
