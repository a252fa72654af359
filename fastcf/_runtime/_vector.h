/* One SIMD register of the instruction set being compiled for, and the operations that C's operators lack.
   The types need no alignment, so a pointer cast is a load or a store. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define LANES 8
#define X86(name) _mm256_##name
#else
#define LANES 4
#endif

#define REGISTER __attribute__((vector_size(4 * LANES), aligned(4), may_alias))
typedef float vec REGISTER;
typedef double dvec REGISTER;
typedef int32_t ivec REGISTER;
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define EACH_LANE(value) vec result; for (int i = 0; i < LANES; i++) result[i] = (value); return result

/* Kernels rely on inlining to turn their tile sizes and strides into constants. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec vabs(vec a) { return (vec)((ivec)a & 0x7fffffff); }
INLINE ivec to_int(vec a) { return __builtin_convertvector(a, ivec); }
INLINE vec to_float(ivec a) { return __builtin_convertvector(a, vec); }
INLINE vec lane_numbers(void) { EACH_LANE(i); }
INLINE float sum_lanes(vec a) {
    quad total = {0};
    for (int i = 0; i < LANES / 4; i++) total += ((quad *)&a)[i];
    return (total[0] + total[1]) + (total[2] + total[3]);
}
INLINE vec blend(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

/* For complex numbers as adjacent lanes. */
#define TIMES_MINUS_I(type, lanes) \
    type swapped, signs; \
    for (int i = 0; i < lanes; i++) swapped[i] = z[i ^ 1], signs[i] = i & 1 ? -1 : 1; \
    return swapped * signs
INLINE vec times_minus_i(vec z) { TIMES_MINUS_I(vec, LANES); }
INLINE dvec dvec_times_minus_i(dvec z) { TIMES_MINUS_I(dvec, LANES / 2); }

#ifdef X86
#include <immintrin.h>
INLINE vec vmin(vec a, vec b) { return X86(min_ps)(a, b); }
INLINE vec vmax(vec a, vec b) { return X86(max_ps)(a, b); }
INLINE vec vsqrt(vec a) { return X86(sqrt_ps)(a); }
#else
INLINE vec vmin(vec a, vec b) { return blend(a < b, a, b); }
INLINE vec vmax(vec a, vec b) { return blend(a > b, a, b); }
INLINE vec vsqrt(vec a) { EACH_LANE(__builtin_sqrtf(a[i])); }
#endif

/* A bit for each lane in which a > b. */
INLINE unsigned greater_lanes(vec a, vec b) {
#if LANES == 16
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#elif LANES == 8
    return _mm256_movemask_ps((__m256)(a > b));
#else
    ivec bits = (a > b) & (ivec){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/* LANES values of another type, as floats. GCC widens integers lane by lane unless told how. */
#if LANES == 16
INLINE vec load_uint8(const uint8_t *from) { return to_float((ivec)X86(cvtepu8_epi32)(_mm_loadu_si128((void *)from))); }
INLINE vec load_uint16(const uint16_t *from) {
    return to_float((ivec)X86(cvtepu16_epi32)(_mm256_loadu_si256((void *)from)));
}
#elif LANES == 8
INLINE vec load_uint8(const uint8_t *from) { return to_float((ivec)X86(cvtepu8_epi32)(_mm_loadl_epi64((void *)from))); }
INLINE vec load_uint16(const uint16_t *from) {
    return to_float((ivec)X86(cvtepu16_epi32)(_mm_loadu_si128((void *)from)));
}
#else
INLINE vec load_uint8(const uint8_t *from) { return to_float((ivec){from[0], from[1], from[2], from[3]}); }
INLINE vec load_uint16(const uint16_t *from) { return to_float((ivec){from[0], from[1], from[2], from[3]}); }
#endif
INLINE vec load_doubles(const double *from) { EACH_LANE(from[i]); }

/* LANES / 2 floats as doubles, and back. GCC converts them half by half unless told how. */
typedef float half_vec __attribute__((vector_size(2 * LANES), aligned(4), may_alias));
#ifdef X86
INLINE dvec widen(const float *from) { return X86(cvtps_pd)(*(half_vec *)from); }
#else
INLINE dvec widen(const float *from) { return __builtin_convertvector(*(half_vec *)from, dvec); }
#endif
INLINE void store_narrowed(float *to, dvec a) { *(half_vec *)to = __builtin_convertvector(a, half_vec); }

/* if_greater and if_equal choose lane by lane; shuffle indexes the lanes of a, and pick those of low
   followed by high. */
#if LANES == 16
#define CHOOSE(test) _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, test), no, yes)
INLINE vec if_greater(vec a, vec b, vec yes, vec no) { return CHOOSE(_CMP_GT_OQ); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return CHOOSE(_CMP_EQ_OQ); }
INLINE vec shuffle(vec a, ivec index) { return _mm512_permutexvar_ps((__m512i)index, a); }
INLINE vec pick(vec low, vec high, ivec index) { return _mm512_permutex2var_ps(low, (__m512i)index, high); }
#else
INLINE vec if_greater(vec a, vec b, vec yes, vec no) { return blend(a > b, yes, no); }
INLINE vec if_equal(vec a, vec b, vec yes, vec no) { return blend(a == b, yes, no); }
#if LANES == 8
INLINE vec shuffle(vec a, ivec index) { return _mm256_permutevar8x32_ps(a, (__m256i)index); }
INLINE vec pick(vec low, vec high, ivec index) { return blend(index > 7, shuffle(high, index), shuffle(low, index)); }
#else
INLINE vec shuffle(vec a, ivec index) { EACH_LANE(a[index[i]]); }
INLINE vec pick(vec low, vec high, ivec index) {
    vec both[2] = {low, high};
    EACH_LANE(((float *)both)[index[i]]);
}
#endif
#endif

/* load(first + offset). Every unaligned 64-byte load straddles two cache lines, so for small offsets
   AVX-512 shuffles two loads that they all share. */
INLINE vec load_shifted(const float *first, int offset) {
#if LANES == 16
    if (offset <= LANES)
        return pick(*(vec *)first, *(vec *)(first + LANES),
                    (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + offset);
#endif
    return *(vec *)(first + offset);
}

/* Load or store only the lanes that fit in the `room` floats left in a row. */
INLINE vec load_within(const float *from, ptrdiff_t room) {
    if (room >= LANES) return *(vec *)from;
#if LANES == 16
    return _mm512_maskz_loadu_ps((1 << room) - 1, from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int)room));
#else
    EACH_LANE(i < room ? from[i] : 0);
#endif
}

INLINE void store_within(float *to, vec a, ptrdiff_t room) {
    if (room >= LANES) *(vec *)to = a;
#if LANES == 16
    else _mm512_mask_storeu_ps(to, (1 << room) - 1, a);
#elif LANES == 8
    else _mm256_maskstore_ps(to, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int)room), a);
#else
    else memcpy(to, &a, room * sizeof(float));
#endif
}
