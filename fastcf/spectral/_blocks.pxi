# Between the complex transform Z of a plane and the blocks of its spectrum. `_layout.py` says what they hold.
# The kernels take (z, twiddles, kept, spectra). Those that lead back are scaled so that the passes give the planes.
#
# If Z is of pairs of columns, E + iO, then E = (Z[f] + conj Z[-f]) / 2 and O = (Z[f] - conj Z[-f]) / 2i, and two
# frequencies of the plane are E + tO and E - tO, for the twiddle factor t of f's column.

cdef enum:
    BLOCK = 16  # as in _layout.py
    BLOCKS_AHEAD = 16  # that are fetched; a plane's blocks lie too far apart for the CPU to foresee them


cdef struct Half:  # of Z, with offsets in floats
    index count  # of floats that are kept
    index width, pitch
    index rows  # after which the row of -f wraps round; none in a single row
    index mirror  # the vector that ends with -f starts at this offset less that of f, once `wrap_round` has run


cdef inline Half half_of(const View* z, index kept) noexcept nogil:
    cdef index rows = z.shape[1] if z.shape[1] > 1 else 0, size = z.itemsize // 4, pitch = z.strides[1] // 4
    return Half(kept * size, z.shape[2] * size, pitch, rows, rows * pitch + (z.shape[2] + 1) * size - LANES)


