# Moving planes between the caller's arrays and scratch, checking their values on the way.

from libc.float cimport DBL_MAX, FLT_MAX

cdef enum:
    PREFETCH_BYTES = 16384


cdef struct Grid:  # as in _tiles.py
    index rows, columns, row_step, column_step, top, left


cdef struct Tile:  # of one channel of a stack
    char* plane
    index channel, top, left


cdef struct Source:
    index itemsize, row_step, step, ahead  # in bytes
    const char* end  # up to here, whole vectors can be read
    ivec limit, excess  # a lane of `excess` turns negative once a value has passed the limit


cdef inline void move_to(Tile* tile, const View* stack, const Grid* grid, index number, bint is_next) noexcept nogil:
    if is_next and tile.channel + 1 < stack.shape[1]:  # spares the divisions, which take as long as a small plane
        tile.channel += 1
        tile.plane += stack.strides[1]
        return
    cdef index place = number // stack.shape[1]
    tile.channel = number % stack.shape[1]
    tile.plane = <char*> row_at(stack, place // (grid.rows * grid.columns), tile.channel)
    tile.top = grid.top + place // grid.columns % grid.rows * grid.row_step
    tile.left = grid.left + place % grid.columns * grid.column_step


cdef inline ivec magnitude_bits(vec values, real like) noexcept nogil:
    """They order as the magnitudes do, with NaN last. A double counts by its upper half."""
    return <ivec> vabs(values if real is float else alternate(splat(0), values, <float> 1))


cdef inline int outcome_of(ivec excess) noexcept nogil:
    return REFUSE if greater_lanes(splat(0), to_float(excess)) else GO_ON


cdef inline real value_at(const char* source, index itemsize, real like) noexcept nogil:
    if itemsize >= 4:
        return (<const float*> source)[0] if itemsize == 4 else (<const real*> source)[0]
    return (<const uint8_t*> source)[0] if itemsize == 1 else (<const uint16_t*> source)[0]


cdef inline Source source_of(const View* stack, index itemsize, index columns, real limit) noexcept nogil:
    cdef Source source
    source.itemsize, source.row_step, source.step = itemsize, stack.strides[2], stack.strides[3]
    source.ahead = source.row_step * (PREFETCH_BYTES // (min(stack.shape[3], columns) * itemsize) + 1)
    source.end = stack.data + itemsize
    for axis in range(4):
        source.end += max((stack.shape[axis] - 1) * stack.strides[axis], 0)
    source.limit, source.excess = magnitude_bits(filled(limit), limit), <ivec> splat(0)
    return source


cdef inline void copy_checked(Source* source, vec values, float* to, real like) noexcept nogil:
    source.excess |= source.limit - magnitude_bits(values, like)
    store(to, values)


cdef inline void load_rows(
    Source* source, const char* data, index rows, index count, float* to, index pitch, real like
) noexcept nogil:
    """Copy rows of `count` values, and fill the last vector of each with zeros."""
    cdef index floats = count * sizeof(real) // 4, last = vectors(floats) - 1, y, v, x
    cdef index stride = sizeof(vec) // sizeof(real) * source.itemsize
    cdef bint is_plain = source.step == source.itemsize and (real is float or source.itemsize >= 4)
    cdef vec values
    for y in range(rows):
        for v in range(last if is_plain else 0):
            prefetch(data + v * stride + source.ahead)
            copy_checked(source, load_as(data + v * stride, source.itemsize, like), to + v * LANES, like)
        if is_plain and data + (last + 1) * stride <= source.end:
            prefetch(data + last * stride + source.ahead)
            values = first_lanes(load_as(data + last * stride, source.itemsize, like), floats - last * LANES)
            copy_checked(source, values, to + last * LANES, like)
        else:
            for x in range(last * LANES * 4 // sizeof(real) if is_plain else 0, count):
                (<real*> to)[x] = value_at(data + x * source.step, source.itemsize, like)
            for v in range(last if is_plain else 0, last + 1):
                copy_checked(source, first_lanes(load(to + v * LANES), floats - v * LANES), to + v * LANES, like)
        data, to = data + source.row_step, to + pitch


cdef inline void load_tile(
    Source* source, Tile tile, const View* stack, const View* space, index p, real like
) noexcept nogil:
    """Fill plane `p` of `space`, with zeros where the tile lies outside the stack."""
    cdef index size = sizeof(real) // 4, pitch = space.strides[1] // 4
    cdef index top = max(-tile.top, 0), left = max(-tile.left, 0)
    cdef index rows = min(stack.shape[2] - tile.top, space.shape[1]) - top
    cdef index count = min(stack.shape[3] - tile.left, space.shape[2]) - left
    cdef const char* data = tile.plane + (tile.top + top) * source.row_step + (tile.left + left) * source.step
    if rows < space.shape[1] or count < space.shape[2]:
        clear(row_at(space, p, 0), 0, space.shape[1] * pitch)
    if count * size == pitch and source.row_step == count * source.step:  # the rows are one run
        rows, count = min(rows, 1), rows * count
    load_rows(source, data, rows if count > 0 else 0, count, row_at(space, p, top) + left * size, pitch, like)


cdef inline int load_typed(const View* operands, index itemsize, real limit) noexcept nogil:
    cdef View stack = operands[0], numbers = operands[1], space = operands[3]
    cdef Source source = source_of(&stack, itemsize, space.shape[2], limit)
    cdef index p
    cdef Tile tile
    for p in range(numbers.shape[0]):
        move_to(&tile, &stack, <const Grid*> operands[2].data, <index> numbers.data + p, p > 0)
        load_tile(&source, tile, &stack, &space, p, limit)
    return outcome_of(source.excess)


cdef int load_tiles(View* operands, real* precision) noexcept nogil:
    """(stack, numbers, grid, space, limit). The commonest type has a loop of its own, free of tests for others."""
    if operands.itemsize == 4:
        return load_typed(operands, 4, <real> number(&operands[4]))
    return load_typed(operands, operands.itemsize, <real> number(&operands[4]))


cdef int load_listed(View* operands, real* precision) noexcept nogil:
    """As `load_tiles`, but the first operand is a table of the views of one stack each, which has all channels."""
    cdef const View* stacks = <const View*> operands[0].data
    cdef View one[5]
    cdef index first = <index> operands[1].data, p
    memcpy(one, operands, sizeof(one))
    for p in range(operands[1].shape[0]):
        one[0] = stacks[(first + p) // stacks.shape[1]]
        one[1].data, one[1].shape[0] = <char*> ((first + p) % stacks.shape[1]), 1
        one[3].data = <char*> row_at(&operands[3], p, 0)
        load_tiles(one, precision)
    return GO_ON


cdef int store_tiles(View* operands, real* precision) noexcept nogil:
    """(stack, numbers, grid, space). The stack has contiguous rows."""
    cdef View stack = operands[0], numbers = operands[1], space = operands[3]
    cdef const Grid* grid = <const Grid*> operands[2].data
    cdef real limit = FLT_MAX if real is float else DBL_MAX
    cdef ivec most = magnitude_bits(filled(limit), limit), excess = <ivec> splat(0)
    cdef index rows, floats, p, y, v
    cdef float* row
    cdef vec values
    cdef Tile tile
    for p in range(numbers.shape[0]):
        move_to(&tile, &stack, grid, <index> numbers.data + p, p > 0)
        rows = min(grid.row_step, stack.shape[2] - tile.top)
        floats = min(grid.column_step, stack.shape[3] - tile.left) * sizeof(real) // 4
        if 4 * floats == stack.strides[2] == space.strides[1]:  # the rows are one run
            rows, floats = 1, rows * floats
        for y in range(rows):
            row = <float*> (tile.plane + (tile.top + y) * stack.strides[2] + tile.left * sizeof(real))
            for v in range(vectors(floats)):
                values = first_lanes(load(row_at(&space, p, y) + v * LANES), floats - v * LANES)
                excess |= most - magnitude_bits(values, limit)
                store_within(row + v * LANES, values, floats - v * LANES)
    return outcome_of(excess)


cdef int clear_planes(View* operands, real* precision) noexcept nogil:
    for p in range(operands.shape[0]):
        clear(row_at(operands, p, 0), 0, operands.shape[1] * operands.strides[1] // 4)
    return GO_ON


cdef int gather(View* operands, real* precision) noexcept nogil:
    """(source, order, numbers, out): copy the planes ``order[numbers]`` of spectra, which may be narrower."""
    cdef View source = operands[0], out = operands[3]
    cdef const index* order = <const index*> operands[1].data + <index> operands[2].data
    cdef index step = sizeof(vec) // sizeof(real) * source.itemsize, block, p, v
    cdef const char* entry
    for block in range(out.shape[0]):
        for p in range(operands[2].shape[0]):
            entry = <const char*> row_at(&source, block, order[p])
            for v in range(vectors(2 * BLOCK * sizeof(real) // 4)):
                store(row_at(&out, block, p) + v * LANES, load_as(entry + v * step, source.itemsize, <real> 1))
    return GO_ON


cdef inline int multiply_typed(const View* operands, index itemsize, real limit) noexcept nogil:
    cdef View stack = operands[0], numbers = operands[1], matrix = operands[3], out = operands[4]
    cdef index part = BLOCK * sizeof(real) // 4, p, block, lane, y, x
    cdef const float* weights
    cdef vec values, real_parts, imag_parts
    cdef ivec most = magnitude_bits(filled(limit), limit), excess = <ivec> splat(0)
    cdef Tile tile
    for p in range(numbers.shape[0]):
        move_to(&tile, &stack, <const Grid*> operands[2].data, <index> numbers.data + p, p > 0)
        for block in range(out.shape[0]):
            for lane in range(vectors(part)):
                weights, real_parts, imag_parts = row_at(&matrix, block, 0) + lane * LANES, splat(0), splat(0)
                for y in range(stack.shape[2]):
                    for x in range(stack.shape[3]):
                        values = filled(value_at(tile.plane + y * stack.strides[2] + x * stack.strides[3], itemsize, limit))
                        excess |= most - magnitude_bits(values, limit)
                        real_parts = add_product(real_parts, values, load(weights), <real> 1)
                        imag_parts = add_product(imag_parts, values, load(weights + part), <real> 1)
                        weights += 2 * part
                store(row_at(&out, block, p) + lane * LANES, real_parts)
                store(row_at(&out, block, p) + lane * LANES + part, imag_parts)
    return outcome_of(excess)


cdef int multiply_planes(View* operands, real* precision) noexcept nogil:
    """(stack, numbers, grid, matrix, out, limit): each whole plane times the spectra of its unit impulses."""
    if operands.itemsize == 4:
        return multiply_typed(operands, 4, <real> number(&operands[5]))
    return multiply_typed(operands, operands.itemsize, <real> number(&operands[5]))
