# Complex transforms of the columns of each plane, which come out as its rows. `_passes.py` chooses among them.

from cpython.pycapsule cimport PyCapsule_GetPointer

ctypedef void (*Execute)(void* plan, void* source, void* target) noexcept nogil

cdef struct Executable:  # pyFFTW's `fftw_exe`
    Execute execute
    void* plan
    void* source
    void* target

ctypedef Executable (*GetExecutable)(void* plan) noexcept

cdef enum:
    GET_EXECUTABLE = 3  # the place of `get_fftw_exe` among the methods in pyfftw.pxd
    COMBINE_ROWS = 16  # that stay in L1 while each of their vectors is combined


def executable(plan):
    """The fields of a pyFFTW plan's `fftw_exe`. A cimport would need `fftw3.h`, which its wheels lack."""
    cdef GetExecutable* methods = <GetExecutable*> PyCapsule_GetPointer(type(plan).__pyx_vtable__, NULL)
    cdef Executable found = methods[GET_EXECUTABLE](<void*> plan)
    return <size_t> found.execute, <size_t> found.plan, <size_t> found.source, <size_t> found.target


cdef int execute(View* operands) noexcept nogil:
    """(executable, source, target). Run on arrays of the caller's, one plan serves every thread."""
    cdef const Executable* found = <const Executable*> operands[0].data
    found.execute(found.plan, operands[1].data, operands[2].data)
    return GO_ON


cdef inline void combine_column(
    const char* source, const View* parts, index radix, const vec* weights,
    char* target, index target_step, index rows, index room, real one,
) noexcept nogil:
    cdef index part_step = parts.strides[1], step = parts.strides[2], y, j
    cdef vec by_real, by_imag, values
    cdef vec kept[16]
    for j in range(2, 2 * radix):
        kept[j] = weights[j]
    for y in range(rows):
        by_real = load(<const float*> (source + y * step))  # the first part's weight is 1
        by_imag = splat(0)
        for j in range(1, radix):
            values = load(<const float*> (source + y * step + j * part_step))
            by_real = add_product(by_real, values, kept[2 * j], one)
            by_imag = add_product(by_imag, values, kept[2 * j + 1], one)
        store_within(<float*> (target + y * target_step), as_complex(by_real, by_imag, one), room)


cdef inline void combine_rows(const View* operands, index radix, real one) noexcept nogil:
    cdef View parts = operands[0], out = operands[2]
    cdef index floats = floats_in(&parts, 3), p, run, top, v, x, s
    cdef const vec* weights
    for p in range(out.shape[0]):
        for run in range((out.shape[1] + COMBINE_ROWS - 1) // COMBINE_ROWS):
            top = run * COMBINE_ROWS
            weights = <const vec*> operands[1].data
            for v in range(vectors(floats)):
                x = max(min(v * LANES, floats - LANES), 0)  # the last vector overlaps its neighbour
                for s in range(radix):
                    combine_column(
                        <char*> (row_at(&parts, p, 0) + x) + top * parts.strides[2], &parts, radix, weights,
                        <char*> (row_at(&out, p, top) + s * floats + x), out.strides[1],
                        min(COMBINE_ROWS, out.shape[1] - top), floats, one,
                    )
                    weights += 2 * radix


cdef void combine_by_radix(const View* operands, real one) noexcept nogil:
    cdef index radix = operands[0].shape[1]
    if radix == 2:  # a constant radix keeps the weights in registers
        combine_rows(operands, 2, one)
    elif radix == 3:
        combine_rows(operands, 3, one)
    elif radix == 4:
        combine_rows(operands, 4, one)
    elif radix == 5:
        combine_rows(operands, 5, one)
    elif radix == 6:
        combine_rows(operands, 6, one)
    else:
        combine_rows(operands, 8, one)


cdef int combine(View* operands) noexcept nogil:
    """(parts, weights, out): join (P, radix, rows, short) transforms into (P, rows, radix * short) ones.

    For each vector of a part and each place that it goes to, `weights` has each part's real and imaginary vector.
    """
    if operands.itemsize == 8:
        combine_by_radix(operands, <float> 1)
    else:
        combine_by_radix(operands, <double> 1)
    return GO_ON


cdef inline void multiply_tile(
    const real* columns, index pitch, const vec* strip, index inputs, vec* products, real one
) noexcept nogil:
    """Four neighbouring columns times one vector of each row of the matrix."""
    cdef index i, j
    cdef vec by_real[4]
    cdef vec by_imag[4]
    for i in range(4):
        by_real[i] = by_imag[i] = splat(0)
    for j in range(inputs):
        for i in range(4):
            by_real[i] = add_scaled(by_real[i], strip[j], columns[j * pitch + 2 * i])
            by_imag[i] = add_scaled(by_imag[i], strip[j], columns[j * pitch + 2 * i + 1])
    for i in range(4):
        products[i] = as_complex(by_real[i], by_imag[i], one)


cdef void multiply_planes(View source, View matrix, View out, real one) noexcept nogil:
    cdef index floats = floats_in(&out, 2), pitch = source.strides[1] // sizeof(real), p, v, run, i
    cdef vec products[4]
    for p in range(out.shape[0]):
        for v in range(vectors(floats)):
            for run in range((out.shape[1] + 3) // 4):
                multiply_tile(
                    <const real*> row_at(&source, p, 0) + 8 * run, pitch,
                    <const vec*> row_at(&matrix, v, 0), matrix.shape[1], products, one,
                )
                for i in range(4):
                    store_within(row_at(&out, p, 4 * run + i) + v * LANES, products[i], floats - v * LANES)


cdef int matrix_pass(View* operands) noexcept nogil:
    """(source, matrix, out): ``out[p] = source[p].T @ matrix``, with the matrix in strips one vector wide."""
    if operands.itemsize == 8:
        multiply_planes(operands[0], operands[1], operands[2], <float> 1)
    else:
        multiply_planes(operands[0], operands[1], operands[2], <double> 1)
    return GO_ON
