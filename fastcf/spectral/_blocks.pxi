# Between the complex transform Z of a plane and the blocks of its spectrum. `_layout.py` says what they hold.
#
# If Z is of pairs of columns, E + iO, then E = (Z[f] + conj Z[-f]) / 2 and O = (Z[f] - conj Z[-f]) / 2i, and two
# frequencies of the plane are E + tO and E - tO, for the twiddle factor t of f's column.


cdef struct Half:  # of Z, with offsets in floats
    index count  # of floats that are kept
    index width, pitch
    index rows  # after which the row of -f wraps round; none in a single row
    index mirror  # -f lies at this offset less that of f, once `wrap_round` has run


cdef inline Half half_of(const View* z, const View* kept) noexcept nogil:
    cdef Half half
    half.count = kept.shape[0] * z.itemsize // 4
    half.width, half.pitch = floats_in(z, 2), z.strides[1] // 4
    half.rows = z.shape[1] if z.shape[1] > 1 else 0
    half.mirror = half.rows * half.pitch + half.width
    return half


cdef inline vec permuted(vec values, int keep, int flip, real like) noexcept nogil:
    """Item i comes from item ``i & keep ^ flip``."""
    cdef int32_t source[LANES]
    cdef int lane, size = sizeof(real) // 4
    for lane in range(LANES):
        source[lane] = ((lane // size & keep ^ flip) * size + lane % size) & (LANES - 1)
    return shuffle(values, (<ivec*> source)[0])


cdef inline vec reversed_complex(vec values, real like) noexcept nogil:
    return permuted(values, -1, -2, like)


cdef inline vec zipped(vec a, vec b, int half, real like) noexcept nogil:
    """Half 0 or 1 of the items a[0], b[0], a[1], b[1] and so on."""
    cdef int32_t source[LANES]
    cdef int lane, item, size = sizeof(real) // 4
    for lane in range(LANES):
        item = (half * LANES + lane) // size
        source[lane] = item % 2 * LANES + item // 2 * size + lane % size
    return pick(a, b, (<ivec*> source)[0])


cdef inline vec unzipped(vec low, vec high, int parity, real like) noexcept nogil:
    """The even or the odd items of `low` followed by `high`."""
    cdef int32_t source[LANES]
    cdef int lane, size = sizeof(real) // 4
    for lane in range(LANES):
        source[lane] = (lane // size * 2 + parity) * size + lane % size
    return pick(low, high, (<ivec*> source)[0])


cdef inline float* lanes_at(const View* spectra, index v, real like) noexcept nogil:
    """Where the real parts of the first plane's vector `v` lie."""
    cdef index vectors_a_block = BLOCK * sizeof(real) // sizeof(vec)
    return row_at(spectra, v // vectors_a_block, 0) + v % vectors_a_block * LANES


cdef inline void put(float* entry, vec real_parts, vec imag_parts, index room, real spare) noexcept nogil:
    """Lanes past the last frequency get `spare`."""
    if room < LANES:
        real_parts = if_greater(splat(room), lane_numbers(), real_parts, filled(spare))
    store(entry, real_parts)
    store(entry + BLOCK * sizeof(real) // 4, first_lanes(imag_parts, room))


cdef inline void copy_complex(const float* source, float* target, real like) noexcept nogil:
    memcpy(target, source, 2 * sizeof(real))


cdef inline void wrap_round(float* z, Half half, real like) noexcept nogil:
    """Repeat the first row after the last, and the first value of each row that mirrors one after that row's end."""
    cdef index v, y
    for v in range(vectors(half.width) if half.rows else 0):
        store(z + half.rows * half.pitch + v * LANES, load(z + v * LANES))
    copy_complex(z, z + half.mirror, like)
    for y in range(half.rows - 1, (half.rows - 1) // 2 if half.rows else -1, -1):
        copy_complex(z + y * half.pitch, z + y * half.pitch + half.width, like)


cdef inline void split_planes(View z, View twiddles, Half half, View spectra, real one) noexcept nogil:
    cdef index at = 0, column = 0, p, v
    cdef const float* plane
    cdef float* entry
    cdef vec cosines, sines, direct, mirrored, sums, differences, odd_real, odd_imag, real_parts, imag_parts
    for p in range(spectra.shape[1]):
        wrap_round(row_at(&z, p, 0), half, one)
    for v in range(spectra.shape[0] * BLOCK * sizeof(real) // sizeof(vec)):
        cosines, sines = load(row_at(&twiddles, 0, 0) + column), load(row_at(&twiddles, 1, 0) + column)
        entry = lanes_at(&spectra, v, one)
        for p in range(spectra.shape[1]):
            plane = row_at(&z, p, 0)
            direct = load(plane + at)
            mirrored = reversed_complex(load(plane + half.mirror - at - LANES + sizeof(real) // 2), one)
            sums, differences = add_scaled(direct, mirrored, one), add_scaled(direct, mirrored, -one)
            odd_real, odd_imag = permuted(sums, -2, 1, one), permuted(differences, -2, 0, one)  # 2 Re O, -2 Im O
            real_parts = add_product(scaled(permuted(sums, -2, 0, one), one / 2), cosines, odd_real, one)
            imag_parts = add_product(scaled(permuted(differences, -2, 1, one), one / 2), sines, odd_real, one)
            put(
                entry, add_product(real_parts, sines, odd_imag, one), add_product(imag_parts, cosines, odd_imag, -one),
                half.count - v * LANES, (<const real*> plane)[0] + (<const real*> plane)[1],
            )
            entry += spectra.strides[1] // 4
        if (v + 1) * LANES < half.count:
            at += LANES
            column += LANES
            while column >= half.width:
                column -= half.width
                at += half.pitch - half.width


cdef inline void join_planes(View z, View twiddles, Half half, View spectra, real one) noexcept nogil:
    cdef index last = vectors(half.count) - 1, column = last * LANES % half.width, p, step, v, y
    cdef index at = last * LANES // half.width * half.pitch + column
    cdef real weight = one / (z.shape[1] * z.shape[2])
    cdef const float* entry
    cdef float* plane
    cdef vec cosines, sines, real_parts, imag_parts, even_real, even_imag, turned_real, turned_imag, sums, differences
    for step in range(last + 1):
        v = last - step  # the spare lanes of the last vector land on values that the others then repair
        cosines = scaled(load(row_at(&twiddles, 0, 0) + column), weight)
        sines = scaled(load(row_at(&twiddles, 1, 0) + column), weight)
        entry = lanes_at(&spectra, v, one)
        for p in range(z.shape[0]):
            real_parts = imag_parts = splat(0)
            if p < spectra.shape[1]:
                real_parts, imag_parts = load(entry), load(entry + BLOCK * sizeof(real) // 4)
            even_real = add_scaled(real_parts, permuted(real_parts, -1, 1, one), one)
            even_imag = add_scaled(imag_parts, permuted(imag_parts, -1, 1, one), one)
            turned_real = add_scaled(real_parts, permuted(real_parts, -1, 1, one), -one)
            turned_imag = add_scaled(imag_parts, permuted(imag_parts, -1, 1, one), -one)
            sums = add_product(add_product(splat(0), cosines, turned_real, one), sines, turned_imag, one)
            differences = add_product(add_product(splat(0), sines, turned_real, one), cosines, turned_imag, -one)
            sums = alternate(scaled(even_real, weight / 2), sums, one)
            differences = alternate(differences, scaled(even_imag, weight / 2), one)
            plane = row_at(&z, p, 0)
            store(
                plane + half.mirror - at - LANES + sizeof(real) // 2,
                reversed_complex(add_scaled(sums, differences, -one), one),
            )
            store_within(plane + at, add_scaled(sums, differences, one), half.count - v * LANES)
            entry += spectra.strides[1] // 4
        at -= LANES
        column -= LANES
        while column < 0:
            column += half.width
            at -= half.pitch - half.width
    for p in range(z.shape[0]):
        for y in range((half.rows + 1) // 2, half.rows):
            copy_complex(row_at(&z, p, y) + half.width, row_at(&z, p, y), one)


cdef inline void unzip_planes(View z, Half half, View spectra, real like) noexcept nogil:
    cdef index p, v
    cdef const float* plane
    cdef vec low, high
    for v in range(spectra.shape[0] * BLOCK * sizeof(real) // sizeof(vec)):
        for p in range(spectra.shape[1]):
            plane = row_at(&z, p, 0)
            low, high = load(plane + 2 * v * LANES), load(plane + 2 * v * LANES + LANES)
            put(
                lanes_at(&spectra, v, like) + p * spectra.strides[1] // 4, unzipped(low, high, 0, like),
                unzipped(low, high, 1, like), half.count // 2 - v * LANES, (<const real*> plane)[0],
            )


cdef inline void zip_planes(View z, Half half, View spectra, real one) noexcept nogil:
    """Only the real part of the inverse is wanted, so a frequency counts twice in place of its missing negative."""
    cdef index filled_vectors, p, v, x
    cdef real weight = 2 * one / (z.shape[1] * z.shape[2])
    cdef const float* entry
    cdef float* plane
    cdef vec real_parts, imag_parts
    for p in range(z.shape[0]):
        plane = row_at(&z, p, 0)
        filled_vectors = vectors(half.count // 2) if p < spectra.shape[1] else 0
        for v in range(filled_vectors):
            entry = lanes_at(&spectra, v, one) + p * spectra.strides[1] // 4
            real_parts = first_lanes(scaled(load(entry), weight), half.count // 2 - v * LANES)
            imag_parts = first_lanes(scaled(load(entry + BLOCK * sizeof(real) // 4), weight), half.count // 2 - v * LANES)
            store(plane + 2 * v * LANES, zipped(real_parts, imag_parts, 0, one))
            store(plane + 2 * v * LANES + LANES, zipped(real_parts, imag_parts, 1, one))
        clear(plane, 2 * filled_vectors * LANES, z.shape[1] * half.pitch)
        for x in range(2 * z.shape[2] if half.rows else 0):
            (<real*> plane)[x] /= 2
        if half.rows % 2 == 0:
            (<real*> row_at(&z, p, half.rows // 2))[0] /= 2


cdef int to_blocks(View* operands) noexcept nogil:
    """(z, twiddles, kept, spectra). There are no twiddles if the columns were not paired."""
    cdef View z = operands[0], twiddles = operands[1], spectra = operands[3]
    cdef Half half = half_of(&z, &operands[2])
    if not twiddles.shape[0] and z.itemsize == 8:
        unzip_planes(z, half, spectra, <float> 1)
    elif not twiddles.shape[0]:
        unzip_planes(z, half, spectra, <double> 1)
    elif z.itemsize == 8:
        split_planes(z, twiddles, half, spectra, <float> 1)
    else:
        split_planes(z, twiddles, half, spectra, <double> 1)
    return GO_ON


cdef int from_blocks(View* operands) noexcept nogil:
    """The inverse of `to_blocks`, scaled so that the inverse passes give the planes."""
    cdef View z = operands[0], twiddles = operands[1], spectra = operands[3]
    cdef Half half = half_of(&z, &operands[2])
    if not twiddles.shape[0] and z.itemsize == 8:
        zip_planes(z, half, spectra, <float> 1)
    elif not twiddles.shape[0]:
        zip_planes(z, half, spectra, <double> 1)
    elif z.itemsize == 8:
        join_planes(z, twiddles, half, spectra, <float> 1)
    else:
        join_planes(z, twiddles, half, spectra, <double> 1)
    return GO_ON


cdef inline void convert_rows(View reals, View z, bint is_widened, real like) noexcept nogil:
    cdef index p, y, v
    cdef float* row
    cdef float* pairs
    for p in range(reals.shape[0]):
        for y in range(reals.shape[1]):
            row, pairs = row_at(&reals, p, y), row_at(&z, p, y)
            for v in range(vectors(floats_in(&reals, 2))):
                if is_widened:
                    store(pairs + 2 * v * LANES, zipped(load(row + v * LANES), splat(0), 0, like))
                    store(pairs + 2 * v * LANES + LANES, zipped(load(row + v * LANES), splat(0), 1, like))
                else:
                    store(row + v * LANES, unzipped(load(pairs + 2 * v * LANES), load(pairs + 2 * v * LANES + LANES), 0, like))


cdef int to_complex(View* operands) noexcept nogil:
    """(reals, z)"""
    if operands.itemsize == 4:
        convert_rows(operands[0], operands[1], True, <float> 1)
    else:
        convert_rows(operands[0], operands[1], True, <double> 1)
    return GO_ON


cdef int to_real(View* operands) noexcept nogil:
    """(reals, z)"""
    if operands.itemsize == 4:
        convert_rows(operands[0], operands[1], False, <float> 1)
    else:
        convert_rows(operands[0], operands[1], False, <double> 1)
    return GO_ON
