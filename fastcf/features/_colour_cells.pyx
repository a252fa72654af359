"""Mean colours of 4x4 cells, and the histogram bins of their 2x2 quarters, in one pass; and look-ups by bin."""

from libc.stdint cimport uint16_t

ctypedef Py_ssize_t index


cdef inline float quarter_mean(const float* pixel, index colours, index pitch) noexcept nogil:
    return <float> 0.25 * ((pixel[0] + pixel[colours]) + (pixel[pitch] + pixel[pitch + colours]))


cdef inline int level(float value, int levels) noexcept nogil:
    cdef float scaled = value * levels
    cdef float highest = levels - 1
    return <int> min(max(scaled, <float> 0), highest)


def fill(const float[:, :, ::1] image, int levels, float[:, :, ::1] means, uint16_t[:, ::1] bins):
    """`means` is (3, rows, columns) and `bins` twice as tall and wide. The outer ring of cells is skipped."""
    cdef index colours = image.shape[2], pitch = image.shape[1] * colours
    cdef index colour_step = 1 if colours == 3 else 0
    cdef index row, column, quarter, y, x
    cdef float red, green, blue, red_sum, green_sum, blue_sum
    cdef const float* pixel
    with nogil:
        for row in range(means.shape[1]):
            for column in range(means.shape[2]):
                red_sum = green_sum = blue_sum = 0
                for quarter in range(4):
                    y = 2 * row + quarter // 2
                    x = 2 * column + quarter % 2
                    pixel = &image[4 + 2 * y, 4 + 2 * x, 0]
                    red = quarter_mean(pixel, colours, pitch)
                    green = quarter_mean(pixel + colour_step, colours, pitch)
                    blue = quarter_mean(pixel + 2 * colour_step, colours, pitch)
                    bins[y, x] = (level(red, levels) * levels + level(green, levels)) * levels + level(blue, levels)
                    red_sum += red
                    green_sum += green
                    blue_sum += blue
                means[0, row, column] = (red_sum + green_sum + blue_sum) * <float> (1.0 / 12)
                means[1, row, column] = (red_sum - green_sum) * <float> 0.25
                means[2, row, column] = (red_sum + green_sum - 2 * blue_sum) * <float> 0.125


def look_up(const uint16_t[:, ::1] bins, const float[::1] table, float[:, ::1] out):
    """Fill each cell of `out` with the mean of `table` over the bins of its quarters."""
    cdef index row, column
    cdef const uint16_t* upper
    cdef const uint16_t* lower
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            upper = &bins[2 * row, 2 * column]
            lower = &bins[2 * row + 1, 2 * column]
            out[row, column] = <float> 0.25 * (table[upper[0]] + table[lower[0]] + table[upper[1]] + table[lower[1]])
