# A small matrix product at each frequency.

cdef enum:
    PRODUCT_COLUMNS = 1 + LANES // 16  # of a tile of two rows, whose sums fit in registers


cdef struct Strided:  # the entries of one vector of frequencies of a matrix, with steps in bytes
    char* data
    index row_step, column_step


cdef inline char* entry_of(Strided matrix, index row, index column) noexcept nogil:
    return matrix.data + row * matrix.row_step + column * matrix.column_step


cdef inline void multiply_entries(
    Strided x, Strided v, Strided out, index top, index left, index rows, index columns, index inner,
    index itemsize, real one,
) noexcept nogil:
    """`x` and `out` have items of `itemsize`."""
    cdef index part = BLOCK * itemsize, g, r, j, i
    cdef vec sums[2][2][4]
    cdef vec a[2]
    cdef vec b[2]
    for g in range(rows):
        for r in range(columns):
            for i in range(4):
                sums[g][r][i] = splat(0)
    for j in range(inner):
        for g in range(rows):
            for r in range(columns):
                for i in range(2):
                    a[i] = load_as(entry_of(x, top + g, j) + i * part, itemsize, one)
                    b[i] = load(<float*> (entry_of(v, left + r, j) + i * BLOCK * sizeof(real)))
                for i in range(4):
                    sums[g][r][i] = add_product(sums[g][r][i], a[i % 2], b[i // 2], one)
    for g in range(rows):
        for r in range(columns):
            a[0] = add_scaled(sums[g][r][0], sums[g][r][3], one)
            a[1] = add_scaled(sums[g][r][1], sums[g][r][2], -one)
            for i in range(2):
                if itemsize == sizeof(real):
                    store(<float*> (entry_of(out, top + g, left + r) + i * part), a[i])
                else:
                    store_narrowed(<float*> (entry_of(out, top + g, left + r) + i * part), <dvec> a[i])


cdef inline void multiply_columns(
    Strided x, Strided v, Strided out, index left, index rows, index columns, index inner, index itemsize, real one
) noexcept nogil:
    cdef index pair
    for pair in range(rows // 2):
        multiply_entries(x, v, out, 2 * pair, left, 2, columns, inner, itemsize, one)
    if rows % 2:
        multiply_entries(x, v, out, rows - 1, left, 1, columns, inner, itemsize, one)


cdef inline Strided strided(const View* spectra, index rows, index columns, bint is_transposed) noexcept nogil:
    cdef Strided matrix
    matrix.row_step = spectra.strides[1] * (1 if is_transposed else columns)
    matrix.column_step = spectra.strides[1] * (rows if is_transposed else 1)
    return matrix


cdef inline void multiply_blocks(const View* operands, index itemsize, real one) noexcept nogil:
    cdef index inner = operands[3].shape[0], lanes = sizeof(vec) // sizeof(real), block, lane, run
    cdef index rows = operands[0].shape[1] // inner, columns = operands[1].shape[1] // inner
    cdef Strided x = strided(&operands[0], rows, inner, operands[4].shape[0])
    cdef Strided v = strided(&operands[1], columns, inner, False)
    cdef Strided out = strided(&operands[2], rows, columns, operands[5].shape[0])
    for block in range(operands[0].shape[0]):
        for lane in range(BLOCK // lanes):
            x.data = <char*> row_at(&operands[0], block, 0) + lane * lanes * itemsize
            v.data = <char*> row_at(&operands[1], block, 0) + lane * sizeof(vec)
            out.data = <char*> row_at(&operands[2], block, 0) + lane * lanes * itemsize
            for run in range(columns // PRODUCT_COLUMNS):
                multiply_columns(x, v, out, run * PRODUCT_COLUMNS, rows, PRODUCT_COLUMNS, inner, itemsize, one)
            if columns % PRODUCT_COLUMNS:
                multiply_columns(x, v, out, columns - 1, rows, 1, inner, itemsize, one)


cdef int conjugate_products(View* operands) noexcept nogil:
    """(x, v, out, inner, transpose_x, transpose_out), as in _products.py."""
    if operands[1].itemsize == 4:
        multiply_blocks(operands, 4, <float> 1)
    elif operands[0].itemsize == 4:
        multiply_blocks(operands, 4, <double> 1)
    else:
        multiply_blocks(operands, 8, <double> 1)
    return GO_ON
