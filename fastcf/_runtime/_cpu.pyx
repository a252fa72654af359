"""What this CPU can run."""

cdef extern from "_cpu.h":
    int simd_level()


def variants():
    """The usable SIMD variants, slowest first."""
    return ["baseline", "avx2", "avx512"][: simd_level() + 1]
