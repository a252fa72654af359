# A small matrix product at each frequency.


cdef struct Steps:  # in bytes, through the planes of a matrix
    index row, column


cdef inline Steps steps_of(index rows, index columns, index itemsize, bint is_transposed) noexcept nogil:
    cdef index entry = 2 * BLOCK * itemsize
    return Steps(entry, entry * rows) if is_transposed else Steps(entry * columns, entry)


cdef inline void multiply_rows(
    const char* x, Steps steps, const char* v, char* out, index out_row,
    index rows, index inner, index itemsize, real one,
) noexcept nogil:
    """Up to three rows of x times the conjugate of one of v. `x` and `out` have items of `itemsize`."""
    cdef index part = BLOCK * itemsize, v_part = BLOCK * sizeof(real), g, j, i
    cdef vec sums[3][4]
    cdef vec a
    for g in range(rows):
        sums[g][0] = sums[g][1] = sums[g][2] = sums[g][3] = splat(0)
    for j in range(inner):
        for g in range(rows):
            for i in range(4):
                a = load_as(x + g * steps.row + j * steps.column + i % 2 * part, itemsize, one)
                sums[g][i] = add_product(sums[g][i], a, load(<const float*> (v + (2 * j + i // 2) * v_part)), one)
    for g in range(rows):
        store_as(out + g * out_row, itemsize, add_scaled(sums[g][0], sums[g][3], one), one)
        store_as(out + g * out_row + part, itemsize, add_scaled(sums[g][1], sums[g][2], -one), one)


cdef inline void multiply_blocks(const View* operands, index itemsize, real one) noexcept nogil:
    cdef View x = operands[0], v = operands[1], out = operands[2]
    cdef index inner = operands[3].shape[0], rows = x.shape[1] // inner, columns = v.shape[1] // inner
    cdef index lanes = sizeof(vec) // sizeof(real), block, lane, r, g
    cdef Steps a = steps_of(rows, inner, itemsize, operands[4].shape[0])
    cdef Steps b = steps_of(rows, columns, itemsize, operands[5].shape[0])
    cdef char* left
    cdef char* right
    cdef char* to
    for block in range(x.shape[0]):
        for lane in range(BLOCK // lanes):
            left = <char*> row_at(&x, block, 0) + lane * lanes * itemsize
            for r in range(columns):
                right = <char*> row_at(&v, block, r * inner) + lane * sizeof(vec)
                to = <char*> row_at(&out, block, 0) + r * b.column + lane * lanes * itemsize
                for g in range(0, rows - 2, 3):
                    multiply_rows(left + g * a.row, a, right, to + g * b.row, b.row, 3, inner, itemsize, one)
                for g in range(rows - rows % 3, rows):
                    multiply_rows(left + g * a.row, a, right, to + g * b.row, b.row, 1, inner, itemsize, one)


cdef int conjugate_products(View* operands, real* precision) noexcept nogil:
    """(x, v, out, inner, transpose_x, transpose_out), as in _products.py."""
    if operands.itemsize == 4:
        multiply_blocks(operands, 4, <real> 1)
    else:
        multiply_blocks(operands, sizeof(real), <real> 1)
    return GO_ON
