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


def executable(plan):
    """The fields of a pyFFTW plan's `fftw_exe`. A cimport would need `fftw3.h`, which its wheels lack."""
    cdef GetExecutable* methods = <GetExecutable*> PyCapsule_GetPointer(type(plan).__pyx_vtable__, NULL)
    cdef Executable found = methods[GET_EXECUTABLE](<void*> plan)
    return <size_t> found.execute, <size_t> found.plan, <size_t> found.source, <size_t> found.target


cdef int execute(View* operands, real* precision) noexcept nogil:
    """(executable, source, target). Run on arrays of the caller's, one plan serves every thread."""
    cdef const Executable* found = <const Executable*> operands[0].data
    found.execute(found.plan, operands[1].data, operands[2].data)
    return GO_ON


cdef inline void combine_parts(View parts, const vec* weights, View out, index radix, real one) noexcept nogil:
    # With an even radix, two results half a row apart differ only in the sign of the odd parts.
    cdef index floats = floats_in(&parts, 3), groups = 2 - radix % 2, v, x, s, p, y, j
    cdef float* row
    cdef vec values, even, odd
    cdef vec kept[16]
    cdef vec sums[2][2]
    for v in range(vectors(floats)):
        x = max(min(v * LANES, floats - LANES), 0)  # the last vector overlaps its neighbour
        for s in range(radix // groups):
            for j in range(2, 2 * radix):
                kept[j] = weights[j]
            weights += 2 * radix
            for p in range(parts.shape[0] if s * floats + x < floats_in(&out, 2) else 0):
                for y in range(parts.shape[2]):
                    sums[0][0] = load(row_at(&parts, p, 0) + y * floats + x)  # the first part's weight is 1
                    sums[0][1] = sums[1][0] = sums[1][1] = splat(-0.0)
                    for j in range(1, radix):
                        values = load(row_at(&parts, p, j) + y * floats + x)
                        sums[j % groups][0] = add_product(sums[j % groups][0], values, kept[2 * j], one)
                        sums[j % groups][1] = add_product(sums[j % groups][1], values, kept[2 * j + 1], one)
                    even = sums[0][0] if radix == 2 else as_complex(sums[0][0], sums[0][1], one)
                    odd = as_complex(sums[1][0], sums[1][1], one)
                    row = row_at(&out, p, y) + s * floats + x
                    store_within(row, even if groups == 1 else add_scaled(even, odd, one), floats)
                    if groups == 2:
                        store_within(row + radix // 2 * floats, add_scaled(even, odd, -one), floats)


cdef int combine(View* operands, real* precision) noexcept nogil:
    """(parts, weights, out): join contiguous (P, radix, rows, short) transforms into (P, rows, radix * short) ones.

    For each vector of a part and each place that it goes to, `weights` has each part's real and imaginary vector.
    Only as many columns as `out` has are sure to be filled.
    """
    cdef index radix = operands.shape[1]
    cdef const vec* weights = <const vec*> operands[1].data
    if radix == 2:  # a constant radix keeps the weights in registers
        combine_parts(operands[0], weights, operands[2], 2, <real> 1)
    elif radix == 3:
        combine_parts(operands[0], weights, operands[2], 3, <real> 1)
    elif radix == 4:
        combine_parts(operands[0], weights, operands[2], 4, <real> 1)
    elif radix == 5:
        combine_parts(operands[0], weights, operands[2], 5, <real> 1)
    elif radix == 6:
        combine_parts(operands[0], weights, operands[2], 6, <real> 1)
    else:
        combine_parts(operands[0], weights, operands[2], 8, <real> 1)
    return GO_ON


cdef int matrix_pass(View* operands, real* precision) noexcept nogil:
    """(source, matrix, out): ``out[p] = source[p].T @ matrix``, with the matrix in strips one vector wide.

    If the strips do not span a row, the rest comes from their conjugates, which give the negative frequencies.
    """
    cdef View source = operands[0], matrix = operands[1], out = operands[2]
    cdef index floats = floats_in(&out, 2), p, v, run, i, j, x
    cdef bint is_halved = matrix.shape[0] < vectors(floats)
    cdef real one = 1
    cdef float* row
    cdef vec mirrored
    cdef const real* values
    cdef vec by_real[4]
    cdef vec by_imag[4]
    for p in range(out.shape[0]):
        for v in range(matrix.shape[0]):
            for run in range((out.shape[1] + 3) // 4):
                for i in range(4):
                    by_real[i] = by_imag[i] = splat(0)
                for j in range(matrix.shape[1]):
                    values = <const real*> row_at(&source, p, j) + 8 * run
                    for i in range(4):
                        by_real[i] = add_scaled(by_real[i], load(row_at(&matrix, v, j)), values[2 * i])
                        by_imag[i] = add_scaled(by_imag[i], load(row_at(&matrix, v, j)), values[2 * i + 1])
                for i in range(4):
                    row, x = row_at(&out, p, 4 * run + i), v * LANES
                    store_within(row + x, as_complex(by_real[i], by_imag[i], one), floats - x)
                    if is_halved:
                        x = floats + sizeof(real) // 2 - x - LANES
                        mirrored = permuted(as_complex(by_real[i], scaled(by_imag[i], -one), one), -1, -2, one)
                        store_within(row + x, alternate(mirrored, scaled(mirrored, -one), one), floats - x)
    return GO_ON
