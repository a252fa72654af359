# The vector types of _vector.h. Cython takes them for scalars, and so emits C's operators for them.

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

cdef extern from "_vector.h" nogil:
    enum: LANES  # floats in a register
    ctypedef float vec
    ctypedef double dvec
    ctypedef int ivec
    ctypedef float quad
    vec splat(float x)
    vec vabs(vec a)
    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    float sum_lanes(vec a)
    vec vsqrt(vec a)
    ivec to_int(vec a)
    vec to_float(ivec a)
    vec lane_numbers()
    unsigned greater_lanes(vec a, vec b)
    vec if_greater(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    vec shuffle(vec a, ivec index)
    vec pick(vec low, vec high, ivec index)
    vec times_minus_i(vec z)
    dvec dvec_times_minus_i(dvec z)
    vec load_uint8(const uint8_t* source)
    vec load_uint16(const uint16_t* source)
    vec load_doubles(const double* source)
    dvec widen(const float* source)
    void store_narrowed(float* to, dvec a)
    vec load_shifted(const float* first, int offset)
    void prefetch "__builtin_prefetch"(const void* address)
    vec load_within(const float* source, Py_ssize_t room)
    void store_within(float* to, vec a, Py_ssize_t room)

ctypedef Py_ssize_t index

cdef enum:
    SCRATCH_SLOTS = 12


cdef inline vec load(const float* source) noexcept nogil:
    return (<const vec*> source)[0]


cdef inline void store(float* to, vec a) noexcept nogil:
    (<vec*> to)[0] = a


cdef inline index vectors(index count) noexcept nogil:
    """How many vectors hold `count` floats."""
    return (count + LANES - 1) // LANES


cdef inline index padded(index count) noexcept nogil:
    """A row length that lets whole vectors run past the last of `count` values."""
    return (vectors(count) + 2) * LANES


@cython.final
cdef class Scratch:
    """Owns zeroed work arrays of 4-byte items, aligned to a cache line."""

    cdef void* blocks[SCRATCH_SLOTS]
    cdef int used

    cdef float* take(self, index count) except NULL:
        if self.used == SCRATCH_SLOTS:
            raise RuntimeError(f"a Scratch holds at most {self.used} arrays; use a second one")
        cdef void* block = calloc(count + 16, sizeof(float))
        if block == NULL:
            raise MemoryError()
        self.blocks[self.used] = block
        self.used += 1
        return <float*> ((<size_t> block + 63) & ~(<size_t> 63))

    def __dealloc__(self):
        for i in range(self.used):
            free(self.blocks[i])
