# Moving planes between the caller's arrays and scratch, checking their values on the way.

from libc.float cimport DBL_MAX, FLT_MAX

cdef enum:
    PREFETCH_BYTES = 4096


cdef struct Grid:  # as in _tiles.py
    index rows, columns, row_step, column_step, top, left


cdef struct Place:  # of one tile of one channel
    index sample, channel, top, left


cdef inline void locate(Place* place, const Grid* grid, index channels, index number) noexcept nogil:
    cdef index tile = number // channels
    place.channel = number % channels
    place.sample = tile // (grid.rows * grid.columns)
    place.top = grid.top + tile // grid.columns % grid.rows * grid.row_step
    place.left = grid.left + tile % grid.columns * grid.column_step


cdef inline void advance(Place* place, const Grid* grid, index channels, index number) noexcept nogil:
    place.channel += 1
    if place.channel == channels:
        locate(place, grid, channels, number)


cdef inline ivec magnitude_bits(vec values, real like) noexcept nogil:
    """They order as the magnitudes do, with NaN last. A double counts by its upper half."""
    if real is float:
        return <ivec> vabs(values)
    else:
        return <ivec> values & ~<ivec> scaled(splat(0), <double> -1) & ~<ivec> alternate(all_bits(), splat(0), <float> 1)


cdef inline vec all_bits() noexcept nogil:
    return <vec> ~<ivec> splat(0)


cdef inline bint any_negative(ivec values) noexcept nogil:
    return greater_lanes(splat(0), to_float(values)) != 0


cdef inline real value_at(const char* source, index itemsize, real like) noexcept nogil:
    if itemsize == sizeof(real):
        return (<const real*> source)[0]
    if itemsize == 4:
        return (<const float*> source)[0]
    return (<const uint8_t*> source)[0] if itemsize == 1 else (<const uint16_t*> source)[0]


cdef struct Source:
    index itemsize, row_step, step  # in bytes
    const char* end  # up to here, whole vectors can be read
    ivec limit, excess  # a lane of `excess` turns negative once a value has passed the limit


cdef inline void load_run(Source* source, const char* at, index count, float* row, real like) noexcept nogil:
    """Copy `count` values, and fill the last vector with zeros."""
    cdef index lanes = sizeof(vec) // sizeof(real), stride = lanes * source.itemsize, itemsize = source.itemsize, x
    cdef index floats = count * sizeof(real) // 4, readable = 0, v
    cdef index ahead = PREFETCH_BYTES if count * itemsize > PREFETCH_BYTES else 4 * source.row_step
    cdef vec values
    if source.step == itemsize and (real is float or itemsize >= 4):
        readable = vectors(floats) - (at + vectors(floats) * stride > source.end)
    for x in range(readable * lanes, count):
        (<real*> row)[x] = value_at(at + x * source.step, itemsize, like)
    for v in range(vectors(floats)):
        prefetch(at + v * stride + ahead)
        values = load_as(at + v * stride, itemsize, like) if v < readable else load(row + v * LANES)
        values = first_lanes(values, floats - v * LANES)
        source.excess |= source.limit - magnitude_bits(values, like)
        store(row + v * LANES, values)


cdef inline void load_plane(
    Source* source, const char* data, index height, index width, index top, index left,
    const View* space, index plane, real like,
) noexcept nogil:
    """Fill a plane of `space` from (`top`, `left`) of a plane at `data`, with zeros where that has nothing."""
    cdef index size = sizeof(real) // 4, floats = floats_in(space, 2), pitch = space.strides[1] // 4, y
    cdef index first_row = min(max(-top, 0), space.shape[1]), first = min(max(-left, 0), space.shape[2])
    cdef index rows = min(height - top, space.shape[1]) - first_row, count = min(width - left, space.shape[2]) - first
    cdef float* row = row_at(space, plane, 0)
    if rows <= 0 or count <= 0:
        rows = 0
    data += (top + first_row) * source.row_step + (left + first) * source.step
    clear(row, 0, first_row * pitch)
    row += first_row * pitch
    if rows and count * size == pitch and source.row_step == count * source.step:  # the rows are one run
        load_run(source, data, rows * count, row, like)
    else:
        for y in range(rows):
            clear(row + y * pitch, 0, first * size)
            load_run(source, data + y * source.row_step, count, row + y * pitch + first * size, like)
            clear(row + y * pitch, first * size + vectors(count * size) * LANES, floats)
    clear(row, rows * pitch, (space.shape[1] - first_row) * pitch)


