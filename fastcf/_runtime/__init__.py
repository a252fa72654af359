"""What every layer stands on: checks, memory, threads, progress and SIMD dispatch. `jobs` is imported by name."""

from fastcf._runtime.blas import single_threaded_blas
from fastcf._runtime.checks import (
    MAX_BYTES,
    MAX_PIXELS,
    MAX_VALUE,
    check_finite,
    check_magnitude,
    check_memory,
    check_values,
    finite_result,
    flag,
    number,
    numeric,
    one_of,
    overflow,
    plane_shape,
    precision,
    refuse_masked,
    transpose_advice,
    whole_number,
)
from fastcf._runtime.feature_settings import same_features
from fastcf._runtime.forks import after_fork, hold_across_forks
from fastcf._runtime.memory import CACHE_LINE, aligned, cached_property, ceil_div, contiguous, frozen, round_up
from fastcf._runtime.progress_bars import batches, map_with_progress, progress
from fastcf._runtime.simd import SimdModule, simd_variant
from fastcf._runtime.threads import get_num_threads, run_each, run_ranges, serial, set_num_threads, stream, threads_for