cdef inline vec permuted(vec values, int keep, int flip, real like) noexcept nogil:
    """Item i comes from item ``i & keep ^ flip``."""
    cdef int32_t source[LANES]
    cdef int lane, size = sizeof(real) // 4
    for lane in range(LANES):
        source[lane] = ((lane // size & keep ^ flip) * size + lane % size) & (LANES - 1)
    return shuffle(values, (<ivec*> source)[0])


cdef inline void store_zipped(float* to, vec a, vec b, real like) noexcept nogil:
    """Two vectors of the items a[0], b[0], a[1], b[1] and so on."""
    cdef int32_t source[2 * LANES]
    cdef int lane, size = sizeof(real) // 4
    for lane in range(LANES):
        source[lane] = lane // size % 2 * LANES + lane // size // 2 * size + lane % size
        source[LANES + lane] = source[lane] + LANES // 2
    store(to, pick(a, b, (<ivec*> source)[0]))
    store(to + LANES, pick(a, b, (<ivec*> source)[1]))


cdef inline vec load_unzipped(const float* at, int parity, real like) noexcept nogil:
    """The even or the odd items of two vectors."""
    cdef int32_t source[LANES]
    cdef int lane, size = sizeof(real) // 4
    for lane in range(LANES):
        source[lane] = (lane // size * 2 + parity) * size + lane % size
    return pick(load(at), load(at + LANES), (<ivec*> source)[0])


cdef inline float* entry_at(const View* spectra, index v, index p, index ahead, real like) noexcept nogil:
    """Where the real parts of vector `v` of plane `p` lie. The imaginary parts are a block further."""
    cdef size_t vectors_a_block = BLOCK * sizeof(real) // sizeof(vec)
    cdef float* entry = row_at(spectra, v // vectors_a_block, p) + v % vectors_a_block * LANES
    prefetch(<char*> entry + ahead * spectra.strides[0])
    prefetch(<char*> entry + ahead * spectra.strides[0] + BLOCK * sizeof(real))
    return entry


cdef inline void put(float* entry, vec real_parts, vec imag_parts, index room, real spare) noexcept nogil:
    """Lanes past the last frequency get `spare`."""
    store(entry, real_parts if room >= LANES else if_greater(splat(room), lane_numbers(), real_parts, filled(spare)))
    store(entry + BLOCK * sizeof(real) // 4, first_lanes(imag_parts, room))


cdef inline void wrap_round(float* z, Half half, real like) noexcept nogil:
    """Repeat the first row after the last, and the first value of each row that mirrors one after that row's end."""
    cdef index v, y
    for v in range(vectors(half.width) if half.rows else 0):
        store(z + half.rows * half.pitch + v * LANES, load(z + v * LANES))
    for y in range(half.rows, (half.rows + 1) // 2 - 1, -1):
        memcpy(z + y * half.pitch + half.width, z + (y * half.pitch if y < half.rows else 0), 2 * sizeof(real))


cdef int split(View* operands, real* precision) noexcept nogil:
    cdef View z = operands[0], twiddles = operands[1], spectra = operands[3]
    cdef Half half = half_of(&z, operands[2].shape[0])
    cdef index at = 0, column = 0, p, v
    cdef real one = 1
    cdef const float* plane
    cdef vec cosines, sines, direct, mirrored, sums, differences, odd_real, odd_imag, real_parts, imag_parts
    for p in range(spectra.shape[1]):
        wrap_round(row_at(&z, p, 0), half, one)
    for v in range(vectors(spectra.shape[0] * BLOCK * sizeof(real) // 4)):
        cosines, sines = load(row_at(&twiddles, 0, 0) + column), load(row_at(&twiddles, 1, 0) + column)
        for p in range(spectra.shape[1]):
            plane = row_at(&z, p, 0)
            direct, mirrored = load(plane + at), permuted(load(plane + half.mirror - at), -1, -2, one)
            sums, differences = add_scaled(direct, mirrored, one), add_scaled(direct, mirrored, -one)
            odd_real, odd_imag = permuted(sums, -2, 1, one), permuted(differences, -2, 0, one)  # 2 Re O, -2 Im O
            real_parts = add_product(scaled(permuted(sums, -2, 0, one), one / 2), cosines, odd_real, one)
            imag_parts = add_product(scaled(permuted(differences, -2, 1, one), one / 2), sines, odd_real, one)
            put(
                entry_at(&spectra, v, p, BLOCKS_AHEAD, one),
                add_product(real_parts, sines, odd_imag, one), add_product(imag_parts, cosines, odd_imag, -one),
                half.count - v * LANES, (<const real*> plane)[0] + (<const real*> plane)[1],
            )
        if (v + 1) * LANES < half.count:
            at, column = at + LANES, column + LANES
            while column >= half.width:
                at, column = at + half.pitch - half.width, column - half.width
    return GO_ON


cdef int join(View* operands, real* precision) noexcept nogil:
    cdef View z = operands[0], twiddles = operands[1], spectra = operands[3]
    cdef Half half = half_of(&z, operands[2].shape[0])
    cdef index last = vectors(half.count) - 1, column = last * LANES % half.width, p, v, y
    cdef index at = last * LANES // half.width * half.pitch + column
    cdef real one = 1, weight = one / (z.shape[1] * z.shape[2])
    cdef const float* entry
    cdef vec cosines, sines, real_parts, imag_parts, real_swapped, imag_swapped, odd_real, odd_imag, sums, differences
    for v in range(last, -1, -1):  # the spare lanes of the last vector land on values that the others then repair
        cosines = scaled(load(row_at(&twiddles, 0, 0) + column), weight)
        sines = scaled(load(row_at(&twiddles, 1, 0) + column), weight)
        for p in range(spectra.shape[1]):
            entry = entry_at(&spectra, v, p, -BLOCKS_AHEAD, one)
            real_parts, imag_parts = load(entry), load(entry + BLOCK * sizeof(real) // 4)
            real_swapped, imag_swapped = permuted(real_parts, -1, 1, one), permuted(imag_parts, -1, 1, one)
            odd_real, odd_imag = add_scaled(real_parts, real_swapped, -one), add_scaled(imag_parts, imag_swapped, -one)
            sums = add_product(add_product(splat(0), cosines, odd_real, one), sines, odd_imag, one)
            differences = add_product(add_product(splat(0), sines, odd_real, one), cosines, odd_imag, -one)
            sums = alternate(scaled(add_scaled(real_parts, real_swapped, one), weight / 2), sums, one)
            differences = alternate(differences, scaled(add_scaled(imag_parts, imag_swapped, one), weight / 2), one)
            store(row_at(&z, p, 0) + half.mirror - at, permuted(add_scaled(sums, differences, -one), -1, -2, one))
            store_within(row_at(&z, p, 0) + at, add_scaled(sums, differences, one), half.count - v * LANES)
        at, column = at - LANES, column - LANES
        while column < 0:
            at, column = at - half.pitch + half.width, column + half.width
    for p in range(spectra.shape[1]):
        for y in range((half.rows + 1) // 2, half.rows):
            memcpy(row_at(&z, p, y), row_at(&z, p, y) + half.width, 2 * sizeof(real))
    return GO_ON


cdef int unzip(View* operands, real* precision) noexcept nogil:
    """If columns are not paired, Z is the spectrum itself."""
    cdef View z = operands[0], spectra = operands[3]
    cdef index count = operands[2].shape[0] * sizeof(real) // 4, p, v
    cdef const float* values
    for v in range(vectors(spectra.shape[0] * BLOCK * sizeof(real) // 4)):
        for p in range(spectra.shape[1]):
            values = row_at(&z, p, 0) + 2 * v * LANES
            put(
                entry_at(&spectra, v, p, BLOCKS_AHEAD, <real> 1), load_unzipped(values, 0, <real> 1),
                load_unzipped(values, 1, <real> 1), count - v * LANES, (<const real*> row_at(&z, p, 0))[0],
            )
    return GO_ON


cdef int zip_doubled(View* operands, real* precision) noexcept nogil:
    """Only the real part of the inverse is wanted, so a frequency counts twice in place of its missing negative."""
    cdef View z = operands[0], spectra = operands[3]
    cdef Half half = half_of(&z, operands[2].shape[0])
    cdef index count = half.count // 2, p, v, x
    cdef real weight = <real> 2 / (z.shape[1] * z.shape[2])
    cdef const float* entry
    cdef vec real_parts, imag_parts
    for p in range(spectra.shape[1]):
        for v in range(vectors(count)):
            entry = entry_at(&spectra, v, p, BLOCKS_AHEAD, weight)
            real_parts = first_lanes(scaled(load(entry), weight), count - v * LANES)
            imag_parts = first_lanes(scaled(load(entry + BLOCK * sizeof(real) // 4), weight), count - v * LANES)
            store_zipped(row_at(&z, p, 0) + 2 * v * LANES, real_parts, imag_parts, weight)
        clear(row_at(&z, p, 0), 2 * vectors(count) * LANES, z.shape[1] * half.pitch)
        for x in range(2 * z.shape[2] if half.rows else 0):
            (<real*> row_at(&z, p, 0))[x] /= 2
        if half.rows % 2 == 0:
            (<real*> row_at(&z, p, half.rows // 2))[0] /= 2
    return GO_ON


cdef int to_complex(View* operands, real* precision) noexcept nogil:
    cdef View reals = operands[0], z = operands[1]
    cdef vec values
    cdef index p, y, v
    for p in range(reals.shape[0]):
        for y in range(reals.shape[1]):
            for v in range(vectors(floats_in(&reals, 2))):
                values = load(row_at(&reals, p, y) + v * LANES)
                store_zipped(row_at(&z, p, y) + 2 * v * LANES, values, splat(0), <real> 1)
    return GO_ON


cdef int to_real(View* operands, real* precision) noexcept nogil:
    cdef View reals = operands[0], z = operands[1]
    cdef index p, y, v
    for p in range(reals.shape[0]):
        for y in range(reals.shape[1]):
            for v in range(vectors(floats_in(&reals, 2))):
                store(row_at(&reals, p, y) + v * LANES, load_unzipped(row_at(&z, p, y) + 2 * v * LANES, 0, <real> 1))
    return GO_ON