cdef inline void describe(Source* source, const View* planes, real limit) noexcept nogil:
    source.itemsize, source.row_step, source.step = planes.itemsize, planes.strides[2], planes.strides[3]
    source.end = planes.data + planes.itemsize
    for axis in range(4):
        source.end += max((planes.shape[axis] - 1) * planes.strides[axis], 0)
    source.limit = magnitude_bits(filled(limit), limit)
    source.excess = <ivec> splat(0)


cdef inline int load_each(const View* operands, index itemsize, real like) noexcept nogil:
    cdef View planes = operands[0], numbers = operands[1], space = operands[3]
    cdef const Grid* grid = <const Grid*> operands[2].data
    cdef index first = <index> numbers.data, p
    cdef Place place
    cdef Source source
    describe(&source, &planes, <real> number(&operands[4]))
    source.itemsize = itemsize
    locate(&place, grid, planes.shape[1], first)
    for p in range(space.shape[0]):
        load_plane(
            &source, <char*> row_at(&planes, place.sample, place.channel),
            planes.shape[2] if p < numbers.shape[0] else 0, planes.shape[3], place.top, place.left, &space, p, like,
        )
        advance(&place, grid, planes.shape[1], first + p + 1)
    return REFUSE if any_negative(source.excess) else GO_ON


cdef int load_tiles(View* operands) noexcept nogil:
    """(planes, numbers, grid, space, limit), as `fft` of _tiles.py has them."""
    cdef index itemsize = operands[0].itemsize
    if operands[3].itemsize == 8:
        return load_each(operands, itemsize, <double> 1)
    # The commonest type gets a loop of its own, without the tests for the others.
    return load_each(operands, 4, <float> 1) if itemsize == 4 else load_each(operands, itemsize, <float> 1)


cdef inline void load_from_list(const View* operands, real zero) noexcept nogil:
    cdef View numbers = operands[1], space = operands[3], stack
    cdef index channels = operands[2].shape[0], first = <index> numbers.data, p
    cdef Source source
    for p in range(space.shape[0]):
        stack = (<const View*> operands[0].data)[(first + min(p, numbers.shape[0] - 1)) // channels]
        describe(&source, &stack, zero)
        load_plane(
            &source, <char*> row_at(&stack, 0, (first + p) % channels),
            stack.shape[2] if p < numbers.shape[0] else 0, stack.shape[3], 0, 0, &space, p, zero,
        )


cdef int load_listed(View* operands) noexcept nogil:
    """(views, numbers, channels, space): as `load_tiles`, from a table of (1, K, h, w) views, and unchecked."""
    if operands[3].itemsize == 4:
        load_from_list(operands, <float> 0)
    else:
        load_from_list(operands, <double> 0)
    return GO_ON


cdef inline int store_each(const View* operands, real limit) noexcept nogil:
    cdef View planes = operands[0], numbers = operands[1], space = operands[3]
    cdef const Grid* grid = <const Grid*> operands[2].data
    cdef index first = <index> numbers.data, p, rows, floats, y, v
    cdef ivec most = magnitude_bits(filled(limit), limit), excess = <ivec> splat(0)
    cdef const float* source
    cdef float* row
    cdef vec values
    cdef Place place
    locate(&place, grid, planes.shape[1], first)
    for p in range(numbers.shape[0]):
        rows = min(grid.row_step, planes.shape[2] - place.top)
        floats = min(grid.column_step, planes.shape[3] - place.left) * sizeof(real) // 4
        if 4 * floats == planes.strides[2] == space.strides[1]:  # the rows are one run
            rows, floats = 1, rows * floats
        for y in range(rows):
            source = row_at(&space, p, y)
            row = row_at(&planes, place.sample, place.channel)
            row += ((place.top + y) * planes.strides[2] + place.left * sizeof(real)) // 4
            for v in range(vectors(floats)):
                values = first_lanes(load(source + v * LANES), floats - v * LANES)
                excess |= most - magnitude_bits(values, limit)
                store_within(row + v * LANES, values, floats - v * LANES)
        advance(&place, grid, planes.shape[1], first + p + 1)
    return REFUSE if any_negative(excess) else GO_ON


cdef int store_tiles(View* operands) noexcept nogil:
    """(planes, numbers, grid, space), as `inverse_fft` of _tiles.py has them."""
    return store_each(operands, <float> FLT_MAX) if operands[3].itemsize == 4 else store_each(operands, <double> DBL_MAX)


cdef int clear_rows(View* operands) noexcept nogil:
    """(planes): fill with zeros, and the gaps between the rows too."""
    for p in range(operands.shape[0]):
        clear(row_at(operands, p, 0), 0, operands.shape[1] * operands.strides[1] // 4)
    return GO_ON
