/* The widest instruction set that this CPU and its operating system support: 0 baseline, 1 AVX2, 2 AVX-512. */
#if defined(__x86_64__)
#include <cpuid.h>

static int has_all(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

static int simd_level(void) {
    unsigned a, b, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 0;
    __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2) || !has_all(saved_registers, 0x06))
        return 0;
    unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    return has_all(b, avx512) && has_all(saved_registers, 0xe6) ? 2 : 1;
}
#else
static int simd_level(void) { return 0; }
#endif
